package witness

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Log is the recent records of one task. They are most of a checker's memory, so
// the usual ones are kept in brief.
type Log struct {
	Task history.TaskID
	// Target is the target's name for the task. Once it is set, it must not change.
	Target string
	// LostUntil is the time until which calls that are not in the log may have
	// changed the task.
	LostUntil time.Duration
	// Whole says that the task did not exist before its first record.
	Whole bool
	// Recalled is how the task had finished, if only that was remembered of it.
	Recalled fabric.Status

	briefs []brief
	// step is the DeadlineStep of the briefs that have one.
	step time.Duration
	// unusual has, in order, the records that a brief cannot hold.
	unusual []history.Record
}

// brief is an entry in one cache line, with no pointer for the collector to follow.
type brief struct {
	start, end, lease, deadline time.Duration
	number, token               uint64
	agent                       history.AgentID
	request                     uint32
	op                          fabric.Op
	outcome                     fabric.Outcome
	hasToken                    bool
	marks                       uint8
}

const (
	hasStep = 1 << iota
	hasTarget
	isUnusual
)

const (
	// growth is the least that a log grows by. Most tasks are done in that many calls.
	growth = 4
	// keptRoom is the most that a log keeps for the next task, or all would come to be as large as the largest.
	keptRoom = 2 * growth
)

// Reset makes it the empty log of a task.
func (l *Log) Reset(task history.TaskID) {
	room := l.briefs[:0]
	if cap(room) > keptRoom {
		room = nil
	}
	*l = Log{Task: task, briefs: room}
}

// Glance reads the room for the next record. The result means nothing.
func (l *Log) Glance() time.Duration {
	if next := len(l.briefs); next < cap(l.briefs) {
		return l.briefs[:next+1][next].start
	}
	return 0
}

// Short reports whether the log has room to spare for a call that proves nothing.
func (l *Log) Short() bool { return len(l.briefs) < keptOthers }

func (l *Log) add(r *history.Record, number uint64) {
	var marks uint8
	if r.Event != history.NoEvent || r.Status != 0 || r.Holder != 0 || r.By != 0 || r.Replica != "" || r.Answer != "" || r.Options != nil || r.Names != nil ||
		r.Task != l.Task || r.TargetTask != "" && r.TargetTask != l.Target || r.DeadlineStep != 0 && l.step != 0 && r.DeadlineStep != l.step {
		marks, l.unusual = isUnusual, append(l.unusual, *r)
	} else {
		if r.DeadlineStep != 0 {
			marks, l.step = hasStep, r.DeadlineStep
		}
		if r.TargetTask != "" {
			marks |= hasTarget
		}
	}
	if len(l.briefs) == cap(l.briefs) {
		l.briefs = append(make([]brief, 0, len(l.briefs)+max(growth, len(l.briefs)/2)), l.briefs...)
	}
	l.briefs = l.briefs[:len(l.briefs)+1]
	b := &l.briefs[len(l.briefs)-1]
	b.start, b.end, b.lease, b.deadline, b.number, b.token = r.Start, r.End, r.Lease, r.Deadline, number, r.Token
	b.agent, b.request, b.op, b.outcome, b.hasToken, b.marks = r.Agent, r.Request, r.Op, r.Outcome, r.HasToken, marks
}

// Entries returns a copy of the records, oldest first.
func (l *Log) Entries() []Entry {
	entries, unusual := make([]Entry, len(l.briefs)), l.unusual
	for i, b := range l.briefs {
		r := &entries[i].Record
		if entries[i].Number = b.number; b.marks&isUnusual != 0 {
			*r, unusual = unusual[0], unusual[1:]
			continue
		}
		*r = history.Record{
			Start: b.start, End: b.end, Lease: b.lease, Deadline: b.deadline, Token: b.token, Agent: b.agent,
			Request: b.request, Op: b.op, Outcome: b.outcome, HasToken: b.hasToken, Task: l.Task,
		}
		if b.marks&hasStep != 0 {
			r.DeadlineStep = l.step
		}
		if b.marks&hasTarget != 0 {
			r.TargetTask = l.Target
		}
	}
	return entries
}

// Replace makes these the log's records.
func (l *Log) Replace(entries []Entry) {
	l.briefs, l.step, l.unusual = slices.Grow(l.briefs[:0], len(entries)), 0, nil
	for i := range entries {
		l.add(&entries[i].Record, entries[i].Number)
	}
}
