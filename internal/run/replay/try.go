package replay

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/load/clock"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// try is one playing of a script.
type try struct {
	*lane
	script scenario.Script
	// wave is nil for a script without faults.
	wave  wave
	cast  map[string]*actor
	steps []progress
	// earlier are the records of other tries that may bear on this one.
	earlier []history.Record

	mutex    sync.Mutex
	tasks    map[string]fabric.Task
	held     []heldLease
	finished map[fabric.Key]bool
	// void says why the try tests nothing.
	void string
}

// progress is how far one step has come. Only its own goroutine writes it.
type progress struct {
	// planned closes once due is set, and done once the rest is.
	planned, done chan struct{}
	// sent is when the call was first sent, and tried when last.
	due, sent, tried time.Duration
	accepted         bool
	records          []history.Record
}

type heldLease struct {
	fabric.Lease
	by *actor
	as agents.Identity
}

// play makes the steps, each as soon as it may.
func (l *lane) play(ctx context.Context, script scenario.Script, w wave) *try {
	l.tries++
	t := &try{
		lane: l, script: script, wave: w, cast: map[string]*actor{}, steps: make([]progress, len(script)),
		earlier: l.recall(), tasks: map[string]fabric.Task{}, finished: map[fabric.Key]bool{},
	}
	for index, name := range script.Agents() {
		t.cast[name] = l.actor(index)
		if err := t.cast[name].Connect(); err != nil {
			t.spoil("%s could not connect: %s", name, l.own.Scenario.Redactor()(err.Error()))
		}
	}
	var stepping sync.WaitGroup
	for index := range script {
		t.steps[index] = progress{planned: make(chan struct{}), done: make(chan struct{})}
	}
	for index := range script {
		stepping.Go(func() { t.step(ctx, index) })
	}
	stepping.Wait()
	t.checkRaces()
	return t
}

// checkRaces wants one call of each race to be accepted, since refusals alone prove little.
func (t *try) checkRaces() {
	for index := range t.script {
		first, last := t.script.RaceOf(index)
		if index == first && first < last && !slices.ContainsFunc(t.steps[first:last+1], func(p progress) bool { return p.accepted }) {
			t.spoil("no call of the race at step %d was accepted", first+1)
		}
	}
}

func (t *try) spoil(format string, values ...any) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.void = cmp.Or(t.void, fmt.Sprintf(format, values...))
}

func (t *try) spoilt() bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.void != ""
}

func (t *try) step(ctx context.Context, index int) {
	step, p := t.script[index], &t.steps[index]
	defer close(p.done)
	due, timed := t.awaitTurn(index)
	if p.due = max(due, t.clock.Now()); step.Fault == "" {
		close(p.planned)
	}
	if !t.spoilt() && !t.await(ctx, p.due, t.script.Races(index)) {
		t.spoil("it was cut short")
	}
	p.sent = t.clock.Now()
	if step.Fault != "" {
		t.wave[index].meet(p)
		return
	}
	if !t.spoilt() {
		t.call(ctx, index)
	}
	if timed && p.tried-due > t.leeway(step) {
		t.spoil("step %d was sent late, as the machine or the target was busy", index+1)
	}
}

// awaitTurn waits for the steps that this one must follow, and returns when it is due.
func (t *try) awaitTurn(index int) (due time.Duration, timed bool) {
	step := t.script[index]
	first, _ := t.script.RaceOf(index)
	timed = step.Race || step.After != scenario.Span{}
	for before, other := range t.script[:index] {
		needed := step.Agent != "" && other.Agent == step.Agent || other.Call == fabric.OpCreate.String() && other.Task == step.Task
		if before < first || needed {
			<-t.steps[before].done
			timed = timed && (before < first || step.After != scenario.Span{})
		}
	}
	if index == 0 {
		return 0, false
	}
	since := cmp.Or(step.Since, index) - 1
	// How long a fault takes to heal is not the script's to say.
	timed = timed && (step.Race || t.script[since].Fault == "")
	if <-t.steps[since].planned; since < first {
		due = t.steps[since].sent
	} else {
		// A rival counts from the plan, since to wait for the sending would make it late.
		due = t.steps[since].due
	}
	return due + step.After.Of(t.terms.Profile.Lease) + rand.N(time.Duration(step.Spread)+1), timed
}

// timerSlop is how late a timer may fire.
const timerSlop = 2 * time.Millisecond

// leeway is how late a step may be sent and still be the step that was written.
func (t *try) leeway(step scenario.Step) time.Duration {
	lease := t.terms.Profile.Lease
	switch after := step.After.Of(lease); {
	case t.wave != nil:
		// The tries of a wave start together, and so hold each other up.
		return max(after, lease) / 10
	case step.Spread > 0:
		return max(time.Duration(step.Spread), timerSlop)
	case step.Race:
		return max(after/10, timerSlop)
	default:
		return max(after, lease) / 10
	}
}

