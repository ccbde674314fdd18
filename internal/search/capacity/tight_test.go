package capacity

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// after returns a search that has so long left, after full steps at these loads that used these shares of the threshold.
func after(t *testing.T, left time.Duration, shares ...[2]float64) *loadSearch {
	within := openAndClose + time.Duration(len(shares))*31*time.Second + left
	l := &loadSearch{plan: newPlan(parse(t, []byte(tightly+"capacity: {within: "+within.String()+"}\n")))}
	var steps []step
	for _, share := range shares {
		s := l.using(share[0], share[1])
		s.trial.Result.Timeline[0].At, s.trial.Result.Timeline[0].Seconds = 0, 30
		steps = append(steps, s)
	}
	l.weigh(steps)
	if !l.limit.isCrossing() {
		t.Fatalf("the limit is %+v", l.limit)
	}
	return l
}

func TestTheLastTrialsAtACrossingAreFullAndGetLighter(t *testing.T) {
	var loads []float64
	for _, left := range []time.Duration{90 * time.Second, 50 * time.Second} {
		l := after(t, left, [2]float64{940, 0.75}, [2]float64{1030, 1.2}, [2]float64{1060, 1.45})
		load, length := l.nextLoad()
		if loads = append(loads, load); length != l.inFull() || load < l.aim() || load >= l.limit.load {
			t.Errorf("with %v left it tries %v for %v, where the aim is %v and the crossing %.0f", left, load, length, l.aim(), l.limit.load)
		}
	}
	if loads[1] >= loads[0] {
		t.Errorf("it tries %v", loads)
	}
}

func TestOnceATrialVouchesForTheAnswerTheRestOfTheTimeNarrowsTheBracket(t *testing.T) {
	l := after(t, 30*time.Second, [2]float64{930, 0.75}, [2]float64{990, 0.92}, [2]float64{1100, 1.6})
	if load, length := l.nextLoad(); load <= l.limit.load || load > l.upperEnd(l.aim()) || length <= longestStep || !l.hasTimeFor(length) {
		t.Errorf("it tries %v for %v, where the aim is %v and the crossing %.0f", load, length, l.aim(), l.limit.load)
	}
}

func TestALighterTrialThatFailedByChanceDoesNotDiscreditOneThatHeld(t *testing.T) {
	l := after(t, 0, [2]float64{1000, 0.95}, [2]float64{1050, 1.3}, [2]float64{990, 1.02})
	if answer := l.answer(); answer == nil || answer.load != l.aim() || answer.load >= 990 || answer.held[0].Load != 1000 || l.next() != nil {
		t.Errorf("the answer is %+v", answer)
	}
	if l.goal = 995; l.refutesGoal() {
		t.Error("a goal under the trial that held is refused")
	}
}

func TestACollapseUnderACrossingIsNotTakenForChance(t *testing.T) {
	l := after(t, 0, [2]float64{750, 0.5}, [2]float64{990, 0.9}, [2]float64{1060, 1.3})
	collapsed := l.using(955, 0.8)
	collapsed.Outcome = result.StepBacklog
	if l.weigh(append(l.steps, collapsed)); !l.limit.isCrossing() || l.answer().load != 750 || l.aim() > 0.98*955 {
		t.Errorf("the answer is %v, and the aim %v under %+v", l.answer().load, l.aim(), l.limit)
	}
}

func TestAForetoldCrossingGivesWayToACeilingThatMayBeLower(t *testing.T) {
	for spread, want := range map[float64]int{0.01: 2, 0.06: 1} {
		ceiling := estimate{load: 1100, spread: spread, saturation: func(*step) string { return "" }}
		if left := withoutDoubtfulCrossing([]estimate{ceiling, {load: 1035, spread: 0.025}}); len(left) != want || left[0].isCrossing() {
			t.Errorf("with a spread of %v: %+v", spread, left)
		}
	}
}

// This target's p99 grows as the fifth power of its load, and scatters by a tenth.
func TestASearchOfANoisyCrossingWithNoTimeLimitEndsInAnAnswer(t *testing.T) {
	t.Parallel()
	for _, precision := range []string{"0.01", "0.05"} {
		random := rand.New(rand.NewPCG(1, 2))
		found := queue{tasks: 5000, meddle: func(_ int, s *scenario.Scenario, found *result.Result) {
			share := math.Pow(float64(s.Agents)/1000, 5) * math.Exp(0.1*random.NormFloat64())
			found.Thresholds[0].Observed = time.Duration(share * float64(50*ms)).String()
			if found.Thresholds[0].Verdict = result.Pass; share >= 1 {
				stall(found)
			}
		}}.search(t, "agents: 500\nthresholds: [p99 < 50ms]\ncapacity: {max: 1500, precision: "+precision+"}")
		if expect(t, found, result.Pass, "capacity: "); !near(found.Capacity.Sustained.Agents.Value, 970, 0.03) {
			t.Errorf("with a precision of %s: %+v", precision, found.Capacity.Steps)
		}
	}
}

func TestOutOfTimeACrossingStillGuidesTheLastTrial(t *testing.T) {
	l := after(t, 0, [2]float64{1050, 1.3}, [2]float64{1010, 1.1}, [2]float64{975, 1.01})
	if load, _ := l.nextLoad(); load < 850 || load > 920 {
		t.Errorf("it tries %v, where the crossing is %.0f", load, l.limit.load)
	}
}

func TestTheSampleIsBriefOnlyUnderATightThreshold(t *testing.T) {
	t.Parallel()
	for limit, want := range map[string]time.Duration{"300ms": longestStep, "900ms": 30 * time.Second} {
		p := newPlan(parse(t, []byte("agents: 50\nlease: 2s\nduration: 30s\nthresholds: [p99 < "+limit+"]\n")))
		l := shape{Slots: 30, Service: 80 * ms}.replayed(t, p, steady, p.ramp(50, steep, 0))
		if load, length := l.nextLoad(); load != l.loadToSample() || length != want {
			t.Errorf("under %s it tries %v for %v", limit, load, length)
		}
	}
}

func TestACrossingIsNotProbedPastTheMostTrials(t *testing.T) {
	shares := slices.Repeat([][2]float64{{985, 0.92}}, mostTrials+4*defaultConfirm-2)
	if l := after(t, time.Hour, append(shares, [2]float64{900, 0.6}, [2]float64{1100, 1.6})...); l.obstacle() != "" || l.answer() == nil {
		t.Errorf("%q, with the answer %+v", l.obstacle(), l.answer())
	}
}

func TestALoadJustAboveAVagueCrossingIsNotTriedAgainOnceItHasFailed(t *testing.T) {
	l := &loadSearch{plan: newPlan(parse(t, []byte(tightly))), limit: estimate{load: 1000, spread: 0.04}}
	l.sort([]step{l.using(900, 0.7), l.using(1010, 1.1)})
	if load := l.loadAtCrossing(); load != 1000 {
		t.Errorf("it tries %v", load)
	}
}
