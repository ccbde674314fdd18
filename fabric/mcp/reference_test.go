package mcp

import (
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/fabrictest"
	"github.com/leasesoak/leasesoak/fabric/reference"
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
			made := newDriver(t, serveReference(t, reference.Options{Dialect: dialect}), options)
			fabrictest.Lifecycle(t, made, fabrictest.LifecycleOptions{Lease: time.Second, Parallel: true})
		})
	}
}

// A flaw must be left for the run to find: it may neither stop Prepare nor talk it into a weaker promise.
func TestNoFlawChangesWhatPrepareLearns(t *testing.T) {
	want := fabric.Guarantees{Admission: true, RequestLifetime: 2 * time.Second, Tolerance: 31 * time.Millisecond}
	for _, flaw := range reference.Flaws() {
		t.Run(flaw, func(t *testing.T) {
			t.Parallel()
			target := serveReference(t, reference.Options{Flaws: []string{flaw + "=1"}, DataDir: t.TempDir()})
			p := prepare(t, target, Options{}, 30*time.Second)
			if p.profile.Guarantees != want || p.profile.Lease != p.run.Lease || p.notes() != "" {
				t.Errorf("profile %+v", p.profile)
			}
		})
	}
}
