package check_test

import (
	"math/rand/v2"
	"slices"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// simulatedFabric is a correct fabric with real deadlines.
type simulatedFabric struct {
	random    *rand.Rand
	promised  fabric.Guarantees
	tokens    bool
	lastToken uint64
	tasks     []*simulatedTask
	// offset is how far the clock that deadlines are quoted on is from ours.
	offset int
	// skews are the clock events of the history.
	skews []history.Record
	now   int
}

// read reads the clock at some instant of a span. While one is off, it may be any node's.
// What a call does cannot depend on a step that is yet to come.
func (f *simulatedFabric) read(from, to int) int {
	return f.clockAt(f.between(from, to))
}

func (f *simulatedFabric) clockAt(now int) int {
	for _, skew := range f.skews {
		if skew.Start <= ticks(min(now, f.now)) && ticks(now) <= skew.End && f.random.IntN(4) > 0 {
			return now + inTicks(skew.By)
		}
	}
	return now
}

type holding struct {
	agent history.AgentID
	token uint64
}

type simulatedTask struct {
	id               history.TaskID
	status           fabric.Status
	holder           holding
	deadline, length int
	quoted           int
	// changed is when it last became claimable, short of expiry.
	changed int
	past    []holding
	shown   []fabric.Status
	queueState
}

func newSimulatedFabric(random *rand.Rand, promised fabric.Guarantees) *simulatedFabric {
	return &simulatedFabric{random: random, promised: promised, tokens: random.IntN(2) == 0}
}

func (f *simulatedFabric) coin() bool { return f.random.IntN(2) == 0 }

func (f *simulatedFabric) between(from, to int) int { return from + f.random.IntN(to-from+1) }

func (f *simulatedFabric) newHolding(agent history.AgentID) holding {
	if !f.tokens {
		return holding{agent: agent}
	}
	f.lastToken++
	if f.promised.OpaqueTokens {
		return holding{agent, 1 + f.lastToken*7919%1009}
	}
	return holding{agent, f.lastToken}
}

// inherit adds a task from before the recording.
func (f *simulatedFabric) inherit(id history.TaskID, agent *simulatedAgent) {
	t := &simulatedTask{id: id, status: fabric.StatusOpen, shown: []fabric.Status{fabric.StatusMissing}}
	f.tasks = append(f.tasks, t)
	if f.coin() {
		t.move(fabric.StatusClaimed, 0)
		t.holder, t.deadline, t.length = f.newHolding(agent.id), f.random.IntN(20), 7
		agent.task, agent.token, t.quoted = id, t.holder.token, t.deadline
	}
}

func (t *simulatedTask) move(status fabric.Status, now int) {
	if t.status == fabric.StatusClaimed {
		t.past = append(t.past, t.holder)
	}
	t.shown = append(t.shown, t.status)
	t.status, t.changed = status, now
}

func (t *simulatedTask) finished() bool {
	return t.status.Finished()
}

func (f *simulatedFabric) interrupt(kind history.Event, from, until int) {
	f.now = from
	drops := f.promised.DisconnectDrops || kind == history.Restart && f.promised.OnRestart == fabric.RestartDrops
	for _, t := range f.tasks {
		t.revivable = f.promised.Duplicates == fabric.DuplicatesAfterFault && t.status == fabric.StatusCompleted
		switch {
		case t.status != fabric.StatusClaimed || f.coin():
		case drops:
			f.giveBack(t, from)
		case f.promised.OnRestart == fabric.RestartRefills:
			t.deadline = f.read(from, until) + t.length
			t.quoted = t.deadline + f.offset
		case f.promised.ExpirySlack > 0 && t.deadline >= from:
			t.deadline = max(t.deadline, until)
		}
	}
}

func (f *simulatedFabric) disconnect(agent history.AgentID) {
	for _, t := range f.tasks {
		if f.promised.DisconnectDrops && t.status == fabric.StatusClaimed && t.holder.agent == agent {
			f.giveBack(t, t.changed)
		}
	}
}

// instants is when a call was sent, took effect and was answered.
type instants struct {
	sent, now, end int
	answered       bool
}

// live reads the clock at some instant of a call, with error, before or after a sweep.
func (f *simulatedFabric) live(t *simulatedTask, at instants) bool {
	tolerance := inTicks(f.promised.Tolerance)
	clock := f.read(at.sent, at.end) + f.between(-tolerance, tolerance)
	end := t.deadline + f.between(0, min(inTicks(f.promised.ExpirySlack), 30))
	return t.status == fabric.StatusClaimed && (clock < end || clock == end && f.coin())
}

// serve returns the answer, which for a batch has a line for each task.
func (f *simulatedFabric) serve(r history.Record, at instants) []history.Record {
	f.now = at.now
	f.sweep(at.now, f.clockAt(at.now))
	if f.random.IntN(30) == 0 {
		f.offset = f.between(-500, 500)
	}
	if r.Op == fabric.OpClaimNext {
		return f.claimNext(r, at)
	}
	index := slices.IndexFunc(f.tasks, func(t *simulatedTask) bool { return t.id == r.Task })
	r.Outcome = fabric.OK
	switch {
	case r.Op == fabric.OpCreate && f.taken(r.Asked().Unique):
		r.Outcome = fabric.Refused
	case r.Op == fabric.OpCreate:
		t, asked := &simulatedTask{id: r.Task, status: fabric.StatusMissing}, r.Asked()
		if t.group, t.value, t.due, t.waits = asked.Group, asked.Unique, at.sent, asked.Delay > 0; t.waits {
			t.due = f.read(at.sent, at.end) + inTicks(asked.Delay)
		} else if stamp := f.clockAt(at.now); stamp > at.now {
			t.due, t.waits = stamp, true
		}
		if t.group != "" {
			t.rank = f.read(at.sent, at.now)
		}
		if t.move(fabric.StatusOpen, at.now); f.promised.Admission {
			t.status = fabric.StatusProposed
		}
		f.tasks = append(f.tasks, t)
	case r.Op == fabric.OpGet && index < 0:
		r.Status = fabric.StatusMissing
	case r.Op == fabric.OpGet:
		f.get(f.tasks[index], &r, at)
	case index < 0 || !f.change(f.tasks[index], &r, at):
		r.Outcome = fabric.Refused
	}
	return []history.Record{r}
}

func (f *simulatedFabric) claimNext(r history.Record, at instants) (lines []history.Record) {
	for _, t := range f.tasks {
		// It may pass over a task that has only just become free.
		if at.now-t.changed < 2 && f.coin() {
			continue
		}
		if line := r; f.change(t, &line, at) {
			line.Outcome, line.Task = fabric.OK, t.id
			if lines = append(lines, line); len(lines) >= r.Asked().Max {
				break
			}
		}
	}
	if r.Outcome = fabric.Empty; len(lines) == 0 {
		return append(lines, r)
	}
	return lines
}

func (f *simulatedFabric) change(t *simulatedTask, r *history.Record, at instants) bool {
	switch r.Op {
	case fabric.OpAdmit:
		if t.status != fabric.StatusProposed {
			return false
		}
		t.move(fabric.StatusOpen, at.now)
	case fabric.OpInvalidate:
		if t.finished() && (t.status != fabric.StatusDead || f.coin()) {
			return false
		}
		t.move(fabric.StatusInvalidated, at.now)
	case fabric.OpClaim, fabric.OpClaimNext:
		if t.finished() || t.status == fabric.StatusProposed || f.live(t, at) || f.isSpent(t) || f.withheld(t, at) {
			return f.duplicates(t, r, at)
		}
		if free := t.due; r.Asked().Wait > 0 {
			if t.status == fabric.StatusClaimed {
				free = t.deadline
			}
			at.sent = max(at.sent, min(free-inTicks(f.promised.Tolerance), at.end))
		}
		f.charge(t)
		t.move(fabric.StatusClaimed, at.now)
		t.holder, t.deadline, t.delivered = f.newHolding(r.Agent), -1, true
		r.Token, r.HasToken = t.holder.token, f.tokens
		f.setDeadline(t, r, at)
	default:
		return f.holderCall(t, r, at)
	}
	return true
}

func (f *simulatedFabric) setDeadline(t *simulatedTask, r *history.Record, at instants) {
	t.length = inTicks(r.Lease)
	if deadline := f.read(at.sent, at.end) + t.length; deadline > t.deadline || !f.promised.RenewalExtends {
		t.deadline, t.quoted = deadline, deadline+f.offset
	}
	r.Deadline, r.DeadlineStep = ticks(t.quoted), tick
}

func (f *simulatedFabric) holderCall(t *simulatedTask, r *history.Record, at instants) bool {
	caller := holding{r.Agent, r.Token}
	mine := t.status == fabric.StatusClaimed && (t.holder == caller || !r.HasToken && (t.holder.agent == r.Agent || f.promised.SharedHolders))
	switch {
	case mine && (f.live(t, at) || f.promised.LateAccepted && f.coin()):
	case !f.promised.StaleAccepted || !mine && !slices.Contains(t.past, caller):
		return false
	case t.finished() || f.coin():
		return true
	case r.Op == fabric.OpHeartbeat && (t.status == fabric.StatusOpen || f.coin()):
		t.move(fabric.StatusClaimed, at.now)
		t.holder, t.deadline = caller, -1
		t.charged = t.charged && f.promised.AttemptsCount == fabric.CountGrants
	}
	switch r.Op {
	case fabric.OpHeartbeat:
		f.setDeadline(t, r, at)
	case fabric.OpRelease:
		f.giveBack(t, at.now)
		// A claim that waits may not count its lease from before this.
		t.due = at.sent
	case fabric.OpFail:
		f.fail(t, at)
	default:
		t.move(fabric.StatusCompleted, at.now)
	}
	return true
}

func (f *simulatedFabric) get(t *simulatedTask, r *history.Record, at instants) {
	switch r.Status = t.status; {
	case f.promised.StaleReads && f.coin():
		r.Status = t.shown[f.random.IntN(len(t.shown))]
	case t.finished() && f.random.IntN(4) == 0:
		r.Status = fabric.StatusMissing
	case t.status == fabric.StatusDead && f.coin():
		r.Status = fabric.StatusOpen
	case t.status != fabric.StatusClaimed:
	case f.isSpent(t) && !f.live(t, at) && f.coin():
		r.Status = fabric.StatusDead
	case !f.live(t, at) && f.coin():
		r.Status = fabric.StatusOpen
	default:
		r.Holder, r.Deadline, r.DeadlineStep = t.holder.agent, ticks(t.quoted), tick
	}
}
