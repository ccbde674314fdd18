package store

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

// blockRecords is enough to compress well, and little to lose in a crash.
const blockRecords = 8192

// block is a stretch of records with the watermarks between them, so that a
// follower can be fed again exactly as it was. Records after its last mark
// belong to the first mark of a later block.
type block struct {
	records []history.Record
	marks   []mark
}

// mark is one call of [Writer.Add].
type mark struct {
	records   uint64
	watermark time.Duration
}

func (b *block) encode() []byte {
	data := binary.AppendUvarint(make([]byte, 0, 24*len(b.records)), uint64(len(b.marks)))
	var previous time.Duration
	for _, m := range b.marks {
		data = binary.AppendUvarint(data, m.records)
		data = binary.AppendUvarint(data, uint64(m.watermark-previous))
		previous = m.watermark
	}
	return history.AppendRecords(data, b.records)
}

var errBadBlock = errors.New("a block's watermarks do not fit its records")

// replay visits an encoded block, and keeps in b the records that are left over.
func (b *block) replay(data []byte, visit history.Visit) error {
	if err := b.decode(data); err != nil {
		return BadInput{err}
	}
	rest := b.records
	for _, m := range b.marks {
		if m.records > uint64(len(rest)) {
			return BadInput{errBadBlock}
		}
		if err := visit(rest[:m.records], m.watermark); err != nil {
			return err
		}
		rest = rest[m.records:]
	}
	if len(rest) < len(b.records) {
		b.records = append(b.records[:0], rest...)
	}
	return nil
}

func (b *block) decode(data []byte) (err error) {
	number := func() uint64 {
		n, size := binary.Uvarint(data)
		if size <= 0 {
			err = errBadBlock
		}
		data = data[max(size, 0):]
		return n
	}
	b.marks = b.marks[:0]
	var watermark time.Duration
	for count := number(); count > 0 && err == nil; count-- {
		records := number()
		watermark += time.Duration(number())
		b.marks = append(b.marks, mark{records, watermark})
	}
	if err == nil {
		b.records, err = history.DecodeRecords(data, b.records)
	}
	return err
}
