package distil

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/dev/testtarget"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/inprocess"
	"github.com/leasesoak/leasesoak/internal/run/preflight"
	"github.com/leasesoak/leasesoak/internal/run/replay"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func onStage[T any](t *testing.T, s *scenario.Scenario, drivers []scenario.Driver, play func(*replay.Stage) T) T {
	target := must(preflight.StartTarget(t.Context(), s, "", drivers, nil))(t)
	defer target.Close()
	stage := must(replay.Open(t.Context(), target, replay.Config{Drivers: drivers, Sleeps: true}))(t)
	defer stage.Close(context.Background())
	return play(stage)
}

// find soaks with one seed after another until an invariant breaks.
func find(t *testing.T, s *scenario.Scenario, drivers []scenario.Driver) Finding {
	load := func(lease time.Duration) agents.Load {
		load := inprocess.UsualLoad(24)(lease)
		load.Phases[0].Duration = 6 * lease
		load.Races = agents.Races{Rate: 8, Rivals: 3, Ambush: 4, Stampede: 2, ReleaseClaim: 1, InvalidateComplete: 1, AdmitClaim: 1}
		return load
	}
	driver := must(s.Target.NewDriver(drivers, nil))(t)
	defer driver.Close()
	for seed := range byte(26) {
		var kept inprocess.History
		config := inprocess.Config{Run: fabric.Run{ID: "r" + string('a'+seed), Lease: time.Second}, Seed: uint64(seed), Load: load, Keep: &kept}
		if found := must(inprocess.Soak(t.Context(), driver, config))(t); found.Verdict == result.Fail {
			visit := func(visit history.Visit) error { return visit(kept.Records, 0) }
			return must(NewFinding(kept.Header, visit, s, found, found.Witnesses[0].Invariant))(t)
		}
	}
	t.Fatal("no soak failed")
	return Finding{}
}

func TestEachFlawBecomesAShortScriptThatFailsOnlyWithIt(t *testing.T) {
	// These need a fault, or break no invariant.
	others := []string{"volatile-create", "volatile-complete", "restart-shorten", "slow-leak", "ignored-priority", "lost-wakeup"}
	replays, needed := 2, 1
	// The sample has a wait, a race, a second task, and a cut that only the target can turn down.
	flaws := []string{"old-deadline", "racy-claim", "over-claim", "attempt-too-few"}
	if testenv.Full() {
		replays, needed = 10, 9
		flaws = slices.DeleteFunc(reference.Flaws(), func(flaw string) bool { return slices.Contains(others, flaw) })
	}
	for _, flaw := range flaws {
		t.Run(flaw, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				flawed := testtarget.Serve(t, reference.Options{Flaws: []string{flaw}})
				finding := find(t, must(scenario.Parse("test", []byte("{lease: 1s, target: "+testtarget.URL+"}"), nil, flawed))(t), flawed)
				var features bool
				file := onStage(t, finding.Scenario, flawed, func(stage *replay.Stage) []byte {
					began := time.Now()
					script, tally, err := Script(t.Context(), stage, finding)
					if features = stage.Terms().Profile.Features != 0; err != nil {
						t.Fatal(err)
					}
					t.Logf("took %v", time.Since(began))
					return File(script, stage.Result(script, tally, began).Replay)
				})
				t.Logf("%s", file)
				script := must(scenario.Parse("repro.calls.yaml", file, nil, flawed))(t)
				if calls, agents := script.Steps.Calls(), len(script.Steps.Agents()); calls > 10 || agents > 3 {
					t.Errorf("%d calls by %d agents", calls, agents)
				}
				again := func(stage *replay.Stage) *result.Result {
					return stage.Replay(t.Context(), replay.TriesNeeded(script.Seen), time.Hour)
				}
				failed := 0
				for range replays {
					if onStage(t, script, flawed, again).Verdict == result.Fail {
						failed++
					}
				}
				if failed < needed {
					t.Errorf("%d of %d replays failed", failed, replays)
				}
				if fixed := onStage(t, script, testtarget.Serve(t, reference.Options{Features: features}), again); fixed.Verdict != result.Pass {
					t.Errorf("on the correct server: %v", fixed.Reasons)
				}
			})
		})
	}
}
