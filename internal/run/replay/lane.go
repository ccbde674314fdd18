package replay

import (
	"context"
	"errors"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/load/clock"
	"github.com/leasesoak/leasesoak/internal/load/record"
)

// lane is the clients that make one try after another.
type lane struct {
	*queue
	number, tries int
	actors        []*actor
}

// actor plays one of a script's agents. It has a recorder to itself, so that each call's records are known.
type actor struct {
	agents.Puppet
	recorder *record.Recorder
}

// lane returns the queue's lane of that index, adding lanes up to it.
func (q *queue) lane(index int) *lane {
	for len(q.lanes) <= index {
		q.Stage.lanes++
		q.lanes = append(q.lanes, &lane{queue: q, number: q.Stage.lanes})
	}
	return q.lanes[index]
}

// actor returns the lane's actor of that index, adding actors up to it.
func (l *lane) actor(index int) *actor {
	for len(l.actors) <= index {
		s, position := l.own.Scenario, len(l.actors)
		source, timeout := history.Source{Cohort: l.number, Incarnation: position}, time.Duration(s.Timeout)
		recorder := record.New(record.Config{Source: source, Header: l.terms.Header, Clock: l.clock, Timeout: timeout, Redact: s.Redactor()})
		recorder.Permit(record.Forever)
		l.actors = append(l.actors, &actor{recorder: recorder, Puppet: agents.NewPuppet(agents.Config{
			Load: agents.Load{Timeout: timeout, Payload: int(s.Payload)}, Profile: l.terms.Profile, Offers: l.terms.Header.Has,
			Position: position, Cohorts: 1, Keys: fabric.Key{Run: l.id, Number: uint64(source.Task(0))}, TakeOver: l.config.TakeOver,
			Clock: &clock.Since{Clock: l.clock}, Recorder: recorder,
			Open: func(ctx context.Context, who agents.Identity, number int) (fabric.Client, error) {
				return l.own.Open(ctx, l.id, l.terms.Profile, fabric.Agent{Name: source.Agent(who.Index, who.Session).String(), Number: number})
			},
		})})
	}
	return l.actors[index]
}

func (l *lane) hangUp() {
	for _, a := range l.actors {
		a.HangUp()
	}
}

func (l *lane) halted() (err error) {
	for _, a := range l.actors {
		err = errors.Join(err, a.Halted())
	}
	return err
}

// aside makes a call that is no part of a try.
func (l *lane) aside(a *actor, call agents.Call) agents.Call {
	call = a.Send(call)
	l.remember(a.recorder.Take().Records)
	return call
}

// grantsOf returns the leases that a call was given.
func grantsOf(call agents.Call) (held []fabric.Lease) {
	if call.Err != nil || call.Op.Role() != fabric.RoleGrant {
		return nil
	}
	held = append(held, fabric.Lease{Task: call.Task, Token: call.Answer.Token})
	for _, more := range call.Rest {
		held = append(held, fabric.Lease{Task: more.Task, Token: more.Token})
	}
	return held
}

func (l *lane) complete(a *actor, held fabric.Lease) bool {
	return l.aside(a, agents.Call{Op: fabric.OpComplete, Task: held.Task, Token: held.Token}).Err == nil
}

// take makes a claim, completes what it is granted, and returns those tasks.
func (l *lane) take(claim agents.Call) (finished []fabric.Task) {
	for _, held := range grantsOf(l.aside(l.actor(0), claim)) {
		if l.complete(l.actor(0), held) {
			finished = append(finished, held.Task)
		}
	}
	return finished
}

// longestDrain bounds the draining of a target that grants finished tasks again and again.
const longestDrain = 10_000

// drain finishes every task that the queue offers.
func (l *lane) drain() error {
	for range longestDrain {
		if len(l.take(agents.Call{Op: fabric.OpClaimNext})) == 0 {
			break
		}
	}
	return l.halted()
}

func (l *lane) needsAdmit() bool {
	return l.terms.Header.Guarantees.Admission && l.offers(fabric.OpAdmit)
}

// isApartFrom reports whether a task that is free in this lane's queue is not offered in the other's.
func (l *lane) isApartFrom(other *lane) bool {
	created := l.aside(l.actor(0), agents.Call{Op: fabric.OpCreate})
	if l.needsAdmit() {
		l.aside(l.actor(0), agents.Call{Op: fabric.OpAdmit, Task: created.Task})
	}
	// This queue's task would be a stranger's to the other, and be given back.
	unseen := errors.Is(other.aside(other.actor(0), agents.Call{Op: fabric.OpClaimNext}).Err, fabric.ErrEmpty)
	atOnce := len(l.take(agents.Call{Op: fabric.OpClaimNext})) > 0
	if !atOnce && created.Err == nil {
		l.clear(context.Background(), []fabric.Task{created.Task}, true, l.patience())
	}
	return unseen && atOnce
}
