package mcp

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

func TestEveryVariantServesATaskFromStartToEnd(t *testing.T) {
	t.Parallel()
	for name, q := range map[string]quirks{
		"modern JSON":   {Mirrored: true},
		"modern events": {Events: true, V2: true, Nested: true, Structured: true, RPCRefusals: true},
		"legacy JSON":   {Sessions: true, Mirrored: true, V2: true, DeadlineInside: true, BareList: true},
		"legacy events": {Sessions: true, Events: true, RPCRefusals: true, ShowSeconds: true, OnlyDomain: "team"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := prepare(t, serve(t, (&fake{quirks: q}).handler()), Options{}, time.Minute)
			holder, rival, ok := p.open(t, "a.1", 1), p.open(t, "a.2", 2), must(t)
			if modern := holder.session.Version() == mcpwire.Modern; modern == q.Sessions || p.profile.Tokens != q.V2 {
				t.Fatalf("version %s, tokens %v", holder.session.Version(), p.profile.Tokens)
			}
			p.take(t, rival, 1)
			claimed := p.take(t, holder, 2)
			held := fabric.Lease{Task: claimed.Task, Token: claimed.Token}
			if (held.Token == "1") != q.V2 || claimed.Deadline.IsZero() || (claimed.DeadlineStep == time.Second) != q.ShowSeconds {
				t.Fatalf("claimed %+v", claimed)
			}
			if got := ok(rival.Get(t.Context(), held.Task)); got.Status != fabric.StatusClaimed || got.Holder != "a.1" {
				t.Fatalf("read %+v", got)
			}
			if _, err := rival.Complete(t.Context(), held); !errors.Is(err, fabric.ErrRefused) {
				t.Fatalf("a rival's complete: %v", err)
			}
			if _, err := rival.ClaimNext(t.Context(), time.Minute); !errors.Is(err, fabric.ErrEmpty) {
				t.Fatalf("a claim with all tasks held: %v", err)
			}
			ok(holder.Heartbeat(t.Context(), held, time.Minute))
			ok(holder.Complete(t.Context(), held))
			if got := ok(rival.Get(t.Context(), held.Task)); got.Status != fabric.StatusCompleted || got.Holder != "" {
				t.Fatalf("read %+v", got)
			}
			if got := ok(rival.Get(t.Context(), fabric.Task{ID: "none"})); got.Status != fabric.StatusMissing {
				t.Fatalf("read %+v", got)
			}
			if listed, err := rival.List(t.Context()); err != nil || len(listed) != 1 || listed[0].Task.Key.Number != 1 {
				t.Fatalf("listed %+v, %v", listed, err)
			}
		})
	}
}

func TestLearnsTheLeaseThatIsGranted(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		quirks      quirks
		asked, want time.Duration
		note        string
	}{
		{quirks{Skew: time.Hour}, time.Second, time.Second, ""},
		{quirks{}, 1500 * time.Millisecond, 2 * time.Second, "2s in place of 1.5s"},
		{quirks{MinLease: 10, Skew: -time.Hour}, time.Second, 10 * time.Second, "lease of 10s when asked for 1s"},
		{quirks{MinLease: 10, ShowSeconds: true}, 9 * time.Second, 10 * time.Second, "lease of 10s when asked for 9s"},
		{quirks{MinLease: 10, ShowSeconds: true}, 10 * time.Second, 10 * time.Second, ""},
		{quirks{MaxLease: 30}, time.Minute, 30 * time.Second, "lease of 30s when asked for 1m0s"},
		{quirks{MaxLease: 30}, 28 * time.Second, 28 * time.Second, ""},
	} {
		p := prepare(t, serve(t, (&fake{quirks: test.quirks}).handler()), Options{}, test.asked)
		claimed := p.take(t, p.open(t, "a", 0), 1)
		if p.profile.Lease != test.want || claimed.Lease != test.want || !strings.Contains(p.notes(), test.note) {
			t.Errorf("%+v: lease %s, claimed for %s, notes %q", test, p.profile.Lease, claimed.Lease, p.notes())
		}
		if tolerance := p.profile.Guarantees.Tolerance; tolerance <= test.want/1000 || (tolerance > time.Second) != test.quirks.ShowSeconds {
			t.Errorf("%+v: tolerance %s", test, tolerance)
		}
	}
}

