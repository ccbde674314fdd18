package capacity

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/result"
)

const (
	// fewestLoads leaves a law of three parameters something to get wrong.
	fewestLoads = 5
	// A good fit explains this much of the variance, and misses no load by more.
	goodR2, goodMiss = 0.95, 0.1
	// farthestForecast is in multiples of the highest load tried.
	farthestForecast = 2
	// fewestHeartbeats is enough to have a tail.
	fewestHeartbeats = 100
)

// sample is the mean of a load's trials.
type sample struct{ load, tasks, calls, latency float64 }

// curve leaves out the trials that did not measure the target.
func (l *loadSearch) curve() []sample {
	samples := l.lightSamples()
	for _, r := range l.levels {
		steps := slices.DeleteFunc(slices.Concat(r.held, r.failed), func(s step) bool {
			return s.Outcome == result.StepGenerator || s.Outcome == result.StepSilent || s.P50 == 0
		})
		mean, count := sample{load: r.load}, float64(len(steps))
		for _, s := range steps {
			mean.tasks += s.TasksPerSecond / count
			mean.calls += s.CallsPerSecond / count
			mean.latency += s.P50 / count
		}
		if len(steps) > 0 {
			samples = append(samples, mean)
		}
	}
	return samples
}

// lightSamples are what the first ramp showed of the loads below every step.
func (l *loadSearch) lightSamples() (samples []sample) {
	const secondsEach = 3
	ramp := &l.steps[0]
	if ramp.Outcome != result.StepRamp {
		return nil
	}
	rising := slices.DeleteFunc(slices.Clone(ramp.points), func(point result.Point) bool { return point.Phase != ramping })
	for points := range slices.Chunk(rising, secondsEach) {
		// The tasks that end now are those of the load of a while ago.
		load := l.loadAt(ramp, points[0].At+secondsEach/2.0-l.base.Work.Of(ramp.lease()).Seconds())
		if len(points) == secondsEach && load < lightShare*l.levels[0].load {
			samples = append(samples, sample{
				load: load, calls: meanOf(points, answered),
				tasks:   meanOf(points, completed),
				latency: meanOf(points, func(point result.Point) float64 { return point.P50 }),
			})
		}
	}
	return slices.DeleteFunc(samples, func(s sample) bool { return s.latency == 0 })
}

// knee is the load of the greatest power, throughput over latency. It is zero
// unless the samples show a fall on both sides.
func knee(samples []sample) float64 {
	best := 0
	for i, s := range samples {
		if s.calls/s.latency > samples[best].calls/samples[best].latency {
			best = i
		}
	}
	if best == 0 || best == len(samples)-1 {
		return 0
	}
	return samples[best].load
}

// fitLaw fits the Universal Scalability Law by least squares, with no negative
// parameter. It returns nil if there are too few loads.
func fitLaw(samples []sample) *result.Scalability {
	samples = slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return s.tasks == 0 })
	if len(samples) < fewestLoads {
		return nil
	}
	var best *result.Scalability
	for _, terms := range [][]int{{0}, {0, 1}, {0, 2}, {0, 1, 2}} {
		if law, found := fitTerms(samples, terms); found && (best == nil || law.R2 > best.R2) {
			best = &law
		}
	}
	if best == nil {
		return nil
	}
	best.Good = best.R2 >= goodR2 && best.WorstMiss <= goodMiss
	peak := math.Sqrt((1 - best.Sigma) / best.Kappa)
	if best.Good && peak >= samples[0].load && peak <= farthestForecast*samples[len(samples)-1].load {
		best.Peak = &result.Peak{Load: peak, TasksPerSecond: best.At(peak)}
	}
	return best
}

// fitTerms uses that load/tasks is linear in 1, N-1 and N(N-1). Each pass weighs
// the rows by the pass before, which turns their errors into errors in tasks.
func fitTerms(samples []sample, terms []int) (law result.Scalability, found bool) {
	const passes = 8
	rows, sides := mat.NewDense(len(samples), len(terms), nil), mat.NewVecDense(len(samples), nil)
	top := samples[len(samples)-1].load
	// Columns of like size keep the solution exact at a million agents.
	scales := [3]float64{1, top, top * top}
	for pass := range passes {
		for i, s := range samples {
			weight := s.tasks * s.tasks / s.load
			if pass > 0 {
				weight = s.tasks * law.At(s.load) / s.load
			}
			basis := [3]float64{1, s.load - 1, s.load * (s.load - 1)}
			for j, term := range terms {
				rows.Set(i, j, weight*basis[term]/scales[term])
			}
			sides.SetVec(i, weight*s.load/s.tasks)
		}
		var solution mat.VecDense
		if err := solution.SolveVec(rows, sides); err != nil || !(mat.Min(&solution) > 0) {
			return law, false
		}
		var factors [3]float64
		for j, term := range terms {
			factors[term] = solution.AtVec(j) / scales[term]
		}
		law = result.Scalability{Lambda: 1 / factors[0], Sigma: factors[1] / factors[0], Kappa: factors[2] / factors[0]}
	}
	var fitted, seen []float64
	for _, s := range samples {
		fitted, seen = append(fitted, law.At(s.load)), append(seen, s.tasks)
		law.WorstMiss = max(law.WorstMiss, math.Abs(law.At(s.load)/s.tasks-1))
	}
	law.R2 = stat.RSquaredFrom(fitted, seen, nil)
	return law, !math.IsNaN(law.R2) && !math.IsInf(law.R2, 0)
}

// safeLease allows for the worst: a lease that began as its claim was sent, the
// claim's answer as slow as the slowest heartbeat, and then that heartbeat.
func safeLease(r *level) *result.SafeLease {
	first := r.held[0]
	safe := result.SafeLease{Interval: first.trial.Scenario.Heartbeat.Of(first.lease()).Seconds()}
	for _, s := range slices.Concat(r.held, r.failed) {
		beats := s.trial.Result.Latency[fabric.OpHeartbeat.String()]
		safe.Heartbeats, safe.Slowest = safe.Heartbeats+beats.Count, max(safe.Slowest, beats.Max)
	}
	if safe.Heartbeats < fewestHeartbeats {
		return nil
	}
	safe.Seconds = safe.Interval + 2*safe.Slowest/1000 + first.trial.Result.Guarantees.Tolerance.Seconds()
	safe.OneLost = safe.Seconds + safe.Interval
	return &safe
}
