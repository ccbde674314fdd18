package history

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// spillPageBytes is how much of each spill is in memory during a merge.
const spillPageBytes = 64 << 10

// spill is a sorted stretch of entries in a temporary file.
type spill struct {
	// level counts the merges that it has been through.
	level    int
	file     *os.File
	unlinked bool
	decoder  *gob.Decoder
	page     spillPage
	records  []Record
	next     int
	head     entry
}

type spillPage struct {
	Batch  []byte
	Orders []time.Duration
	Lines  []int
}

// writeSpill stores what source visits.
func writeSpill(level int, source func(visit func(*entry) error) error) (*spill, error) {
	file, err := os.CreateTemp("", "leasesoak-sort-")
	if err != nil {
		return nil, spillError(err)
	}
	// Where an open file can lose its name, not even a kill leaves it behind.
	s := &spill{level: level, file: file, unlinked: os.Remove(file.Name()) == nil}
	if err := s.write(source); err != nil {
		s.close()
		return nil, spillError(err)
	}
	return s, nil
}

func (s *spill) write(source func(visit func(*entry) error) error) error {
	encoder := gob.NewEncoder(s.file)
	var page spillPage
	var records []Record
	var bytes int
	flush := func() error {
		page.Batch = AppendRecords(page.Batch[:0], records)
		err := encoder.Encode(&page)
		records, page.Orders, page.Lines, bytes = records[:0], page.Orders[:0], page.Lines[:0], 0
		return err
	}
	err := source(func(e *entry) error {
		records, page.Orders, page.Lines = append(records, e.Record), append(page.Orders, e.order), append(page.Lines, e.line)
		if bytes += e.size(); bytes < spillPageBytes {
			return nil
		}
		return flush()
	})
	if err == nil && len(records) > 0 {
		err = flush()
	}
	if err == nil {
		_, err = s.file.Seek(0, io.SeekStart)
	}
	return err
}

// advance moves head to the next entry, if there is one.
func (s *spill) advance() (bool, error) {
	if s.decoder == nil {
		s.decoder = gob.NewDecoder(s.file)
	}
	if s.next == len(s.records) {
		err := s.decoder.Decode(&s.page)
		if errors.Is(err, io.EOF) {
			return false, nil
		}
		if err == nil {
			s.records, err = DecodeRecords(s.page.Batch, s.records[:0])
		}
		if err != nil {
			return false, spillError(err)
		}
		s.next = 0
	}
	s.head = entry{s.records[s.next], s.page.Orders[s.next], s.page.Lines[s.next]}
	s.next++
	return true, nil
}

func (s *spill) close() {
	s.file.Close()
	if !s.unlinked {
		os.Remove(s.file.Name())
	}
}

func spillError(err error) error {
	return fmt.Errorf("sorting the history on disk (TMPDIR says where): %w", err)
}