func TestALeaseThatCannotBeMeasuredMustBeStated(t *testing.T) {
	t.Parallel()
	target := serve(t, (&fake{quirks: quirks{FixedLease: 20}}).handler())
	_, err := newDriver(t, target, Options{}).Prepare(t.Context(), fabric.Run{ID: "r1", Lease: time.Second})
	wantError(t, err, "fixed_lease")
	if p := prepare(t, target, Options{FixedLease: 20 * time.Second}, time.Second); p.profile.Lease != 20*time.Second {
		t.Fatalf("lease %s", p.profile.Lease)
	}
}

func TestToleratesWholeSecondsOnlyWhereTheyAreEnforced(t *testing.T) {
	t.Parallel()
	tolerance := func(q quirks) time.Duration {
		return prepare(t, serve(t, (&fake{quirks: q}).handler()), Options{}, time.Second).profile.Guarantees.Tolerance
	}
	if got := tolerance(quirks{ShowSeconds: true, EnforceSeconds: true}); got < time.Second {
		t.Errorf("tolerance %s for a server that cuts its leases", got)
	}
	// A stall during the probe rightly ends in the wide tolerance, so allow for some.
	for range 4 {
		if tolerance(quirks{ShowSeconds: true}) < 10*time.Millisecond {
			return
		}
	}
	t.Error("a server that cuts only what it shows always got a wide tolerance")
}

func TestLearnsWhoTheHoldersAre(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		quirks           quirks
		stale, perClient bool
		shown            string
	}{
		{quirks: quirks{}, shown: "a.1"},
		{quirks: quirks{Holder: "session", Sessions: true}, perClient: true},
		{quirks: quirks{Holder: "shared"}, stale: true},
		{quirks: quirks{Holder: "shared", V2: true}},
	} {
		p := prepare(t, serve(t, (&fake{quirks: test.quirks}).handler()), Options{}, time.Minute)
		by := p.open(t, "a.1", 1)
		shown := must(t)(by.Get(t.Context(), p.take(t, by, 1).Task)).Holder
		if p.profile.Guarantees.SharedHolders != test.stale || p.profile.HolderPerClient != test.perClient || shown != test.shown {
			t.Errorf("%+v: profile %+v, holder %q", test, p.profile, shown)
		}
		if (p.notes() == "") != (test.shown != "") {
			t.Errorf("%+v: notes %q", test, p.notes())
		}
	}
}

func TestTwoAgentsCannotBeOneHolderThroughACredential(t *testing.T) {
	t.Parallel()
	target := serve(t, (&fake{quirks: quirks{Holder: "credential"}}).handler())
	target.Credential = func(_ context.Context, agent fabric.Agent) (string, error) {
		return fmt.Sprint("hunter", agent.Number%2), nil
	}
	p := prepare(t, target, Options{}, time.Minute)
	if p.profile.Guarantees.SharedHolders || strings.Contains(fmt.Sprint(p.profile), "hunter") {
		t.Fatalf("profile %+v", p.profile)
	}
	p.take(t, p.open(t, "a", 0), 1)
	p.take(t, p.open(t, "b", 1), 2)
	p.take(t, p.open(t, "a.again", 0), 3)
	twin := p.open(t, "c", 2)
	must(t)(twin.Create(t.Context(), fabric.Key{Run: p.run.ID, Number: 4}, ""))
	_, err := twin.ClaimNext(t.Context(), time.Minute)
	wantError(t, err, "same credential")
}

func TestPrepareLeavesOnlyWhatItFoundAndWorksTwice(t *testing.T) {
	t.Parallel()
	foreign := fakeTask{ID: "theirs", Title: "real work", Domain: "team", Status: "admitted"}
	theirs := foreign
	leftover := &fakeTask{ID: "left", Title: "leasesoak-r1-0 X", Domain: "team", Status: "admitted"}
	f := &fake{quirks: quirks{OnlyDomain: "team", MinLease: 10}, tasks: []*fakeTask{&theirs, leftover}}
	target := serve(t, f.handler())
	for range 2 {
		if p := prepare(t, target, Options{}, time.Second); !strings.Contains(p.notes(), `"team"`) {
			t.Errorf("notes %q", p.notes())
		}
	}
	defer f.lock()()
	if theirs != foreign {
		t.Errorf("a task that is not ours became %+v", theirs)
	}
	for _, task := range f.tasks[1:] {
		if !strings.HasPrefix(task.Title, "leasesoak-r1-0 ") || (task.Status != "completed" && task.Status != "invalidated") {
			t.Errorf("left behind: %+v", task)
		}
	}
}

