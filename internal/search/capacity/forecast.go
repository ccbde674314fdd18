package capacity

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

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
	if l.limit.load > 0 && len(l.levels) > 0 {
		guess, factor = l.limit.load, max(firstStride, 1+l.margin())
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
		} else {
			to = max(to, l.within(l.round(from*firstStride)))
		}
	}
	if l.high != nil {
		if to = l.high.load; from >= to {
			from = 0
		}
	}
	return from, to
}

func (l *loadSearch) timeLeft() time.Duration {
	next := l.next()
	if next == nil {
		return 0
	}
	spent, beyond := l.spent()
	first := next.Duration.Of(l.lease()) + beyond
	from, to := l.bracket()
	load := cmp.Or(from, to, l.first)
	brief := l.briefly(load, longestStep)
	// These are the brief steps after the next trial.
	steps := 3.0
	switch {
	case len(l.levels) == 0:
	case l.isNarrowed():
		return first
	case l.limit.load > 0 && l.isSharp() && l.high != nil:
		steps = 0
	case l.limit.load > 0:
		steps = 1
	case l.low != nil && l.high != nil:
		steps = max(math.Ceil(math.Log2(math.Log(to/from)/l.precision)), 0)
	}
	left, full := first+time.Duration(steps)*l.cost(brief), l.cost(l.fully(load))
	if !l.isOnAim(l.answer()) {
		left += full
	}
	if l.high == nil {
		// Before a load has failed, the gentle ramp or a second try of the answer is usually still to come.
		left += full
	}
	return max(min(left, l.allowed()-spent), first)
}

func (l *loadSearch) isNarrowed() bool {
	probe, _ := l.probe()
	return probe == 0
}
