package mcp

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/fabrictest"
	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
)

func serveReference(t *testing.T, options reference.Options) fabric.Target {
	t.Helper()
	server, err := reference.New(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	return serve(t, server.Handler())
}

func TestLifecycleAgainstTheReference(t *testing.T) {
	t.Parallel()
	for dialect, options := range map[string]Options{"v1": {Protocol: "legacy"}, "v2": {Connections: 2}} {
		t.Run(dialect, func(t *testing.T) {
			t.Parallel()
			made := newDriver(t, serveReference(t, reference.Options{Dialect: dialect, Features: dialect == "v2"}), options)
			fabrictest.Lifecycle(t, made, fabrictest.LifecycleOptions{Lease: time.Second, Parallel: true})
		})
	}
}

func TestAReplyComesAfterTheServerActedAndBeforeTheCallReturns(t *testing.T) {
	t.Parallel()
	server, err := reference.New(reference.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	var asked atomic.Int64
	handler := server.Handler()
	target := serve(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		asked.Store(int64(monotonic.Elapsed()))
		handler.ServeHTTP(w, request)
	}))
	client := prepare(t, target, Options{}, time.Second).open(t, "agent", 0)
	for number := range uint64(3) {
		must(t)(client.Create(t.Context(), fabric.Key{Run: "r1", Number: number + 1}, `a "payload"`))
		if returned, replied := monotonic.Elapsed(), client.ElapsedAtLastReply(); replied < time.Duration(asked.Load()) || replied > returned {
			t.Errorf("asked at %v, replied at %v, returned at %v", time.Duration(asked.Load()), replied, returned)
		}
	}
}

func TestTheReferenceHasFeaturesOnlyWhenAsked(t *testing.T) {
	for name, options := range map[string]reference.Options{
		"":       {Flaws: []string{"hollow-renew"}, Guarantees: []string{"late_holder=accepted"}},
		"a flaw": {Flaws: []string{"early-delay"}}, "a guarantee": {Guarantees: []string{"attempts=5"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			made := newDriver(t, serveReference(t, options), Options{})
			run := fabric.Run{ID: "r1", Lease: time.Second}
			profile, err := made.Prepare(t.Context(), run)
			if err != nil {
				t.Fatal(err)
			}
			client, err := made.Open(t.Context(), run, profile, fabric.Agent{Name: "a"})
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			if asked := name != ""; profile.Offers(client, fabric.OpFail) != asked || (profile.FeaturesOf(client) != 0) != asked || (profile.Guarantees.Attempts > 0) != asked {
				t.Errorf("profile %+v", profile)
			}
		})
	}
}

// A flaw must be left for the run to find: it may neither stop Prepare nor talk it into a weaker promise.
func TestNoFlawChangesWhatPrepareLearns(t *testing.T) {
	want := fabric.Guarantees{
		Admission: true, RequestLifetime: 2 * time.Second, Tolerance: 31 * time.Millisecond,
		Attempts: 3, Backoff: 200 * time.Millisecond, MaxBackoff: 400 * time.Millisecond,
	}
	var alone [][]string
	var together []string
	for index, flaw := range reference.Flaws() {
		// Prepare uses no feature, so one server can have all their flaws.
		if flaw == "early-delay" || len(together) > 0 {
			together = append(together, flaw+"=1")
		} else if index%4 == 0 || testenv.Full() {
			alone = append(alone, []string{flaw + "=1"})
		}
	}
	for _, flaws := range append(alone, together) {
		t.Run(flaws[0], func(t *testing.T) {
			t.Parallel()
			target := serveReference(t, reference.Options{Flaws: flaws, DataDir: t.TempDir(), Features: true})
			p := prepare(t, target, Options{}, 30*time.Second)
			if p.profile.Guarantees != want || p.profile.Lease != p.run.Lease || p.notes() != "" {
				t.Errorf("profile %+v", p.profile)
			}
		})
	}
}