func TestAChosenDomainOrEraIsNotReplaced(t *testing.T) {
	t.Parallel()
	target := serve(t, (&fake{quirks: quirks{OnlyDomain: "team", Sessions: true}}).handler())
	for words, options := range map[string]Options{"no access to domain mine": {Domain: "mine"}, "server/discover": {Protocol: "Modern"}} {
		_, err := newDriver(t, target, options).Prepare(t.Context(), fabric.Run{ID: "r1", Lease: time.Second})
		wantError(t, err, words)
	}
}

func TestStdioProcessesThatShareAStore(t *testing.T) {
	t.Parallel()
	for _, options := range []Options{{}, {Protocol: "2025-06-18"}, {Processes: "shared"}} {
		target := stdioFake(quirks{Holder: "author", Store: filepath.Join(t.TempDir(), "tasks")})
		p := prepare(t, target, options, time.Minute)
		p.driver = newDriver(t, target, options) // as on another worker
		task := p.take(t, p.open(t, "a.1", 1), 1).Task
		got := must(t)(p.open(t, "a.2", 2).Get(t.Context(), task))
		shared := options.Processes != ""
		if got.Status != fabric.StatusClaimed || (got.Holder == "a.1") == shared || p.profile.Guarantees.SharedHolders != shared {
			t.Errorf("%+v: read %+v under %+v", options, got, p.profile)
		}
	}
}

func TestStdioProcessThatKeepsItsTasksToItself(t *testing.T) {
	t.Parallel()
	target := stdioFake(quirks{})
	p := prepare(t, target, Options{}, time.Minute)
	cohort := prepared{newDriver(t, target, Options{}), p.run, p.profile}
	first := cohort.open(t, "a.1", 1)
	task := p.take(t, first, 1).Task
	first.Close()
	cohort.driver.Close()
	second := p.open(t, "a.2", 2)
	if got := must(t)(second.Get(t.Context(), task)); got.Holder != "a.1" || !strings.Contains(p.notes(), "share one server process") {
		t.Fatalf("read %+v, notes %q", got, p.notes())
	}

	// A fresh process would answer that the task is missing, which is no fault of the server's.
	p.driver.(*driver).host.Close()
	if _, err := second.Get(t.Context(), task); !errors.Is(err, fabric.ErrClientLost) {
		t.Errorf("a call after the process ended: %v", err)
	}
	_, err := p.driver.Open(t.Context(), p.run, p.profile, fabric.Agent{Name: "b"})
	wantError(t, err, "and its tasks with it")
	p.driver.Close()
	if _, err := newDriver(t, target, Options{}).Open(t.Context(), p.run, p.profile, fabric.Agent{Name: "b"}); !errors.Is(err, errTasksElsewhere) {
		t.Errorf("opening without the driver that prepared: %v", err)
	}

	_, err = newDriver(t, target, Options{Processes: "per-agent"}).Prepare(t.Context(), p.run)
	wantError(t, err, "does not share")
}

func TestBadOptionsAreNamed(t *testing.T) {
	url, command := fabric.Target{URLs: []string{"http://127.0.0.1:1/mcp"}}, fabric.Target{Command: []string{"true"}}
	for _, test := range []struct {
		target  fabric.Target
		options Options
		words   string
	}{
		{fabric.Target{}, Options{}, "either a URL or a command"},
		{url, Options{Protocol: "new"}, "auto, modern, legacy"},
		{url, Options{Processes: "shared"}, "not to a URL"},
		{url, Options{Connections: -1}, "connections must be"},
		{command, Options{Processes: "two"}, "per_agent"},
		{command, Options{Connections: 2}, "not to a command"},
	} {
		_, err := New(test.target, test.options)
		wantError(t, err, test.words)
	}
}
