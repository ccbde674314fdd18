package replay

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// Tally is how a script has fared. The tries that meet one fault count as one,
// since they tend to fail together or not at all.
type Tally struct {
	// Tries went as written, and Failed is how many of those broke something. Void ones did neither.
	Tries, Failed, Void int
	// Failure is the first try that failed, and Latest the latest that counted.
	Failure, Latest *Judged
	// Report adds up the checker's counts.
	Report check.Report
	voids  map[string]int
}

// WhyVoid returns the commonest reason for which tries did not count.
func (t *Tally) WhyVoid() string {
	if len(t.voids) == 0 {
		return ""
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(t.voids)), func(a, b string) int { return cmp.Compare(t.voids[a], t.voids[b]) })
}

// mostVoids bounds the reasons that are told apart, which may quote the target.
const mostVoids = 100

// add counts tries as one, which is as good as the best of them.
func (t *Tally) add(together ...Judged) {
	worth := func(j Judged) int { return min(len(j.Broke), 1) - min(len(j.Void), 1) }
	for _, j := range together {
		result.AddCounts(&t.Report, j.Report)
	}
	best := slices.MaxFunc(together, func(a, b Judged) int { return cmp.Compare(worth(a), worth(b)) })
	if best.Void != "" {
		if t.Void++; len(t.voids) < mostVoids || t.voids[best.Void] > 0 {
			t.voids[best.Void]++
		}
		return
	}
	t.Tries, t.Latest = t.Tries+1, &best
	if best.Broke != "" {
		t.Failed, t.Failure = t.Failed+1, cmp.Or(t.Failure, &best)
	}
}

// pace is the mean time between the starts of tries. It keeps the load light, and
// spreads the tries over every phase of what the target does in the background.
const pace = 8 * time.Millisecond

// round is one Play.
type round struct {
	*Stage
	scripts []scenario.Script
	enough  func(tallies []Tally, index int) bool
	end     context.CancelFunc

	mutex   sync.Mutex
	tallies []Tally
	started []int
}

// Play tries the scripts in turn, until each has had enough or the time is up. An error
// means that nothing more can be played.
func (s *Stage) Play(ctx context.Context, scripts []scenario.Script, limit time.Duration, enough func(tallies []Tally, index int) bool) ([]Tally, error) {
	r := &round{Stage: s, scripts: scripts, enough: enough, tallies: make([]Tally, len(scripts)), started: make([]int, len(scripts))}
	for index := range r.tallies {
		r.tallies[index].voids = map[string]int{}
	}
	lanes, err := s.lanesFor(ctx, scripts)
	if err != nil {
		return r.tallies, err
	}
	playing, end := context.WithTimeout(ctx, limit)
	defer end()
	r.end = end
	if slices.ContainsFunc(scripts, func(script scenario.Script) bool { return script.Calls() < len(script) }) {
		err = r.inWaves(playing, lanes)
	} else {
		r.atPace(playing, lanes)
	}
	for _, l := range lanes {
		err = cmp.Or(err, l.halted())
	}
	return r.tallies, errors.Join(err, s.target.Fleet.Exited())
}

// next returns the script that has been started least, of those that need more tries.
func (r *round) next() (chosen int, needed bool) {
	for index := range r.scripts {
		if !r.enough(r.tallies, index) && (!needed || r.started[index] < r.started[chosen]) {
			chosen, needed = index, true
		}
	}
	return chosen, needed
}

func (r *round) start(ctx context.Context) (index int, needed bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	index, needed = r.next()
	r.started[index]++
	return index, needed && ctx.Err() == nil
}

// count judges tries that have ended. It leaves out those that the round's end may have cut short, unless they failed.
func (r *round) count(ctx context.Context, index int, tries ...*try) {
	var judged []Judged
	for _, t := range tries {
		if j := t.judge(); ctx.Err() == nil || j.Broke != "" || j.Void == "" {
			judged = append(judged, j)
		}
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(judged) > 0 {
		r.tallies[index].add(judged...)
	}
	if _, needed := r.next(); !needed || slices.ContainsFunc(tries, func(t *try) bool { return t.halted() != nil }) {
		r.end()
	}
}

func (r *round) atPace(ctx context.Context, lanes []*lane) {
	var playing sync.WaitGroup
	defer playing.Wait()
	// The lane that came free last is used first, so that quick scripts open few connections.
	free, freed := slices.Clone(lanes), make(chan *lane, len(lanes))
	for r.sleepUntil(ctx, r.clock.Now()+rand.N(2*pace)) {
		for len(free) == 0 || len(freed) > 0 {
			free = append(free, <-freed)
		}
		index, needed := r.start(ctx)
		if !needed {
			return
		}
		l := free[len(free)-1]
		free = free[:len(free)-1]
		playing.Go(func() {
			t := l.play(ctx, r.scripts[index], nil)
			r.count(ctx, index, t)
			t.tidy(ctx)
			freed <- l
		})
	}
}

// widestWave keeps the tries that start together from holding each other up for long.
const widestWave = 32

func (r *round) inWaves(ctx context.Context, lanes []*lane) error {
	for {
		index, needed := r.start(ctx)
		if !needed {
			return nil
		}
		tries, err := r.playWave(ctx, r.scripts[index], lanes[:min(len(lanes), widestWave)])
		if err != nil {
			return err
		}
		r.count(ctx, index, tries...)
		var tidying sync.WaitGroup
		for _, t := range tries {
			tidying.Go(func() { t.tidy(ctx) })
		}
		tidying.Wait()
	}
}
