package judge_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/mcp"
	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/dev/testnats"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/judge/evidence"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

var drivers = []scenario.Driver{scenario.NewDriver("mcp", mcp.New, "http")}

const runID = "test"

// testRun is a judge on a real NATS, with a reference server for cohorts to load.
type testRun struct {
	*testing.T
	bus    *bus.Bus
	config judge.Config
	judge  *judge.Judge
	web    *httptest.Server
}

func (c *testRun) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func newTestRun(t *testing.T, cohorts int, settings string) *testRun {
	t.Parallel()
	c := &testRun{T: t, bus: testnats.Connect(t, 0)}
	fabricServer, err := reference.New(reference.Options{})
	c.must(err)
	web := httptest.NewServer(fabricServer.Handler())
	t.Cleanup(web.Close)
	c.web = web
	s, err := scenario.Parse("test", []byte("target: {url: "+web.URL+"/mcp}\nagents: 12\nlease: 1s\n"+settings), nil, drivers)
	c.must(err)
	driver, err := s.Target.NewDriver(drivers, nil)
	c.must(err)
	defer driver.Close()
	run := fabric.Run{ID: runID, Lease: time.Second}
	terms := judge.Terms{Cohorts: cohorts, Load: cohort.LoadOf(s, run.Lease)}
	terms.Profile, err = driver.Prepare(t.Context(), run)
	c.must(err)
	terms.Header, err = record.Preflight(t.Context(), driver, run, terms.Profile, terms.Load.Mix, terms.Load.Timeout)
	c.must(err)

	c.config = judge.Config{Dir: t.TempDir(), Channel: c.bus.Channel(runID), Observer: judge.NoObserver{}, Scenario: s, TargetMemory: func() uint64 { return 0 }}
	c.judge, err = judge.Start(t.Context(), c.config, terms)
	c.must(err)
	return c
}

// load runs a cohort on each clock, again and again until the load is over, as
// the workflow would.
func (c *testRun) load(clocks ...func(time.Duration) time.Duration) {
	var cohorts sync.WaitGroup
	for i, clock := range clocks {
		cohorts.Go(func() {
			host := cohort.Host{Bus: c.bus, Drivers: drivers, Apart: clock}
			for over := false; !over; _, _, over = c.judge.Elapsed() {
				err := host.Run(c.Context(), runID, i+1)
				if _, fatal := errors.AsType[cohort.FatalError](err); err == nil || fatal {
					return
				}
			}
		})
	}
	cohorts.Wait()
}

func (c *testRun) finish() *result.Result {
	_, _, err := c.judge.BeginSettling(c.Context())
	c.must(err)
	return c.judge.Finish()
}

func skewed(offset time.Duration, drift float64) func(time.Duration) time.Duration {
	return func(elapsed time.Duration) time.Duration { return offset + time.Duration(float64(elapsed)*(1+drift)) }
}

func TestSkewedAndDriftingClocksRaiseNoAlarm(t *testing.T) {
	c := newTestRun(t, 3, "duration: 6s\nraces: {rate: 6}")
	c.load(skewed(time.Hour, 100e-6), skewed(-time.Hour, -100e-6), nil)
	found := c.finish()
	for _, witness := range found.Witnesses {
		if witness.Invariant != "" {
			t.Error(witness.Sentence)
		}
	}
	var measured uint64
	for _, calls := range found.Latency {
		measured += calls.Count
	}
	if found.Invariants[0].Checked == 0 || found.Run.ClockError <= 0 || len(found.Incidents) == 0 && measured != found.Calls {
		t.Errorf("%d calls were judged and %d measured; %+v, %+v", found.Calls, measured, found.Invariants, found.Run)
	}
}

func TestACohortInTheJudgesProcessHasNoClockError(t *testing.T) {
	c := newTestRun(t, 1, "duration: 1s")
	c.load(nil)
	if found := c.finish(); found.Calls == 0 || found.Run.ClockError != 0 {
		t.Errorf("%d calls were widened by up to %v ms", found.Calls, found.Run.ClockError)
	}
}

func TestAHistoryThatCannotBeWrittenEndsTheRun(t *testing.T) {
	c := newTestRun(t, 1, "duration: 1h")
	// The open segment can still be written, but no checkpoint can.
	moved := filepath.Join(t.TempDir(), "moved")
	c.must(os.Rename(c.config.Dir, moved))
	c.load(nil)
	if found := c.judge.Finish(); found.Verdict != result.Inconclusive || !strings.Contains(found.Reasons[0], "the history could not be recorded") {
		t.Errorf("%v because %q", found.Verdict, found.Reasons)
	}
	// Calls in flight at the break must stay unjudged, since the lost ones may explain them.
	stored, err := evidence.Check(moved)
	if c.must(err); !strings.Contains(stored.Reasons[0], "never finished") {
		t.Errorf("the history passes for whole: %q", stored.Reasons)
	}
}

// After a failed sync, a later one may succeed although bytes were lost.
func TestOneFailedCheckpointEndsTheRun(t *testing.T) {
	c := newTestRun(t, 1, "duration: 1h")
	moved := filepath.Join(t.TempDir(), "moved")
	c.must(os.Rename(c.config.Dir, moved))
	failure := c.judge.Disturb(t.Context(), func() error { return nil })
	c.must(os.Rename(moved, c.config.Dir))
	if found := c.judge.Finish(); failure == nil || !strings.Contains(found.Reasons[0], "the history could not be recorded") {
		t.Errorf("after %v: %v because %q", failure, found.Verdict, found.Reasons)
	}
}

// The fixture is a run of hollow-renew, killed after 7 of its 20 seconds.
func TestAFormatOneCheckpointResumes(t *testing.T) {
	c := newTestRun(t, 1, "")
	c.judge.Close()
	c.config.Dir, c.config.Channel = filepath.Join(t.TempDir(), "run"), c.bus.Channel("resumed")
	c.must(os.CopyFS(c.config.Dir, os.DirFS("testdata/killed-1")))
	resumed, err := judge.Resume(context.Background(), c.config, false)
	c.must(err)
	elapsed, _, over := resumed.Elapsed()
	found := resumed.Finish()
	isGap := func(incident result.Incident) bool { return incident.Kind == result.IncidentGap }
	if over || elapsed < 3*time.Second || found.Verdict != result.Fail || found.Latency["claim_next"].Count == 0 || !slices.ContainsFunc(found.Incidents, isGap) {
		t.Errorf("after %v: %v because %q, with %+v", elapsed, found.Verdict, found.Reasons, found.Incidents)
	}
}

func TestFaultsThatNeverStruckCannotPass(t *testing.T) {
	c := newTestRun(t, 1, "duration: 3s\nfaults: [{kind: delay, at: 1s, for: 100ms}]")
	c.load(nil)
	if found := c.finish(); !slices.Contains(found.Doubts, "the load was over before any of its faults struck") {
		t.Errorf("%q", found.Doubts)
	}
}

func TestALongTransactionExcusesNoOutage(t *testing.T) {
	c := newTestRun(t, 1, "duration: 20s\nmax_outage: 1s")
	_, err := c.judge.BeginFault(t.Context(), faults.Planned{Kind: faults.LongTransaction})
	c.must(err)
	c.web.Close()
	c.load(skewed(0, 0))
	if reasons := c.finish().Reasons; !strings.Contains(strings.Join(reasons, " "), "no answer") {
		t.Error(reasons)
	}
}
