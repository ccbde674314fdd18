// A packed log is a checkpoint's form of one that has only briefs. It is the step, and then
// for each brief its op, outcome, marks and whether it has a token, a byte each, and its
// other fields as differences from the brief before. All numbers are varints.

package witness

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// packedNumbers are a brief's numbers in their stored order.
type packedNumbers [8]int64

// Pack returns the log's records in few bytes, or nil if some are unusual.
func (l *Log) Pack() []byte {
	if len(l.unusual) > 0 {
		return nil
	}
	packed := binary.AppendVarint(make([]byte, 0, 16+36*len(l.briefs)), int64(l.step))
	var last packedNumbers
	for i := range l.briefs {
		b := &l.briefs[i]
		if packed = append(packed, byte(b.op), byte(b.outcome), b.marks, 0); b.hasToken {
			packed[len(packed)-1] = 1
		}
		numbers := packedNumbers{int64(b.start), int64(b.end - b.start), int64(b.lease), int64(b.deadline), int64(b.number), int64(b.token), int64(b.agent), int64(b.request)}
		for i, number := range &numbers {
			packed = binary.AppendVarint(packed, number-last[i])
		}
		last = numbers
	}
	return packed
}

var errBadLog = errors.New("a task's records are damaged")

// Unpack makes those that [Log.Pack] returned the log's records.
func (l *Log) Unpack(packed []byte) (err error) {
	number := func() int64 {
		n, size := binary.Varint(packed)
		if packed = packed[max(size, 0):]; size <= 0 {
			err = errBadLog
		}
		return n
	}
	l.step = time.Duration(number())
	briefs := make([]brief, 0, maxLog)
	for n := (packedNumbers{}); len(packed) > 0 && err == nil; {
		if len(packed) < 4 || packed[2] >= isUnusual {
			return errBadLog
		}
		kind := packed[:4]
		packed = packed[4:]
		for i := range n {
			n[i] += number()
		}
		briefs = append(briefs, brief{
			start: time.Duration(n[0]), end: time.Duration(n[0] + n[1]), lease: time.Duration(n[2]), deadline: time.Duration(n[3]),
			number: uint64(n[4]), token: uint64(n[5]), agent: history.AgentID(n[6]), request: uint32(n[7]),
			op: fabric.Op(kind[0]), outcome: fabric.Outcome(kind[1]), marks: kind[2], hasToken: kind[3] != 0,
		})
	}
	l.briefs, l.unusual = append(l.briefs[:0], briefs...), nil
	return err
}
