package capacity

import (
	"math"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
)

const (
	// By default a search may take usualTime, or longer if its leases or its duration are long.
	usualTime                   = 3 * time.Minute
	usualLeases, usualDurations = 90, 6
	// openAndClose is set aside for starting the servers and writing the report.
	openAndClose = 3 * time.Second
	// longestGap is the most that a search is taken to spend between two trials.
	longestGap = 20 * time.Second
	// mostTrials bounds the trials of a search, beside those that confirm its answer.
	mostTrials = 50
)

// allowed is how long the search may take. One that asks for its own precision takes as long as that needs.
func (l *loadSearch) allowed() time.Duration {
	switch settings := l.base.Capacity; {
	case settings.Within.Of(l.lease()) > 0:
		return settings.Within.Of(l.lease())
	case settings.Precision > 0 || settings.Confirm > 0:
		return math.MaxInt64
	}
	return max(usualTime, usualLeases*l.lease(), usualDurations*l.base.Duration.Of(l.lease()))
}

// spent is how long the search has taken, and beyond how long a step that holds takes
// beyond its load. Both go by the results alone, so that a resumed search agrees.
func (l *loadSearch) spent() (spent, beyond time.Duration) {
	var gaps []time.Duration
	spent, beyond = openAndClose, l.lease()*3/2
	for i, s := range l.steps {
		found := s.trial.Result
		var loaded, settled time.Duration
		for _, point := range found.Timeline {
			loaded += time.Duration(point.Seconds * float64(time.Second))
		}
		if found.Settling != nil {
			settled = time.Duration(found.Settling.Seconds * float64(time.Second))
		}
		if i+1 < len(l.steps) {
			// A longer gap was the wait for a resume.
			if gap := l.steps[i+1].trial.Result.Run.Started.Sub(found.Run.Started) - loaded - settled; gap <= longestGap {
				gaps = append(gaps, max(gap, 0))
			}
		}
		if spent += loaded + settled; s.Outcome == result.StepHeld {
			beyond = settled + time.Second
		}
	}
	usual := time.Second
	if slices.Sort(gaps); len(gaps) > 0 {
		usual = gaps[(len(gaps)-1)/2]
	}
	for _, gap := range gaps {
		spent += gap
	}
	return spent + usual*time.Duration(len(l.steps)-len(gaps)), beyond + usual
}

// cost is about how long a step will take.
func (l *loadSearch) cost(length time.Duration) time.Duration {
	_, beyond := l.spent()
	return l.step(l.first, 0, length).Duration.Of(l.lease()) + beyond
}

// hasTimeFor reports whether there is time left for steps of these lengths.
func (l *loadSearch) hasTimeFor(lengths ...time.Duration) bool {
	needed, _ := l.spent()
	for _, length := range lengths {
		needed += l.cost(length)
	}
	return needed <= l.allowed() && len(l.steps)+len(lengths) <= mostTrials+4*l.confirm
}

// longestInTime is the most of a length, in whole seconds, that there is time left to measure.
func (l *loadSearch) longestInTime(length time.Duration) time.Duration {
	spent, _ := l.spent()
	return min(length, (l.allowed() - spent - l.cost(0)).Truncate(time.Second))
}
