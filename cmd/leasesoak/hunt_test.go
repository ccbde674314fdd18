package main

import (
	"fmt"
	"math"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/history/store"
	"github.com/leasesoak/leasesoak/internal/result"
)

// assertReproduced wants a hunt in "out" to have left a witness and a reproducer that both fail.
func (u *user) assertReproduced(found *result.Result) {
	if found.Hunt.Budget != 120 || found.Calls == 0 || found.ViolatingTasks == 0 || len(found.Latency) == 0 {
		u.Errorf("the result lacks something: %+v", found)
	}
	witness := found.Witnesses[0]
	u.start("check", u.path("out", witness.File)).exits(1, witness.Invariant)

	runs, needed, failed := 2, 1, 0
	if testenv.Full() {
		runs, needed = 10, 8
	}
	for run := range runs {
		if u.start("run", "out/repro.yaml", "--out", fmt.Sprint("again", run)).status() == 1 {
			failed++
		}
	}
	u.Logf("found %s in %.0f s; %d of %d runs fail; %s", found.Hunt.Found, found.Hunt.Searched, failed, runs, found.Hunt.Repro.Summary)
	if failed < needed {
		u.Errorf("the hunt measured %+v", found.Hunt.Repro)
	}
}

// assertScripted wants a hunt in "out" to have left a short script that fails with the flaw alone.
func (u *user) assertScripted(found *result.Result, flaw string) {
	script := found.Hunt.Script
	if script == nil || script.Calls > 10 || script.Agents > 3 {
		u.Fatalf("the script is %+v: %s", script, found.Hunt.NoScript)
	}
	replays, needed, failed := 2, 1, 0
	if testenv.Full() {
		replays, needed = 10, 9
	}
	file := u.path("out", script.File)
	for range replays {
		if u.start("replay", file, "--flaw", flaw).status() == 1 {
			failed++
		}
	}
	u.Logf("%d calls by %d agents; %d of %d replays fail\n%s", script.Calls, script.Agents, failed, replays, u.read("out", script.File))
	if failed < needed {
		u.Error("too few replays fail")
	}
	u.start("replay", file).exits(0, "certainty")
	u.start("report", "out").exits(0, "A creates task t1.", "leasesoak replay out/repro.calls.yaml --flaw "+flaw)
}

func TestHuntFindsEachFlawAndReproducesIt(t *testing.T) {
	testenv.OnlyInFull(t, "each flaw takes minutes, and the killed hunt stands for them")
	// These break no invariant.
	harmless := []string{"slow-leak", "ignored-priority", "lost-wakeup"}
	for _, flaw := range slices.DeleteFunc(reference.Flaws(), func(flaw string) bool { return slices.Contains(harmless, flaw) }) {
		t.Run(flaw, func(t *testing.T) {
			// Not in parallel: a hunt's own trials already run side by side.
			u := &user{TB: t, dir: t.TempDir()}
			found := u.start("hunt", "--flaw", flaw, "--json", "--out", "out").exits(1).result()
			t.Logf("it ended %.0f s after the violation", time.Since(firstViolation(found)).Seconds())
			t.Run("script", func(t *testing.T) { (&user{TB: t, dir: u.dir}).assertScripted(found, flaw) })
			t.Run("scenario", func(t *testing.T) { (&user{TB: t, dir: u.dir}).assertReproduced(found) })
		})
	}
}

// firstViolation returns when the earliest of the witnesses was complete.
func firstViolation(found *result.Result) time.Time {
	first := time.Now()
	for _, witness := range found.Witnesses {
		if last := witness.Calls[len(witness.Calls)-1].SentAt; witness.Invariant != "" && last.Before(first) {
			first = last
		}
	}
	return first
}

func TestAKilledHuntKeepsItsFindingAndResumes(t *testing.T) {
	u := newUser(t)
	hunt := u.start("hunt", "--flaw", "token-rewind", "--agents", "8", "--out", "out")
	u.await("a finding", func() bool {
		found, err := result.Read(u.path("out"))
		return err == nil && found.Verdict == result.Fail
	})
	hunt.signal(syscall.SIGKILL)
	hunt.status()
	u.start("report", "out").exits(0, "FAIL (unfinished)", "monotonic")
	found := u.start("resume", "out", "--json").exits(1).result()
	if repro := found.Hunt.Repro; found.Run.Unfinished || repro.Reproduced == 0 {
		t.Errorf("the reproducer is %+v", repro)
	}
	u.assertReproduced(found)
	u.assertScripted(found, "token-rewind")
}

func TestHuntPassesACorrectServerThatItDidNotStart(t *testing.T) {
	u := newUser(t)
	_, url := u.serve()
	u.start("hunt", "--target", url, "--duration", "40s", "--out", "out").exits(0, "9 of 13 invariants", "lapses", "nothing found")
}

func TestHuntEndsAtOnceWithoutATarget(t *testing.T) {
	u := newUser(t)
	found := u.start("hunt", "--target", "http://"+testenv.FreeAddress(t), "--duration", "1h", "--json").exits(3, "cannot prepare").result()
	if trials := found.Hunt.Trials; len(trials) != 1 {
		t.Errorf("it tried %+v", trials)
	}
	u.start("hunt", "--duration", "0").exits(2, "--duration")
}

// BenchmarkRacesAgainstRandomLoad counts the calls up to the first violation of
// expiry-race. A run that ends without one counts with all its calls, so the
// figure for a scenario that misses is a lower bound.
func BenchmarkRacesAgainstRandomLoad(b *testing.B) {
	for b.Loop() {
		races, racesMissed := medianCallsToViolation(b, "races")
		random, randomMissed := medianCallsToViolation(b, "smoke")
		b.ReportMetric(races, "races-calls")
		b.ReportMetric(float64(racesMissed), "races-missed")
		b.ReportMetric(random, "random-calls")
		b.ReportMetric(float64(randomMissed), "random-missed")
		b.ReportMetric(random/races, "random/races")
		if racesMissed >= benchSeeds/2 || random < 10*races {
			b.Errorf("races needs %.0f calls, which is over a tenth of random load's %.0f", races, random)
		}
	}
}

const benchSeeds = 10

func medianCallsToViolation(b *testing.B, scenario string) (median float64, missed int) {
	u := newUser(b)
	var counts []int
	for seed := 1; seed <= benchSeeds; seed++ {
		out := fmt.Sprint(seed)
		run := u.start("run", scenario, "--flaw", "expiry-race", "--fail-fast", "--seed", out, "--out", out, "--json")
		run.status()
		found := run.result()
		if found.Verdict != result.Fail {
			missed++
		}
		counts = append(counts, callsToViolation(b, u.path(out), found))
	}
	b.Logf("%s missed %d times; calls by seed: %v", scenario, missed, counts)
	slices.Sort(counts)
	return float64(counts[benchSeeds/2-1]+counts[benchSeeds/2]) / 2, missed
}

// callsToViolation counts the calls that were sent before any witness was complete.
func callsToViolation(b *testing.B, dir string, found *result.Result) (calls int) {
	proven := math.Inf(1)
	for _, witness := range found.Witnesses {
		if witness.Invariant != "" {
			last := 0.0
			for _, call := range witness.Calls {
				last = max(last, call.End)
			}
			proven = min(proven, last)
		}
	}
	err := store.Replay(dir, func(records []history.Record, _ time.Duration) error {
		for _, record := range records {
			if record.Event == history.NoEvent && record.Start.Seconds() <= proven {
				calls++
			}
		}
		return nil
	})
	if err != nil {
		b.Fatal(err)
	}
	return calls
}
