package history

import (
	"bufio"
	"encoding/json"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// WriteLines writes a whole history, in any order, as JSON Lines.
func WriteLines(w io.Writer, header Header, records []Record) error {
	lines, err := NewLineWriter(w, header)
	if err != nil {
		return err
	}
	for i := range records {
		if err := lines.write(&records[i], records[i].Start); err != nil {
			return err
		}
	}
	return lines.Flush()
}

// LineWriter writes a history as JSON Lines, a batch at a time.
type LineWriter struct {
	out *bufio.Writer
	// reached is the latest start or watermark so far.
	reached time.Duration
	line    []byte
}

// NewLineWriter writes the header line.
func NewLineWriter(w io.Writer, h Header) (*LineWriter, error) {
	out := bufio.NewWriterSize(w, 64<<10)
	return &LineWriter{out: out, reached: math.MinInt64}, json.NewEncoder(out).Encode(h)
}

// Add is a [Visit]. It marks late records, so that they are read back as late.
func (w *LineWriter) Add(records []Record, watermark time.Duration) error {
	for i := range records {
		w.reached = max(w.reached, records[i].Start)
		if err := w.write(&records[i], w.reached); err != nil {
			return err
		}
	}
	w.reached = max(w.reached, watermark)
	return nil
}

// Flush writes what is buffered.
func (w *LineWriter) Flush() error { return w.out.Flush() }

func (w *LineWriter) write(r *Record, reported time.Duration) error {
	w.line = append(w.line[:0], '{')
	w.text(fieldAgent, r.AgentName())
	w.text(fieldEvent, r.Event.String())
	if r.Event == NoEvent {
		w.text(fieldOp, r.Op.String())
	}
	if w.text(fieldTask, r.TaskName()); r.Task == 0 && needsTask(r) {
		w.text(fieldTask, none)
	}
	w.seconds(fieldStart, r.Start)
	w.seconds(fieldEnd, r.End)
	if r.Event == NoEvent {
		w.text(fieldOutcome, r.Outcome.String())
	}
	if r.Lease != 0 || r.Op.Takes(fabric.ArgLease) {
		w.seconds(fieldLease, r.Lease)
	}
	if r.Event == Clock {
		w.seconds(fieldBy, r.By)
	}
	if r.Options != nil {
		w.options(r.Options)
	}
	w.answer(r)
	if reported > r.Start {
		w.seconds(fieldReported, reported)
	}
	w.line = append(w.line, "}\n"...)
	_, err := w.out.Write(w.line)
	return err
}

func (w *LineWriter) answer(r *Record) {
	// Many JSON readers would round a longer number.
	const exactInJSON = 1 << 53
	if token := r.TokenText(); r.Token < exactInJSON && token == strconv.FormatUint(r.Token, 10) {
		w.raw(fieldToken, token)
	} else {
		w.text(fieldToken, token)
	}
	if r.Op.Role() == fabric.RoleRead && r.Outcome == fabric.OK && r.Status == 0 {
		w.text(fieldStatus, none)
	}
	w.text(fieldStatus, r.Status.String())
	w.text(fieldHolder, r.HolderName())
	if r.DeadlineStep > 0 {
		w.seconds(fieldDeadline, r.Deadline)
		w.seconds(fieldDeadlineStep, r.DeadlineStep)
	}
	w.text(fieldTargetTask, clip(r.TargetTask))
	if r.Request != 0 {
		w.raw(fieldRequest, strconv.FormatUint(uint64(r.Request), 10))
	}
	w.text(fieldReplica, clip(r.Replica))
	w.text(fieldAnswer, r.Answer)
}

// clip keeps a target's text within what can be read back.
func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxValueBytes)], "?")
}

func (w *LineWriter) raw(key field, value string) {
	if len(w.line) > 1 {
		w.line = append(w.line, ',')
	}
	w.line = append(append(append(append(w.line, '"'), key.String()...), `":`...), value...)
}

func (w *LineWriter) seconds(key field, d time.Duration) {
	w.raw(key, "")
	w.line = appendSeconds(w.line, d)
}

func (w *LineWriter) text(key field, value string) {
	switch {
	case value == "":
	case strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c > '~' || c == '"' || c == '\\' }):
		quoted, _ := json.Marshal(value) // A string always encodes.
		w.raw(key, string(quoted))
	default:
		w.raw(key, `"`)
		w.line = append(append(w.line, value...), '"')
	}
}
