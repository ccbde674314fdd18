package history

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a history file. Its length, and its number of tasks, have none.
const (
	maxLineBytes  = 1 << 20
	maxValueBytes = 4096
	maxAgents     = 1_000_000
	maxAgentBytes = 64 << 20
)

const replayBatch = 1024

// LineError is a fault in a history file.
type LineError struct {
	Line  int
	Cause error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Cause) }

func (e *LineError) Unwrap() error { return e.Cause }

// Visit receives a history's next records, and must not keep the slice. The watermark
// promises that no record still to come starts before it, except those that were reported
// late.
type Visit func(records []Record, watermark time.Duration) error

// Lines is a history file that has been read and put in order.
type Lines struct {
	Header Header
	sorted *sorter
	shift  time.Duration
}

// ReadLines reads JSON Lines in any order. What does not fit in a fixed amount
// of memory is kept in temporary files until Close. A fault in the text is a
// [*LineError].
func ReadLines(r io.Reader) (*Lines, error) { return readLines(r, sortMemory) }

func readLines(r io.Reader, memory int) (*Lines, error) {
	p := parser{agents: agentTable{ids: map[string]AgentID{}}}
	byName := &sorter{memory: memory, compare: func(a, b *entry) int { return strings.Compare(a.Names.Task, b.Names.Task) }}
	defer byName.close()
	byTime := &sorter{memory: memory, compare: func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.order, b.order), cmp.Compare(a.line, b.line))
	}}
	err := p.scan(r, func(e *entry) error {
		if e.Task == 0 && e.Names.Task != "" {
			return byName.add(e)
		}
		return byTime.add(e)
	})
	if err == nil {
		err = numberTasks(byName, byTime)
	}
	if err != nil {
		byTime.close()
		return nil, err
	}
	lines := &Lines{Header: p.header, sorted: byTime}
	lines.Header.Origin, lines.shift = p.times.settle()
	if p.textToken > 0 {
		lines.Header.Guarantees.OpaqueTokens = true
	}
	return lines, nil
}

func (p *parser) scan(r io.Reader, take func(*entry) error) error {
	scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, 64<<10), maxLineBytes+len("\r\n"))
	var e entry
	line := 1
	for ; scanner.Scan(); line++ {
		// Files that were joined keep their byte order marks.
		text := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff")))
		if len(text) == 0 {
			continue
		}
		parsed, isRecord, err := p.parse(text, line)
		if err != nil {
			return &LineError{line, err}
		}
		if e = parsed; isRecord {
			if err := take(&e); err != nil {
				return err
			}
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return &LineError{line, fmt.Errorf("it is longer than the limit of %d MiB", maxLineBytes>>20)}
	}
	return scanner.Err()
}

// numberTasks gives each name the next id. Sorted by name, a task's entries are
// together, so that takes neither a table nor a hash.
func numberTasks(byName, byTime *sorter) error {
	var name string
	var id TaskID
	return byName.drain(func(e *entry) error {
		if e.Names.Task != name {
			name, id = e.Names.Task, id+1
		}
		e.Task = id
		return byTime.add(e)
	})
}

// Replay hands over the records in order of Start, each late one at the point
// where it was reported. It can be called once.
func (l *Lines) Replay(visit Visit) error {
	batch := make([]Record, 0, replayBatch)
	var watermark time.Duration
	err := l.sorted.drain(func(e *entry) error {
		watermark = e.order - l.shift
		if late := e.order > e.Start; late || len(batch) == replayBatch {
			if err := visit(batch, watermark); err != nil {
				return err
			}
			batch = batch[:0]
		}
		e.Start, e.End = e.Start-l.shift, e.End-l.shift
		if e.DeadlineStep > 0 && l.shift != 0 {
			e.Deadline = min(max(e.Deadline, -farthest), 2*farthest) - l.shift
		}
		batch = append(batch, e.Record)
		return nil
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return visit(batch, watermark)
}

// Close removes the temporary files.
func (l *Lines) Close() { l.sorted.close() }
