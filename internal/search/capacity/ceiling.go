package capacity

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/result"
)

// stretch is what the target got through in each of a trial's last seconds, while work queued for it.
type stretch struct {
	*step
	counts []float64
	// loads are those of a ramp's seconds.
	loads []float64
}

// fewestQueued is how many seconds make a stretch.
const fewestQueued = 2

// split returns a trial's points under load before a queue formed for good, and from then on.
func (s *step) split(queues func(result.Point) bool) (free, queued []result.Point) {
	points := s.trial.Result.Timeline
	// A run's last point also has the calls that ended after it.
	points = points[:max(len(points)-1, 0)]
	if end := slices.IndexFunc(points, func(point result.Point) bool { return point.Phase == windDown }); end >= 0 {
		points = points[:end]
	}
	from := len(points)
	for from > 0 && queues(points[from-1]) {
		from--
	}
	return points[:from], points[from:]
}

// ceilingOf returns the most that the target gets through in a second, and its standard
// error as a share of that. Both are zero if nothing queued. MostPrompt is the most that it got through with no queue, if that is known.
func ceilingOf(stretches []stretch, mostPrompt float64) (ceiling, spread float64) {
	stretches = slices.DeleteFunc(slices.Clone(stretches), func(s stretch) bool { return len(s.counts) < fewestQueued })
	stretches = withoutOutdoneRamps(stretches, mostPrompt)
	if len(stretches) == 0 {
		return 0, 0
	}
	// The usual change from one second to the next is about one standard deviation, even where the level shifts.
	var changes []float64
	for _, s := range stretches {
		for i, count := range s.counts[1:] {
			changes = append(changes, math.Abs(count-s.counts[i]))
		}
	}
	deviation := median(changes)
	bound := func(s stretch, errors float64) float64 {
		return stat.Mean(s.counts, nil) + errors*deviation/math.Sqrt(float64(len(s.counts)))
	}
	best := slices.MaxFunc(stretches, func(a, b stretch) int { return cmp.Compare(bound(a, -2), bound(b, -2)) })
	var counts []float64
	for _, s := range stretches {
		// A target may get through less when deeper in overload. Any other shortfall
		// says that it is unsteady, and so it counts.
		if s.Load <= best.Load || bound(s, 2) >= bound(best, -2) {
			counts = append(counts, s.counts...)
		}
	}
	ceiling, deviation = stat.MeanStdDev(counts, nil)
	if ceiling <= 0 {
		return 0, 0
	}
	return ceiling, deviation / math.Sqrt(float64(len(counts))) / ceiling
}

// withoutOutdoneRamps drops the ramps that the latest contradicts, since that one was nearer the limit.
// If a step got more through than the latest, and with no queue, that ramp met a slow spell, and gives way to a better one.
func withoutOutdoneRamps(stretches []stretch, mostPrompt float64) []stretch {
	isRamp := func(s stretch) bool { return s.Outcome == result.StepRamp }
	for i, latest := range slices.Backward(stretches) {
		if !isRamp(latest) {
			continue
		}
		mean, variance := stat.MeanVariance(latest.counts, nil)
		// A lead of over 1 is more than chance explains.
		lead := func(s stretch) float64 {
			// The few seconds of one ramp may agree by luck, so both say how much a second varies.
			own, other := float64(len(latest.counts)), float64(len(s.counts))
			pooled := ((own-1)*variance + (other-1)*stat.Variance(s.counts, nil)) / (own + other - 2)
			byChance := math.Sqrt(pooled * (1/own + 1/other))
			return (stat.Mean(s.counts, nil) - mean) / (3*byChance + countError*mean)
		}
		if mostPrompt > mean*(1+countError) && slices.ContainsFunc(stretches, func(s stretch) bool { return lead(s) > 1 }) {
			return withoutOutdoneRamps(slices.Delete(stretches, i, i+1), mostPrompt)
		}
		return slices.DeleteFunc(stretches, func(s stretch) bool { return isRamp(s) && math.Abs(lead(s)) > 1 })
	}
	return stretches
}

// countable returns the trials whose work follows from their load, and that measured the target.
func (p *plan) countable(steps []step) []step {
	return slices.DeleteFunc(slices.Clone(steps), func(s step) bool {
		_, creates := s.trial.Result.Latency[fabric.OpCreate.String()]
		return !creates || p.base.Target.IsLibrary() || p.tasksAt(s.Load, s.lease()) == 0 ||
			s.Outcome == result.StepVoid || s.Outcome == result.StepSilent || s.Outcome == result.StepGenerator
	})
}

// loadBringing returns the load at which a demand, which rises with it, comes to an amount.
func (p *plan) loadBringing(amount float64, demand func(load float64) float64) float64 {
	from, to := p.least/2, 2*p.most
	for to > 1.0001*from {
		if middle := math.Sqrt(from * to); demand(middle) > amount {
			to = middle
		} else {
			from = middle
		}
	}
	return from
}

func answered(point result.Point) float64  { return point.CallsPerSecond - point.ErrorsPerSecond }
func completed(point result.Point) float64 { return point.CompletedPerSecond }

func meanOf(points []result.Point, read func(result.Point) float64) float64 {
	sum, seconds := 0.0, 0.0
	for _, point := range points {
		sum, seconds = sum+read(point)*point.Seconds, seconds+point.Seconds
	}
	return sum / max(seconds, 1)
}

// median sorts the values. Of an even number it returns the upper one, and of none zero.
func median(values []float64) float64 {
	if slices.Sort(values); len(values) == 0 {
		return 0
	}
	return values[len(values)/2]
}
