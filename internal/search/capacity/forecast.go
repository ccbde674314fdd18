package capacity

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
)

// Forecast gives the bracket so far, and about how long the search has left.
func (p *plan) Forecast(rounds [][]series.Trial) series.Forecast {
	l := p.replay(rounds)
	forecast := series.Forecast{Left: l.timeLeft()}
	if len(l.steps) > 0 {
		forecast.Outcome = cmp.Or(l.last().Detail, string(l.last().Outcome))
	}
	switch from, to := l.bracket(); {
	case from > 0 && to > 0:
		forecast.SoFar = fmt.Sprintf("about %s to %s", humanize.Commaf(from), l.words(to))
	case from > 0:
		forecast.SoFar = "at least " + l.words(from)
	case to > 0:
		forecast.SoFar = "under " + l.words(to)
	}
	return forecast
}

// bracket returns the loads between which the limit seems to lie. An end that is not known is zero.
func (l *loadSearch) bracket() (from, to float64) {
	guess, factor := l.guess, guessError
	if l.flow.known() {
		guess, factor = l.flow.limit(), firstStride
	}
	if guess > 0 {
		from, to = l.within(l.round(guess/factor)), l.within(l.round(guess*factor))
	}
	if l.low != nil {
		if l.high != nil || l.low.load > from {
			from = l.low.load
		}
		if to <= from {
			to = 0
		}
	}
	if l.high != nil {
		if to = l.high.load; from >= to {
			from = 0
		}
	}
	return from, to
}

func (l *loadSearch) isOpen() bool {
	_, open := l.newLoad()
	return open
}

// usualSettling is how many leases a trial takes beyond its load, until one has been seen to.
const usualSettling = 3

func (l *loadSearch) timeLeft() time.Duration {
	next := l.next()
	if next == nil {
		return 0
	}
	beyond := usualSettling * l.lease()
	if len(l.steps) > 0 && l.last().Outcome != result.StepRamp && l.last().trial.Result.Settling != nil {
		// Holders finish, and leases are left to lapse, before settling begins.
		beyond = l.lease() + time.Duration(l.last().trial.Result.Settling.Seconds*float64(time.Second))
	}
	from, to := l.bracket()
	load := cmp.Or(from, to, l.first)
	lasting := func(length time.Duration) time.Duration {
		return l.step(load, 0, length).Duration.Of(l.lease()) + beyond
	}
	// These are the brief steps after the next trial.
	steps := 3.0
	switch {
	case l.low != nil && l.high != nil:
		steps = max(math.Ceil(math.Log2(math.Log(to/from)/l.width))-1, 0)
	case l.flow.known():
		steps = 1
	}
	left := next.Duration.Of(l.lease()) + beyond + time.Duration(steps)*lasting(l.briefly(load, longestStep))
	if len(l.steps) == 0 || l.isOpen() || l.high != nil && !l.highIsConfirmed() {
		left += lasting(max(l.briefly(load, longestStep), l.inFull()))
	}
	return left
}
