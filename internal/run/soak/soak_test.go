package soak

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/leasesoak/leasesoak/fabric/mcp"
	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/dev/testnats"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

var drivers = []scenario.Driver{scenario.NewDriver("mcp", mcp.New, "http")}

// harness plays the workflow's part, with a real NATS and a real target.
type harness struct {
	*testing.T
	*Soak
	host cohort.Host
}

func (h *harness) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// newHarness adds the settings to a small scenario, right after its target's URL.
// Before, if set, sees each request on its way to the target.
func newHarness(t *testing.T, settings string, before func()) *harness {
	t.Parallel()
	h := &harness{T: t}
	server, err := reference.New(reference.Options{})
	h.must(err)
	handler := server.Handler()
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before != nil {
			before()
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(web.Close)
	s, err := scenario.Parse("test", []byte("agents: 4\nlease: 1s\nduration: 1h\ntarget:\n  url: "+web.URL+"/mcp\n"+settings), nil, drivers)
	h.must(err)
	folder, err := runfolder.Create(t.TempDir(), runfolder.Manifest{}, s)
	h.must(err)
	group := NewGroup(t.Context(), folder, Config{Drivers: drivers, Log: hclog.NewNullLogger()})
	h.host = group.Connect(testnats.Connect(t, 0), "own", func(workflowapi.SoakID, func(string)) {})
	h.Soak = group.Get(workflowapi.SoakID{Run: folder.ID})
	return h
}

// thrice takes a step three times at once, as retries of an activity may.
func thrice(step func()) {
	var steps sync.WaitGroup
	for range 3 {
		steps.Go(step)
	}
	steps.Wait()
}

// startLoad returns once calls are being made. The load has ended when wait returns.
func (h *harness) startLoad() (wait func()) {
	thrice(func() {
		if prepared := h.Prepare(); prepared.Cohorts != 1 {
			h.Errorf("prepared %+v", prepared)
		}
	})
	var load sync.WaitGroup
	load.Go(func() {
		for h.Context().Err() == nil {
			placed, _ := h.Place(h.Context(), workflowapi.Cohort{SoakID: h.id, Number: 1})
			if placed.Queue != "own" || h.host.Run(h.Context(), h.id.Run, 1) == nil {
				return
			}
		}
	})
	h.await(func() bool { return h.group.Progress().Calls > 0 })
	return load.Wait
}

func (h *harness) await(reached func() bool) {
	h.Helper()
	ctx, cancel := context.WithTimeout(h.Context(), time.Minute)
	defer cancel()
	h.must(waitUntil(ctx, reached))
}

func (h *harness) result() *result.Result {
	h.Helper()
	found, done := h.group.folder.Finished()
	if !done {
		h.Fatalf("there is no final result: %v", h.group.SaveError())
	}
	return found
}

func (h *harness) wantInconclusive(reason string) {
	h.Helper()
	if found := h.result(); found.Verdict != result.Inconclusive || !strings.Contains(strings.Join(found.Reasons, "\n"), reason) {
		h.Errorf("%v because %q, want inconclusive because %q", found.Verdict, found.Reasons, reason)
	}
}

func TestRepeatedStepsHappenOnceAndAStopHealsTheFault(t *testing.T) {
	log := filepath.Join(t.TempDir(), "steps")
	note := func(word string) string { return `[sh, -c, "echo ` + word + ` >> '` + log + `'"]` }
	h := newHarness(t, "faults: [{kind: command, at: 1s, for: 30m, inject: "+note("inject")+", heal: "+note("heal")+"}]\n"+
		"settle: {commands: ["+note("settle")+"]}", nil)
	logged := func() string {
		text, _ := os.ReadFile(log)
		return strings.Join(strings.Fields(string(text)), " ")
	}
	wait := h.startLoad()
	due, err := h.NextFault(t.Context(), 0, nil)
	h.must(err)
	thrice(func() {
		if err := h.Inject(t.Context(), *due.Planned); err != nil {
			t.Error(err)
		}
	})
	thrice(func() { h.group.Stop("enough") })
	h.await(func() bool { return strings.Contains(logged(), "heal") })
	wait()
	thrice(func() { h.Heal(0) })
	thrice(h.Settle)
	thrice(func() { h.Conclude() })

	if got := logged(); got != "inject heal settle" {
		t.Errorf("the commands ran as %q", got)
	}
	if found := h.result(); found.Verdict == result.Fail || found.Calls == 0 || found.Settling == nil {
		t.Errorf("%v because %q, with %d calls and settling %+v", found.Verdict, found.Reasons, found.Calls, found.Settling)
	}
}

func TestAHurriedSoakCannotPass(t *testing.T) {
	h := newHarness(t, "", nil)
	wait := h.startLoad()
	thrice(h.group.Hurry)
	wait()
	h.Settle()
	h.Conclude()
	h.wantInconclusive("terminated before its end")
}

func TestASoakIsConcludedWhileItsPreparationHangs(t *testing.T) {
	reached, release := make(chan struct{}), make(chan struct{})
	h := newHarness(t, "", sync.OnceFunc(func() {
		close(reached)
		<-release
	}))
	var preparing sync.WaitGroup
	preparing.Go(func() { h.Prepare() })
	<-reached
	h.group.ConcludeAll("out of time")
	close(release)
	preparing.Wait()
	h.wantInconclusive("out of time")
}

func TestATargetThatIsUnfitGetsNoLoad(t *testing.T) {
	h := newHarness(t, "  guarantees: {reads: stale}\nsettle: {commands: [[\"true\"]]}", nil)
	if prepared := h.Prepare(); prepared.Cohorts != 0 || !strings.Contains(h.group.UsageProblem(), "settle.commands") {
		t.Errorf("prepared %+v, with the problem %q", prepared, h.group.UsageProblem())
	}
	h.Conclude()
	h.wantInconclusive("settle.commands")
}
