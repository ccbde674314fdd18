package mcp

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

func newDriver(t testing.TB, target fabric.Target, options Options) fabric.Driver {
	t.Helper()
	made, err := New(target, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { made.Close() })
	made.(*driver).longestLapse = time.Second
	return made
}

// prepared is a run that is ready for clients.
type prepared struct {
	driver  fabric.Driver
	run     fabric.Run
	profile fabric.Profile
}

func prepare(t testing.TB, target fabric.Target, options Options, lease time.Duration) prepared {
	t.Helper()
	p := prepared{driver: newDriver(t, target, options), run: fabric.Run{ID: "r1", Lease: lease}}
	var err error
	if p.profile, err = p.driver.Prepare(t.Context(), p.run); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p prepared) open(t testing.TB, name string, number int) *client {
	t.Helper()
	opened, err := p.driver.Open(t.Context(), p.run, p.profile, fabric.Agent{Name: name, Number: number})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { opened.Close() })
	return opened.(*client)
}

func (p prepared) notes() string { return strings.Join(p.profile.Notes, "\n") }

// must returns a function that takes a call's results, and stops the test on an error or a wire fault.
func must(t testing.TB) func(fabric.Answer, error) fabric.Answer {
	return func(answer fabric.Answer, err error) fabric.Answer {
		t.Helper()
		if err != nil || answer.WireFault != "" {
			t.Fatalf("error %v, wire fault %q", err, answer.WireFault)
		}
		return answer
	}
}

// take creates, admits and claims a task.
func (p prepared) take(t testing.TB, by *client, number uint64) fabric.Answer {
	t.Helper()
	created := must(t)(by.Create(t.Context(), fabric.Key{Run: p.run.ID, Number: number}, "\"same\"\n payload é"))
	must(t)(by.Admit(t.Context(), created.Task))
	claimed := must(t)(by.ClaimNext(t.Context(), p.run.Lease))
	if claimed.Task != created.Task {
		t.Fatalf("claimed %v, want %v", claimed.Task, created.Task)
	}
	return claimed
}

func within(t testing.TB, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func wantError(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want one that says %q", err, words)
	}
}
