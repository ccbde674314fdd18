// Package store keeps a run's history on disk, in segments under a size cap, and
// reads it back. It knows no invariant: whoever follows the records is an opaque
// state, which it stores once for each segment.
package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

// Writer stores a history as it grows. It is not safe for concurrent use. After a
// failed write it takes nothing more, and the way on is [Resume].
type Writer struct {
	header   history.Header
	follower Follower
	segments segmentWriter
	progress progress
	pending  block
	// nextPart is set while the follower's state is being saved.
	nextPart func() Part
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
	if err := w.segments.startSegment(w.snapshot()); err != nil {
		return nil, err
	}
	return w, w.stopOn(atomicfile.SyncDir(runDir))
}

// Resume goes back to a checkpoint, and cuts off whatever was written after it. It brings a
// new follower up to there, from the latest state that is all there and the records since.
func Resume(runDir string, at Snapshot, maxBytes int64, follower Follower) (*Writer, error) {
	w := &Writer{header: at.Header, follower: follower, progress: at.progress, segments: segmentWriter{folder: folderOf(runDir), maxBytes: maxBytes}}
	err := w.segments.rewind(at.position)
	if err == nil {
		if err = w.followAgain(); err != nil {
			w.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot resume the history: %w", err)
	}
	return w, nil
}

func (w *Writer) followAgain() error {
	base := w.segments.base()
	r := &Reader{folder: w.segments.folder, last: base}
	if err := r.openAt(base); err != nil {
		return err
	}
	if err := r.Load(w.follower); err != nil {
		return err
	}
	err := r.Replay(func(records []history.Record, watermark time.Duration) error {
		w.follower.Follow(records, watermark)
		return nil
	})
	if err == nil && w.segments.Saving {
		w.beginSaving()
		r.last++
		err = r.Replay(func(records []history.Record, watermark time.Duration) error {
			w.followBeside(records, watermark, w.takePart())
			return w.stopped
		})
	}
	if err == nil && r.progress != w.progress {
		err = errors.New("its segments do not hold what the checkpoint says was written")
	}
	return cmp.Or(err, w.stopped)
}

// Add stores the records and passes them to the follower, in the order given, and then promises
// that none but late ones will start before watermark.
func (w *Writer) Add(records []history.Record, watermark time.Duration) error {
	if w.stopped != nil {
		return w.stopped
	}
	writePart := w.takePart()
	w.followBeside(records, watermark, func() {
		w.store(records, watermark)
		writePart()
	})
	return w.rotateIfFull()
}

// followBeside does some writing while the follower takes the records, unless neither is worth another core.
func (w *Writer) followBeside(records []history.Record, watermark time.Duration, write func()) {
	var writing sync.WaitGroup
	if len(records) >= blockRecords || w.segments.Saving {
		writing.Go(write)
	} else {
		write()
	}
	w.follower.Follow(records, watermark)
	writing.Wait()
}

// store leaves a failure in w.stopped.
func (w *Writer) store(records []history.Record, watermark time.Duration) {
	for rest := records; len(rest) > 0 && w.stopped == nil; {
		room := min(blockRecords-len(w.pending.records), len(rest))
		w.pending.records, rest = append(w.pending.records, rest[:room]...), rest[room:]
		if len(w.pending.records) == blockRecords {
			w.flush()
		}
	}
	w.pending.marks = append(w.pending.marks, mark{uint64(len(records)), watermark})
	if w.progress.note(records, watermark); len(w.pending.marks) == blockRecords {
		w.flush()
	}
}

// Checkpoint is a place in a history. It holds none of the follower's state, so its cost
// does not grow with that.
type Checkpoint struct {
	at     Snapshot
	folder folder
}

// Checkpoint writes out everything so far. The latest two stay usable whatever the size
// cap, so the one before must have been committed.
func (w *Writer) Checkpoint() (Checkpoint, error) {
	w.flush()
	err := w.rotateIfFull()
	if err == nil {
		err = w.stopOn(w.segments.checkpoint())
	}
	return Checkpoint{w.snapshot(), w.segments.folder}, err
}

// Commit makes all before the checkpoint durable, and returns it for [ParseSnapshot].
// It may run beside the writer.
func (c Checkpoint) Commit() ([]byte, error) {
	file, err := os.OpenFile(c.folder.segment(c.at.position.Segment), os.O_WRONLY, 0)
	if err == nil {
		err = errors.Join(file.Sync(), file.Close())
	}
	if err != nil {
		return nil, fmt.Errorf("storing the history: %w", err)
	}
	return c.at.encode()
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
// or pending, because the new segment has its state.
func (w *Writer) rotateIfFull() error {
	if w.stopped != nil || !w.segments.full() {
		return w.stopped
	}
	if w.flush(); w.stopped != nil {
		return w.stopped
	}
	if w.stopOn(w.segments.startSegment(w.snapshot())) == nil {
		w.beginSaving()
	}
	return w.stopped
}

func (w *Writer) snapshot() Snapshot {
	return Snapshot{Header: w.header, progress: w.progress, position: w.segments.position}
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
