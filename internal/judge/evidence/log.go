// Package evidence keeps a run's history and its checker together on disk, and
// judges a stored history again. It does not know where records come from, or
// how a result is shown.
package evidence

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

// Options are a log's settings.
type Options struct {
	// MaxBytes caps the stored history; zero keeps all of it.
	MaxBytes int64
	// OnReclaim is passed to [check.Checker.OnReclaim].
	OnReclaim func(at, waited time.Duration)
}

// Log stores a history and checks it as it grows. It is not safe for concurrent
// use. After a failed write it takes nothing more, and the way on is [Resume].
type Log struct {
	header    history.Header
	checker   *check.Checker
	witnesses witnessFiles
	store     store
	progress  progress
	pending   block
	// stopped is why nothing more can be written.
	stopped error
}

var errClosed = errors.New("the history is closed")

// Create starts the history of a run folder, which must not hold one yet.
func Create(runDir string, header history.Header, o Options) (*Log, error) {
	l := newLog(runDir, snapshot{Header: header}, check.New(header), o)
	if err := os.MkdirAll(string(l.store.folder), 0o755); err != nil {
		return nil, err
	}
	switch segments, err := l.store.folder.segments(); {
	case err != nil:
		return nil, err
	case len(segments) > 0:
		return nil, fmt.Errorf("%s already holds a history: %w", runDir, os.ErrExist)
	}
	headerJSON, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	l.progress.chain(headerJSON)
	if err := l.store.startSegment(l.snapshot(nil)); err != nil {
		return nil, err
	}
	return l, l.stopOn(atomicfile.SyncDir(runDir))
}

// Resume goes back to the [Log.Checkpoint] that returned state, and cuts off
// whatever was written after it. It reads none of the history.
func Resume(runDir string, state []byte, o Options) (*Log, error) {
	at, checker, err := restore(state)
	if err != nil {
		return nil, fmt.Errorf("cannot read the history's checkpoint: %w", err)
	}
	l := newLog(runDir, at, checker, o)
	if err := l.store.rewind(at.position); err != nil {
		return nil, fmt.Errorf("cannot resume the history: %w", err)
	}
	return l, nil
}

func newLog(runDir string, at snapshot, checker *check.Checker, o Options) *Log {
	if o.OnReclaim != nil {
		checker.OnReclaim(o.OnReclaim)
	}
	return &Log{
		header: at.Header, progress: at.progress, checker: checker,
		witnesses: witnessFiles{runDir: runDir},
		store:     store{folder: folderOf(runDir), maxBytes: o.MaxBytes},
	}
}

// Add stores the records and checks them, in the order given, and then promises
// that none but late ones will start before watermark.
func (l *Log) Add(records []history.Record, watermark time.Duration) error {
	for rest := records; len(rest) > 0 && l.stopped == nil; {
		room := min(blockRecords-len(l.pending.records), len(rest))
		l.pending.records, rest = append(l.pending.records, rest[:room]...), rest[room:]
		if len(l.pending.records) == blockRecords {
			l.flush()
		}
	}
	if l.stopped != nil {
		return l.stopped
	}
	l.pending.marks = append(l.pending.marks, mark{uint64(len(records)), watermark})
	l.progress.note(records, watermark)
	feed(l.checker, records, watermark)
	if len(l.pending.marks) == blockRecords {
		l.flush()
	}
	return l.rotateIfFull()
}

// Checkpoint makes everything so far durable, and returns the state that
// [Resume] takes. The latest two states stay usable whatever the size cap.
func (l *Log) Checkpoint() ([]byte, error) {
	l.flush()
	if err := l.rotateIfFull(); err != nil {
		return nil, err
	}
	if err := l.stopOn(l.store.checkpoint()); err != nil {
		return nil, err
	}
	checkpoint, err := l.checker.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return l.snapshot(checkpoint).encode()
}

// Checker returns the checker, for reading: records reach it through Add alone.
func (l *Log) Checker() *check.Checker { return l.checker }

// Report returns the findings so far, with each witness saved in the run folder.
// The report is whole even beside an error, but for the files not saved.
func (l *Log) Report() (check.Report, error) {
	report := l.checker.Report()
	err := l.witnesses.update(&report)
	return report, err
}

// Finish judges what is pending, marks the history as whole and closes it.
func (l *Log) Finish() error {
	l.flush()
	if l.stopped != nil {
		return l.stopped
	}
	l.checker.Finish()
	err := l.store.append(encodeFrame(kindEnd, []byte(l.progress.Digest)))
	if err == nil {
		err = l.store.file.Sync()
	}
	if err := l.stopOn(err); err != nil {
		return err
	}
	return l.Close()
}

// Close lets go of an unfinished history, which [Resume] can take up from its
// last checkpoint. After Finish it does nothing.
func (l *Log) Close() error {
	if l.stopped != nil {
		return nil
	}
	l.stopped = errClosed
	return l.store.file.Close()
}

// Summary describes what has been written, which after Checkpoint or Finish is all.
func (l *Log) Summary() result.History {
	return result.History{Bytes: l.store.bytes, DroppedCalls: l.store.dropped.Calls, Digest: l.progress.Digest}
}

// flush writes the pending block. A failure is left in l.stopped.
func (l *Log) flush() {
	if l.stopped != nil || len(l.pending.records)+len(l.pending.marks) == 0 {
		return
	}
	data := l.pending.encode()
	l.pending = block{l.pending.records[:0], l.pending.marks[:0]}
	if l.stopOn(l.store.append(encodeFrame(kindBlock, data))) == nil {
		l.progress.chain(data)
	}
}

// rotateIfFull is called only where the checker has seen exactly what is stored
// or pending, because the new segment opens with its checkpoint.
func (l *Log) rotateIfFull() error {
	if l.stopped != nil || !l.store.full() {
		return l.stopped
	}
	if l.flush(); l.stopped != nil {
		return l.stopped
	}
	checkpoint, err := l.checker.MarshalBinary()
	if err == nil {
		err = l.store.startSegment(l.snapshot(checkpoint))
	}
	return l.stopOn(err)
}

func (l *Log) snapshot(checkpoint []byte) snapshot {
	return snapshot{l.header, l.progress, l.store.position, checkpoint}
}

// stopOn closes the log for good if err is a failure, since nobody can say what
// a failed write or sync left in the file.
func (l *Log) stopOn(err error) error {
	if err != nil {
		l.stopped = fmt.Errorf("storing the history: %w", err)
		l.store.file.Close()
	}
	return l.stopped
}
