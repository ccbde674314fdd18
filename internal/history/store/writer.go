// Package store keeps a run's history on disk, in segments under a size cap, and
// reads it back. It knows no invariant: whoever follows the records is an opaque
// state, which it stores at the start of each segment.
package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

// Follower is given each record as it is stored. Its state is kept, so that it can
// go on from any segment once the earlier ones are dropped.
type Follower interface {
	Follow(records []history.Record, watermark time.Duration)
	MarshalBinary() ([]byte, error)
}

// Writer stores a history as it grows. It is not safe for concurrent use. After a
// failed write it takes nothing more, and the way on is [Resume].
type Writer struct {
	header   history.Header
	follower Follower
	segments segmentWriter
	progress progress
	pending  block
	// stopped is why nothing more can be written.
	stopped error
}

var errClosed = errors.New("the history is closed")

// Create starts the history of a run folder, which must not hold one yet. With a
// maxBytes of zero, all of it is kept.
func Create(runDir string, header history.Header, maxBytes int64, follower Follower) (*Writer, error) {
	w := &Writer{header: header, follower: follower, segments: segmentWriter{folder: folderOf(runDir), maxBytes: maxBytes}}
	if err := os.MkdirAll(string(w.segments.folder), 0o755); err != nil {
		return nil, err
	}
	switch segments, err := w.segments.folder.segments(); {
	case err != nil:
		return nil, err
	case len(segments) > 0:
		return nil, fmt.Errorf("%s already holds a history: %w", runDir, os.ErrExist)
	}
	headerJSON, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	w.progress.chain(headerJSON)
	if err := w.segments.startSegment(w.snapshot(nil)); err != nil {
		return nil, err
	}
	return w, w.stopOn(atomicfile.SyncDir(runDir))
}

// Resume goes back to a checkpoint, and cuts off whatever was written after it. It
// reads none of the history, so the follower must have the snapshot's state.
func Resume(runDir string, at Snapshot, maxBytes int64, follower Follower) (*Writer, error) {
	w := &Writer{header: at.Header, follower: follower, progress: at.progress, segments: segmentWriter{folder: folderOf(runDir), maxBytes: maxBytes}}
	if err := w.segments.rewind(at.position); err != nil {
		return nil, fmt.Errorf("cannot resume the history: %w", err)
	}
	return w, nil
}

// Add stores the records and passes them to the follower, in the order given, and then promises
// that none but late ones will start before watermark.
func (w *Writer) Add(records []history.Record, watermark time.Duration) error {
	for rest := records; len(rest) > 0 && w.stopped == nil; {
		room := min(blockRecords-len(w.pending.records), len(rest))
		w.pending.records, rest = append(w.pending.records, rest[:room]...), rest[room:]
		if len(w.pending.records) == blockRecords {
			w.flush()
		}
	}
	if w.stopped != nil {
		return w.stopped
	}
	w.pending.marks = append(w.pending.marks, mark{uint64(len(records)), watermark})
	w.progress.note(records, watermark)
	w.follower.Follow(records, watermark)
	if len(w.pending.marks) == blockRecords {
		w.flush()
	}
	return w.rotateIfFull()
}

// Checkpoint makes everything so far durable, and returns a snapshot for
// [ParseSnapshot]. The latest two stay usable whatever the size cap.
func (w *Writer) Checkpoint() ([]byte, error) {
	w.flush()
	if err := w.rotateIfFull(); err != nil {
		return nil, err
	}
	if err := w.stopOn(w.segments.checkpoint()); err != nil {
		return nil, err
	}
	state, err := w.follower.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return w.snapshot(state).encode()
}

// Finish marks the history as whole and closes it.
func (w *Writer) Finish() error {
	w.flush()
	if w.stopped != nil {
		return w.stopped
	}
	err := w.segments.append(encodeFrame(kindEnd, []byte(w.progress.Digest)))
	if err == nil {
		err = w.segments.file.Sync()
	}
	if err := w.stopOn(err); err != nil {
		return err
	}
	return w.Close()
}

// Close lets go of an unfinished history, which [Resume] can take up from its
// last checkpoint. After Finish it does nothing.
func (w *Writer) Close() error {
	if w.stopped != nil {
		return nil
	}
	w.stopped = errClosed
	return w.segments.file.Close()
}

// Summary describes a stored history.
type Summary struct {
	Bytes int64
	// DroppedCalls were removed to stay under the size cap.
	DroppedCalls uint64
	Digest       string
}

// Summary describes what has been written, which after Checkpoint or Finish is all.
func (w *Writer) Summary() Summary {
	return Summary{w.segments.bytes, w.segments.dropped.Calls, w.progress.Digest}
}

// flush writes the pending block. A failure is left in w.stopped.
func (w *Writer) flush() {
	if w.stopped != nil || len(w.pending.records)+len(w.pending.marks) == 0 {
		return
	}
	data := w.pending.encode()
	w.pending = block{w.pending.records[:0], w.pending.marks[:0]}
	if w.stopOn(w.segments.append(encodeFrame(kindBlock, data))) == nil {
		w.progress.chain(data)
	}
}

// rotateIfFull is called only where the follower has seen exactly what is stored
// or pending, because the new segment opens with its state.
func (w *Writer) rotateIfFull() error {
	if w.stopped != nil || !w.segments.full() {
		return w.stopped
	}
	if w.flush(); w.stopped != nil {
		return w.stopped
	}
	state, err := w.follower.MarshalBinary()
	if err == nil {
		err = w.segments.startSegment(w.snapshot(state))
	}
	return w.stopOn(err)
}

func (w *Writer) snapshot(state []byte) Snapshot {
	return Snapshot{w.header, state, w.progress, w.segments.position}
}

// stopOn closes the writer for good if err is a failure, since nobody can say what
// a failed write or sync left in the file.
func (w *Writer) stopOn(err error) error {
	if err != nil {
		w.stopped = fmt.Errorf("storing the history: %w", err)
		w.segments.file.Close()
	}
	return w.stopped
}
