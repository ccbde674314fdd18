package history

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

var errDamagedBatch = errors.New("the batch of records is damaged")

// DecodeRecords appends to into the records of one batch made by
// [AppendRecords]. They share no memory with data. On an error it appends none.
func DecodeRecords(data []byte, into []Record) ([]Record, error) {
	if len(data) == 0 {
		return into, errDamagedBatch
	}
	if data[0] == 0 || data[0] > batchVersion {
		return into, fmt.Errorf("the batch of records has format %d, and this leasesoak reads up to %d", data[0], batchVersion)
	}
	d := decoder{data: data[1:]}
	count := int(d.upTo(uint64(len(data) / minRecordBytes)))
	records := slices.Grow(into, count)[:len(into)+count]
	for i := len(into); i < len(records) && !d.damaged; i++ {
		d.record(&records[i])
	}
	if d.damaged || len(d.data) > 0 {
		return into, errDamagedBatch
	}
	return records, nil
}

// decoder mirrors encoder. A read that fails sets damaged and gives zero.
type decoder struct {
	predictor
	data    []byte
	damaged bool
}

func (d *decoder) record(r *Record) {
	kind := d.unsigned()
	op, outcome := kind>>outcomeBits, kind&(1<<outcomeBits-1)
	if op >= fabric.OpCount || outcome >= fabric.OutcomeCount {
		d.damaged = true
		return
	}
	f := flags(d.upTo(uint64(flagsEnd - 1)))
	*r = Record{Op: fabric.Op(op), Outcome: fabric.Outcome(outcome), HasToken: f&hasToken != 0}
	d.times(r, f)
	r.Agent = d.agentID()
	last := d.agent(r.Agent)
	if f&newTask != 0 {
		last.task = d.taskID()
	}
	if f&newToken != 0 {
		d.token += uint64(d.signed())
		last.token = d.token
	}
	if f&newRequest != 0 {
		last.request += uint32(d.signed())
		r.Request = last.request
	} else if f&nextRequest != 0 {
		last.request++
		r.Request = last.request
	}
	if f&uuidTarget != 0 {
		r.TargetTask = unpackUUID(d.take(uuidBytes))
	}
	if f >= hasStatus {
		d.rareFields(r, f, last)
	}
	r.Task, r.Token, r.Replica = last.task, bit(last.token, r.HasToken), last.replica
	r.Answer, r.Options = d.answers[r.Op][r.Outcome], d.asked[r.Op]
}

func (d *decoder) times(r *Record, f flags) {
	since, length := time.Duration(d.signed()), time.Duration(d.unsigned())
	if f&nanoseconds == 0 {
		since, length = since*time.Microsecond, length*time.Microsecond
	}
	d.start += since
	if f&newLease != 0 {
		d.leases[r.Op] = time.Duration(d.unsigned())
	}
	r.Start, r.End, r.Lease = d.start, d.start+length, d.leases[r.Op]
	if f&newStep != 0 {
		d.step = time.Duration(d.unsigned())
	}
	if f&hasDeadline != 0 {
		moved := time.Duration(d.signed())
		if f&offStepDeadline == 0 {
			moved *= d.step
		}
		d.deadline += moved
		r.Deadline, r.DeadlineStep = d.deadline, d.step
		d.damaged = d.damaged || d.step <= 0
	}
}

func (d *decoder) agentID() AgentID {
	marked := d.upTo(MaxCohortAgents<<2 - 1)
	number := marked >> 2
	if marked&2 != 0 {
		number += d.upTo(maxSessions-1) * MaxCohortAgents
	}
	if marked&1 != 0 {
		d.agentSource = d.source()
	}
	return AgentID(d.agentSource<<sourceShift | number)
}

func (d *decoder) taskID() TaskID {
	marked := d.signed()
	if marked&1 != 0 {
		d.taskSource = d.source()
	}
	last := d.taskNumber()
	*last = (*last + uint64(marked>>1)) & numberMask
	return TaskID(d.taskSource<<sourceShift | *last)
}

func (d *decoder) source() uint64 {
	swapped := d.upTo((MaxCohorts+1)*MaxIncarnations - 1)
	return swapped%(MaxCohorts+1)*MaxIncarnations + swapped/(MaxCohorts+1)
}

func (d *decoder) rareFields(r *Record, f flags, last *agentMemory) {
	if f&hasStatus != 0 {
		r.Status = fabric.Status(d.upTo(fabric.StatusCount - 1))
	}
	if f&textTarget != 0 {
		r.TargetTask = d.text()
	}
	if f&hasHolder != 0 {
		r.Holder = d.agentID()
	}
	if f&isEvent != 0 {
		if r.Event = Event(d.upTo(uint64(len(eventNames) - 1))); r.Event == Clock {
			r.By = time.Duration(d.signed())
		}
	}
	if f&newReplica != 0 {
		last.replica = d.text()
	}
	if f&hasNames != 0 {
		r.Names = &Names{Agent: d.text(), Task: d.text(), Holder: d.text(), Token: d.text()}
	}
	if f&newAnswer != 0 {
		d.answers[r.Op][r.Outcome] = d.text()
	}
	if f&newOptions != 0 {
		d.asked[r.Op] = d.options()
	}
}

func (d *decoder) unsigned() uint64 {
	n, size := binary.Uvarint(d.data)
	if size <= 0 {
		d.damaged = true
		return 0
	}
	d.data = d.data[size:]
	return n
}

func (d *decoder) signed() int64 {
	zigzag := d.unsigned()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

func (d *decoder) upTo(limit uint64) uint64 {
	n := d.unsigned()
	if n > limit {
		d.damaged = true
		return 0
	}
	return n
}

func (d *decoder) take(size uint64) []byte {
	if size > uint64(len(d.data)) {
		d.damaged = true
		return nil
	}
	taken := d.data[:size]
	d.data = d.data[size:]
	return taken
}

func (d *decoder) text() string { return string(d.take(d.unsigned())) }
