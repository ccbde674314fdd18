package hunt

import (
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
)

// amnesia names the failure of tasks to read the same after a restart.
const amnesia = "amnesia"

// failures counts what made a trial fail, by name. It is nil if nothing did.
func failures(trial series.Trial) map[string]uint64 {
	r := trial.Result
	if r.Verdict != result.Fail {
		return nil
	}
	if r.Replay != nil {
		return map[string]uint64{r.Replay.Broke: uint64(r.Replay.Failed)}
	}
	counts := map[string]uint64{}
	for _, invariant := range r.Invariants {
		if invariant.Violations > 0 {
			counts[invariant.Name] = invariant.Violations
		}
	}
	if r.Amnesia != nil && r.Amnesia.Changed > 0 {
		counts[amnesia] = r.Amnesia.Changed
	}
	for i, threshold := range trial.Scenario.Thresholds[:min(len(trial.Scenario.Thresholds), len(r.Thresholds))] {
		for _, hazard := range r.Hazards {
			if r.Thresholds[i].Verdict == result.Fail && hazard.Name == hazardOf(threshold) {
				counts[hazard.Name] = hazard.Count
			}
		}
	}
	return counts
}

// related are the invariants that count as one failure. A bug that gives a task a
// second holder breaks one or another of them, depending on the order of the answers.
var related = []string{"exclusive", "expires", "fenced"}

// recurrences counts a failure in a trial, with those that are related to it.
func recurrences(trial series.Trial, failure string) (sum uint64) {
	for name, count := range failures(trial) {
		if name == failure || slices.Contains(related, name) && slices.Contains(related, failure) {
			sum += count
		}
	}
	return sum
}

// whyInconclusive says why a trial that found nothing counts for nothing. That it left
// invariants untested is no such reason, since other trials test those.
func whyInconclusive(trial series.Trial) string {
	r := trial.Result
	if r.Verdict == result.Fail {
		return ""
	}
	for _, reason := range r.Reasons {
		advises := func(invariant string) bool { return strings.HasSuffix(reason, r.Advice(invariant)) }
		if r.Verdict == result.Inconclusive && !slices.ContainsFunc(r.Untested(), advises) {
			return reason
		}
	}
	return ""
}

// Outcome says what a trial found, or why it counts for nothing.
func (*Strategy) Outcome(trial series.Trial) string {
	if trial.Result.Verdict == result.Fail {
		return trial.Result.Reasons[0]
	}
	if cause := whyInconclusive(trial); cause != "" {
		return "inconclusive: " + cause
	}
	return "nothing found"
}

// obstacle says why none of a round's trials came to its end. The target is then
// out of reach, or holds tasks that would stop the next trial too.
func obstacle(round []series.Trial) string {
	for _, trial := range round {
		if trial.Result.Settling != nil || trial.Result.Verdict == result.Fail {
			return ""
		}
	}
	return round[0].Result.Reasons[0]
}

// stopwatch adds up the time that rounds took, going by their results.
type stopwatch struct {
	spent  time.Duration
	rounds int
	// ended is when the latest round had settled.
	ended time.Time
}

// longestBreak bounds what is counted between two rounds: starting and stopping
// trials is part of the hunt, but the wait for a resume is not.
const longestBreak = 15 * time.Second

func (w *stopwatch) add(round []series.Trial) {
	var began, ended time.Time
	for _, trial := range round {
		r := trial.Result
		if r.Load == nil {
			continue
		}
		seconds := r.Load.Seconds
		if r.Settling != nil {
			seconds += r.Settling.Seconds
		}
		if began.IsZero() || r.Run.Started.Before(began) {
			began = r.Run.Started
		}
		if end := r.Run.Started.Add(time.Duration(seconds * float64(time.Second))); end.After(ended) {
			ended = end
		}
	}
	if !w.ended.IsZero() {
		w.spent += min(max(began.Sub(w.ended), 0), longestBreak)
	}
	// No round is free, so that every stage comes to an end.
	w.spent += max(ended.Sub(began), time.Second)
	w.rounds, w.ended = w.rounds+1, ended
}

// hasRoom reports whether another round is likely to end within a limit. The
// first one is always given its chance.
func (w *stopwatch) hasRoom(limit time.Duration) bool {
	return w.rounds == 0 || w.spent+w.spent/time.Duration(w.rounds) <= limit
}