func (s *Stage) sleepUntil(ctx context.Context, at time.Duration) bool {
	if wait := at - s.clock.Now(); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (s *Stage) await(ctx context.Context, at time.Duration, exactly bool) bool {
	if !exactly || s.config.Sleeps {
		return s.sleepUntil(ctx, at)
	}
	if !s.sleepUntil(ctx, at-timerSlop) {
		return false
	}
	(&clock.Since{Clock: s.clock}).Await(at)
	return true
}

// call makes a step's call, and spoils the try unless the answer lets it go on as written.
func (t *try) call(ctx context.Context, index int) {
	step, p, a := t.script[index], &t.steps[index], t.cast[t.script[index].Agent]
	defer func() { p.records = a.recorder.Take().Records }()
	op, isCall := step.Op()
	if !isCall {
		a.HangUp()
		return
	}
	if op == fabric.OpAdmit && !t.needsAdmit() {
		return
	}
	call, possible := t.callOf(step, t.opFor(op), a)
	if !possible {
		if !step.Optional {
			t.spoil("step %d could not be made, as %s had not got the task", index+1, step.Agent)
		}
		return
	}
	underFault, afterFault := t.wave.bearsOn(t.script, index)
	p.tried = p.sent
	answered := a.Send(call)
	// A target that has just come back may need a moment, and a client a new connection.
	for until := p.sent + time.Duration(t.own.Scenario.MaxOutage); afterFault && fabric.OutcomeOf(answered.Err) == fabric.Failed; answered = a.Send(call) {
		if t.clock.Now() > until || !t.sleepUntil(ctx, t.clock.Now()+t.terms.Profile.Lease/20) {
			break
		}
		p.tried = t.clock.Now()
	}
	t.note(step, answered, a)
	outcome := fabric.OutcomeOf(answered.Err)
	switch p.accepted = outcome == fabric.OK; {
	case p.accepted && op == fabric.OpCreate && t.needsAdmit() && t.leavesOutAdmits():
		a.Send(agents.Call{Op: fabric.OpAdmit, Task: answered.Task})
	case p.accepted, underFault && (index < len(t.script)-1 || step.Optional):
	case outcome == fabric.Failed || outcome == fabric.Unknown:
		t.spoil("step %d got no clear answer: %s", index+1, t.own.Scenario.Redactor()(answered.Err.Error()))
	case !step.Optional && !t.script.Races(index) && index < len(t.script)-1:
		t.spoil("step %d was answered %q, and the steps after it need it to be accepted", index+1, outcome)
	}
}

// leavesOutAdmits reports whether a script was written for a target without admission.
func (t *try) leavesOutAdmits() bool {
	has := func(ops ...fabric.Op) bool {
		return slices.ContainsFunc(t.script, func(step scenario.Step) bool {
			op, isCall := step.Op()
			return isCall && slices.Contains(ops, op)
		})
	}
	return has(fabric.OpClaim, fabric.OpClaimNext) && !has(fabric.OpAdmit)
}

// callOf is impossible if the step's task was not created, or its agent not granted it.
func (t *try) callOf(step scenario.Step, op fabric.Op, a *actor) (call agents.Call, possible bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	lease := t.terms.Profile.Lease
	call.Op = op
	switch task, created := t.tasks[step.Task]; {
	case op == fabric.OpCreate:
		call.Create = fabric.CreateOptions{Delay: step.Delay.Of(lease), Group: t.fresh("g", step.Group), Unique: t.fresh("u", step.Unique), Priority: step.Priority}
		return call, true
	case op == fabric.OpClaimNext:
		call.Claim = fabric.ClaimOptions{Max: step.Max, Wait: step.Wait.Of(lease)}
		return call, true
	case op.Role() != fabric.RoleHolder:
		call.Task = task
		return call, created
	default:
		for _, held := range slices.Backward(t.held) {
			if held.by == a && held.as == a.Identity() && (step.Task == "" || held.Task.Key == task.Key) {
				call.Task, call.Token = held.Task, held.Token
				return call, true
			}
		}
		return call, false
	}
}

// fresh returns the group or unique value that stands for a script's name in this try alone.
func (t *try) fresh(kind, name string) string {
	if name == "" {
		return ""
	}
	first := slices.IndexFunc(t.script, func(step scenario.Step) bool { return step.Group == name || step.Unique == name })
	return fmt.Sprintf("%s-%s%d-%d-%d", t.id, kind, t.number, t.tries, first)
}

// note keeps what later steps, and tidying, need of an answer.
func (t *try) note(step scenario.Step, call agents.Call, a *actor) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, granted := range grantsOf(call) {
		t.held = append(t.held, heldLease{granted, a, a.Identity()})
		delete(t.finished, granted.Task.Key)
	}
	switch {
	case call.Err != nil:
	case call.Op == fabric.OpCreate:
		t.tasks[step.Task] = call.Task
	case call.Op.Leaves().Finished():
		t.finished[call.Task.Key] = true
	}
}
