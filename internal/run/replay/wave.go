package replay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// wave is the faults of tries that run together, by step. A fault strikes the whole
// target, so it waits until each of the tries has come to it.
type wave map[int]*gate

type gate struct {
	arrivals sync.WaitGroup
	// begun closes once the fault is in force, and ended once it has healed.
	begun, ended chan struct{}
	from         time.Duration
	events       []history.Record
}

// meet is a try's part in a fault.
func (g *gate) meet(p *progress) {
	g.arrivals.Done()
	<-g.begun
	p.due, p.sent = g.from, g.from
	close(p.planned)
	<-g.ended
	p.accepted, p.records = true, slices.Clone(g.events)
}

// bearsOn reports whether a step is sent while a fault is in force, or else after one.
func (w wave) bearsOn(script scenario.Script, index int) (under, after bool) {
	first, last := script.RaceOf(index)
	for at := range w {
		under, after = under || first <= at && at <= last, after || at < first
	}
	return under, after && !under
}

// playWave makes a try on each lane.
func (s *Stage) playWave(ctx context.Context, script scenario.Script, lanes []*lane) ([]*try, error) {
	s.waves++
	w := wave{}
	tries, errs := make([]*try, len(lanes)), make([]error, len(script))
	var playing sync.WaitGroup
	for index, step := range script {
		if step.Fault != "" {
			g := &gate{begun: make(chan struct{}), ended: make(chan struct{})}
			g.arrivals.Add(len(lanes))
			w[index] = g
			playing.Go(func() { errs[index] = s.strike(ctx, step.Fault, s.waves*len(script)+index, g, lanes) })
		}
	}
	for index, l := range lanes {
		playing.Go(func() { tries[index] = l.play(ctx, script, w) })
	}
	playing.Wait()
	var fatal error
	for _, err := range errs {
		if err != nil && !errors.Is(err, faults.ErrNoHold) && ctx.Err() == nil {
			fatal = errors.Join(fatal, err)
		}
		for _, t := range tries {
			if err != nil {
				t.spoil("%s", s.target.Scenario.Redactor()(err.Error()))
			}
		}
	}
	return tries, fatal
}

// strike injects a fault once every try has come to it, and heals it whatever happens.
func (s *Stage) strike(ctx context.Context, kind faults.Kind, number int, g *gate, lanes []*lane) (err error) {
	live := s.target.Scenario
	schedule := live.FaultSchedule(s.Terms().Profile.Lease)
	written := live.Faults[slices.IndexFunc(live.Faults, func(f scenario.Fault) bool { return f.Kind == kind })]
	written.Overlap = false
	schedule.Faults, schedule.Seed = []scenario.Fault{written}, uint64(number)
	// A script's scenario leaves time for any fault.
	fault, _ := schedule.Next(0, nil)
	fault.Index = number

	defer close(g.ended)
	g.arrivals.Wait()
	if fault.OnLeader {
		fault.Process, err = s.target.Fleet.FindLeader(ctx, live.LeaderCommand(written), []string{"LEASESOAK_RUN=" + s.queues[0].id}, nil)
	}
	if err = cmp.Or(ctx.Err(), err); err != nil {
		close(g.begun)
		return err
	}
	began := s.clock.Now()
	heal, err := s.inject(context.WithoutCancel(ctx), schedule.Faults, fault, lanes)
	g.from = s.clock.Now()
	if close(g.begun); err == nil {
		s.sleepUntil(ctx, g.from+fault.For)
	}
	err = errors.Join(err, heal())
	g.events = eventsOf(fault, began, s.clock.Now())
	return err
}

// inject returns what heals the fault, even beside an error.
func (s *Stage) inject(ctx context.Context, written []scenario.Fault, fault faults.Planned, lanes []*lane) (heal func() error, err error) {
	switch {
	case fault.OnNetwork():
		s.proxy.Set(&fault)
		return func() error { s.proxy.Set(nil); return nil }, nil
	case fault.OnDatabase():
		var databases []*faults.Database
		for _, q := range s.queues {
			// An idle queue has no connections to end.
			if !slices.ContainsFunc(lanes, func(l *lane) bool { return l.queue == q }) {
				continue
			}
			databases = append(databases, q.own.Database(q.id, q.terms.Profile))
			err = errors.Join(err, databases[len(databases)-1].Inject(ctx, fault))
		}
		return func() (err error) {
			for _, database := range databases {
				err = errors.Join(err, database.Heal(ctx, fault))
			}
			return err
		}, err
	}
	return func() error { return faults.Heal(ctx, written, s.target.Fleet, fault, nil) }, faults.Inject(ctx, written, s.target.Fleet, fault, nil)
}

// eventsOf returns what a run records of a fault.
func eventsOf(fault faults.Planned, began, ended time.Duration) []history.Record {
	event := history.Record{Event: judge.EventOf(fault.Kind, fault.Restarts), Start: began.Truncate(time.Microsecond), End: ended.Truncate(time.Microsecond) + time.Microsecond}
	if event.Event == history.NoEvent {
		return nil
	}
	if event.Event == history.Clock {
		event.By = fault.By
	}
	return []history.Record{event}
}
