// A follower's state is stored once for each segment, as it was when the segment
// began. It comes in parts between the blocks, so that nothing waits for all of it.
// With the blocks after it, it gives the follower at any later point.

package store

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

// Follower is given each record as it is stored. Its state is kept, so that it can
// go on from any segment once the earlier ones are dropped.
type Follower interface {
	Follow(records []history.Record, watermark time.Duration)
	// Save begins to save the state as it is now. Each call of next returns a part of
	// that, whatever has been followed since.
	Save() (next func() Part)
	// Load takes those parts in order. A first part replaces all before it.
	Load(part []byte, first bool) error
}

// Part is some of a follower's state.
type Part struct {
	// Encode may run beside Follow.
	Encode func() ([]byte, error)
	Last   bool
}

// A part's frame ends in a byte of these flags.
const (
	firstPart = 1 << iota
	lastPart
)

// beginSaving is called only where the follower has seen exactly the segments before the current one.
func (w *Writer) beginSaving() {
	w.nextPart = w.follower.Save()
	w.writePart(w.nextPart(), firstPart)
}

// takePart returns a function that writes the next part, if there is one.
func (w *Writer) takePart() (write func()) {
	if !w.segments.Saving {
		return func() {}
	}
	part := w.nextPart()
	return func() { w.writePart(part, 0) }
}

// writePart leaves a failure in w.stopped.
func (w *Writer) writePart(part Part, flags byte) {
	data, err := part.Encode()
	if w.stopped != nil || w.stopOn(err) != nil {
		return
	}
	if part.Last {
		flags, w.nextPart = flags|lastPart, nil
	}
	frame := encodeFrame(kindPart, append(data, flags))
	w.segments.Overhead += int64(len(frame))
	if w.stopOn(w.segments.append(frame)) == nil {
		w.segments.Saving = !part.Last
	}
}

// Load gives a follower the state that the records follow on from. Before the first record there is none.
func (r *Reader) Load(follower Follower) (err error) {
	if len(r.opening.state) > 0 {
		err = follower.Load(r.opening.state, true)
	} else if r.segment > 1 {
		err = r.loadParts(follower)
	}
	if err != nil {
		return BadInput{fmt.Errorf("the checker's state in %s: %w", r.folder.segment(r.segment), err)}
	}
	return nil
}

func (r *Reader) loadParts(follower Follower) error {
	frames, file, err := r.folder.open(r.segment)
	if err != nil {
		return err
	}
	defer file.Close()
	// A writer that is resumed while it saves begins again, so there may be several first parts.
	for begun := false; ; {
		kind, payload, err := frames.next()
		if errors.Is(err, io.EOF) {
			return errors.New("a part of it is missing")
		} else if err != nil {
			return err
		}
		if kind != kindPart || len(payload) == 0 {
			continue
		}
		part, flags := payload[:len(payload)-1], payload[len(payload)-1]
		if begun = begun || flags&firstPart != 0; !begun {
			return errors.New("its first part is missing")
		}
		if err := follower.Load(part, flags&firstPart != 0); err != nil || flags&lastPart != 0 {
			return err
		}
	}
}
