package history

import (
	"encoding/binary"
	"time"
)

// AppendRecords appends the records to buf as one batch, which [DecodeRecords]
// reads. It keeps their order and every field that counts.
func AppendRecords(buf []byte, records []Record) []byte {
	e := encoder{buf: append(buf, batchVersion)}
	e.unsigned(uint64(len(records)))
	for i := range records {
		e.record(&records[i])
	}
	return e.buf
}

type encoder struct {
	predictor
	buf []byte
}

func (e *encoder) record(r *Record) {
	last := e.agent(r.Agent)
	uuid, isUUID := packUUID(r.TargetTask)
	f := e.flagsOf(r, last) | bit(uuidTarget, isUUID) | bit(textTarget, !isUUID && r.TargetTask != "")
	e.unsigned(uint64(r.Op)<<outcomeBits | uint64(r.Outcome))
	e.unsigned(uint64(f))
	e.times(r, f)
	e.agentID(r.Agent)
	if f&newTask != 0 {
		e.taskID(r.Task)
		last.task = r.Task
	}
	if f&newToken != 0 {
		e.signed(int64(r.Token - e.token))
		e.token, last.token = r.Token, r.Token
	}
	if f&newRequest != 0 {
		e.signed(int64(int32(r.Request - last.request)))
	}
	if r.Request != 0 {
		last.request = r.Request
	}
	if f&uuidTarget != 0 {
		e.buf = append(e.buf, uuid[:]...)
	}
	if f >= hasStatus {
		e.rareFields(r, f, last)
	}
}

func (e *encoder) flagsOf(r *Record, last *agentMemory) flags {
	next := r.Request != 0 && r.Request == last.request+1
	f := bit(newTask, r.Task != last.task) |
		bit(hasToken, r.HasToken) |
		bit(newToken, r.HasToken && r.Token != last.token) |
		bit(nextRequest, next) |
		bit(newRequest, r.Request != 0 && !next) |
		bit(hasStatus, r.Status != 0) |
		bit(newLease, r.Lease != e.leases[r.Op]) |
		bit(nanoseconds, (r.Start-e.start)%time.Microsecond != 0 || (r.End-r.Start)%time.Microsecond != 0) |
		bit(hasHolder, r.Holder != 0) |
		bit(isEvent, r.Event != NoEvent) |
		bit(newReplica, r.Replica != last.replica) |
		bit(hasNames, r.Names != nil) |
		bit(newAnswer, r.Answer != e.answers[r.Op][r.Outcome]) |
		bit(newOptions, !sameOptions(r.Options, e.asked[r.Op]))
	if r.DeadlineStep > 0 {
		f |= hasDeadline | bit(newStep, r.DeadlineStep != e.step) |
			bit(offStepDeadline, (r.Deadline-e.deadline)%r.DeadlineStep != 0)
	}
	return f
}

func (e *encoder) times(r *Record, f flags) {
	since, length := r.Start-e.start, r.End-r.Start
	if f&nanoseconds == 0 {
		since, length = since/time.Microsecond, length/time.Microsecond
	}
	e.signed(int64(since))
	e.unsigned(uint64(length))
	e.start = r.Start
	if f&newLease != 0 {
		e.unsigned(uint64(r.Lease))
		e.leases[r.Op] = r.Lease
	}
	if f&newStep != 0 {
		e.unsigned(uint64(r.DeadlineStep))
		e.step = r.DeadlineStep
	}
	if f&hasDeadline != 0 {
		moved := r.Deadline - e.deadline
		if f&offStepDeadline == 0 {
			moved /= e.step
		}
		e.signed(int64(moved))
		e.deadline = r.Deadline
	}
}

// agentID writes the agent's index with two flags in the low bits: whether a session
// number follows, and whether a source does.
func (e *encoder) agentID(id AgentID) {
	source, number := uint64(id)>>sourceShift, uint64(id)&numberMask
	session := number / MaxCohortAgents
	e.unsigned(number%MaxCohortAgents<<2 | bit[uint64](2, session != 0) | bit[uint64](1, source != e.agentSource))
	if session != 0 {
		e.unsigned(session)
	}
	if source != e.agentSource {
		e.source(source)
		e.agentSource = source
	}
}

// taskID writes the difference from the last task number of the same source, with a flag
// in the low bit for whether a source follows.
func (e *encoder) taskID(id TaskID) {
	source, number := uint64(id)>>sourceShift, uint64(id)&numberMask
	changed := source != e.taskSource
	e.taskSource = source
	last := e.taskNumber()
	e.signed(int64((number-*last)<<1 | bit[uint64](1, changed)))
	*last = number
	if changed {
		e.source(source)
	}
}

// source puts the cohort in the low bits, since the incarnation is mostly zero.
func (e *encoder) source(source uint64) {
	e.unsigned(source%MaxIncarnations*(MaxCohorts+1) + source/MaxIncarnations)
}

func (e *encoder) rareFields(r *Record, f flags, last *agentMemory) {
	if f&hasStatus != 0 {
		e.unsigned(uint64(r.Status))
	}
	if f&textTarget != 0 {
		e.text(r.TargetTask)
	}
	if f&hasHolder != 0 {
		e.agentID(r.Holder)
	}
	if f&isEvent != 0 {
		if e.unsigned(uint64(r.Event)); r.Event == Clock {
			e.signed(int64(r.By))
		}
	}
	if f&newReplica != 0 {
		e.text(r.Replica)
		last.replica = r.Replica
	}
	if f&hasNames != 0 {
		e.text(r.Names.Agent)
		e.text(r.Names.Task)
		e.text(r.Names.Holder)
		e.text(r.Names.Token)
	}
	if f&newAnswer != 0 {
		e.text(r.Answer)
		e.answers[r.Op][r.Outcome] = r.Answer
	}
	if f&newOptions != 0 {
		e.options(r.Asked())
		e.asked[r.Op] = r.Options
	}
}

func (e *encoder) unsigned(n uint64) { e.buf = binary.AppendUvarint(e.buf, n) }

func (e *encoder) signed(n int64) { e.buf = binary.AppendVarint(e.buf, n) }

func (e *encoder) text(s string) {
	e.unsigned(uint64(len(s)))
	e.buf = append(e.buf, s...)
}
