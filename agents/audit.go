package agents

import (
	"context"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// reclaim asks for a task whose lease was left to lapse.
func (a *agent) reclaim(ctx context.Context, due time.Duration) (held lease, granted bool) {
	if held, granted, tried := a.reclaimUnderPass(ctx, due); tried {
		return held, granted
	}
	if task, found := a.samples.draw(sampleOverdue, due, a.random.Uint64()); found {
		return a.claimFor(task, due, false)
	}
	return a.claimAny(fabric.ClaimOptions{}, due)
}

// audit makes the calls that ordinary work never would, such as claiming a
// finished task, and that show at once when the fabric has lost track of one.
func (a *agent) audit(due time.Duration) (held lease, granted bool) {
	kind := sampleKind(a.random.IntN(int(sampleUnadmitted)))
	task, found := a.samples.draw(kind, due, a.random.Uint64())
	canRead, canClaim := found && a.offers[fabric.OpGet], found && a.offers[fabric.OpClaim]
	switch {
	case a.spent.Task.ID != "" && (!canRead && !canClaim || a.random.IntN(4) == 0):
		spent := a.spent
		a.spent = lease{}
		a.present(a.holderOp(), &spent, due)
	case canRead && (!canClaim || a.random.IntN(2) == 0):
		a.ask(fabric.OpGet, task, due)
	case canClaim:
		return a.claimFor(task, due, false)
	}
	return lease{}, false
}

type sampleKind int

const (
	sampleOverdue sampleKind = iota
	sampleHeld
	sampleCreated
	sampleFinished
	// sampleUnadmitted and those after it are not audited.
	sampleUnadmitted
	sampleKinds
)

// sampleSizes keeps held tasks recent and finished ones spread over the run.
var sampleSizes = [sampleKinds]uint64{sampleOverdue: 256, sampleHeld: 8, sampleCreated: 256, sampleFinished: 1024, sampleUnadmitted: 4096}

// samples remembers a bounded number of the cohort's tasks for auditing.
type samples struct {
	mutex sync.Mutex
	kept  [sampleKinds][]sample
	noted [sampleKinds]uint64
}

type sample struct {
	task fabric.Task
	// readyAt is when the task is first worth asking about.
	readyAt time.Duration
}

func (s *samples) note(kind sampleKind, task fabric.Task, readyAt time.Duration) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.noted[kind]++
	size, noted := sampleSizes[kind], s.noted[kind]
	slot := noted % size
	if kind == sampleFinished {
		// A reservoir: every finished task is equally likely to stay.
		slot = (noted * 0x9e3779b97f4a7c15 >> 16) % noted
	}
	if uint64(len(s.kept[kind])) < size {
		s.kept[kind] = append(s.kept[kind], sample{task, readyAt})
	} else if slot < size {
		s.kept[kind][slot] = sample{task, readyAt}
	}
}

// draw returns a task that is ready. An overdue or unadmitted one is handed out once only.
func (s *samples) draw(kind sampleKind, now time.Duration, random uint64) (fabric.Task, bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	kept := s.kept[kind]
	for step := range kept {
		index := (int(random>>32) + step) % len(kept)
		if drawn := kept[index]; drawn.readyAt <= now {
			if kind == sampleOverdue || kind == sampleUnadmitted {
				kept[index] = kept[len(kept)-1]
				s.kept[kind] = kept[:len(kept)-1]
			}
			return drawn.task, true
		}
	}
	return fabric.Task{}, false
}
