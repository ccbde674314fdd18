package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

// BadInput is a fault in the history that was to be read, not in the reading.
type BadInput struct{ Cause error }

func (e BadInput) Error() string { return e.Cause.Error() }

func (e BadInput) Unwrap() error { return e.Cause }

// Replay visits a run folder's records as they were added, from the oldest kept
// to at least the latest checkpoint. It may run beside the [Writer] that writes them.
func Replay(runDir string, visit history.Visit) error {
	for {
		reader, err := Open(runDir)
		if err == nil {
			err = reader.Replay(visit)
		}
		// Where the cap overtook the reading, go on from what is now the oldest.
		now, _ := reader.folder.readDropped()
		if !errors.Is(err, fs.ErrNotExist) || now.Segments < max(reader.segment, 1) {
			return err
		}
	}
}

// Reader reads a run folder's history once.
type Reader struct {
	folder  folder
	opening Snapshot
	// segment is the one being read, and last the newest.
	segment, last int
	progress      progress
	block         block
	bytes         int64
	// finished says that the end was reached, and torn that a part of a frame was.
	finished, torn bool
}

// Open finds the oldest segment that is kept. A fault in what is there is a [BadInput].
func Open(runDir string) (*Reader, error) {
	r := &Reader{folder: folderOf(runDir)}
	dropped, err := r.folder.readDropped()
	if err != nil {
		return r, BadInput{err}
	}
	numbers, err := r.folder.segments()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r, BadInput{err}
	}
	if len(numbers) == 0 {
		return r, BadInput{fmt.Errorf("%s is not a run folder: it has no %s/*%s", runDir, historyDir, segmentSuffix)}
	}
	r.last = numbers[len(numbers)-1]
	return r, r.openAt(dropped.oldestKept())
}

func (r *Reader) openAt(segment int) (err error) {
	r.segment = segment
	if r.opening, err = r.folder.opening(segment); err != nil {
		return BadInput{err}
	}
	r.progress = r.opening.progress
	return nil
}

// Opening returns the snapshot that the records follow on from.
func (r *Reader) Opening() Snapshot { return r.opening }

// Summary describes what has been read.
func (r *Reader) Summary() Summary {
	return Summary{r.bytes, r.opening.progress.Calls, r.progress.Digest}
}

// Unfinished says why the history that was replayed is not whole, or is empty.
func (r *Reader) Unfinished() string {
	switch {
	case r.torn:
		return fmt.Sprintf("the history's last segment is torn: what came after call %d is lost", r.progress.Calls)
	case !r.finished:
		return fmt.Sprintf("the run never finished: its history stops after call %d", r.progress.Calls)
	}
	return ""
}

// Replay visits the records as they were added.
func (r *Reader) Replay(visit history.Visit) error {
	for ; r.segment <= r.last; r.segment++ {
		frames, file, err := r.folder.open(r.segment)
		if err != nil {
			return BadInput{fmt.Errorf("a part of the history is missing: %w", err)}
		}
		r.bytes += frames.left
		err = r.replaySegment(frames, visit)
		file.Close()
		r.torn = errors.Is(err, errTorn) && r.segment == r.last && !r.finished
		if _, bad := errors.AsType[BadInput](err); bad && !r.torn {
			return fmt.Errorf("%s is damaged: %w", file.Name(), err)
		}
		if err != nil && !r.torn {
			return err
		}
	}
	return nil
}

func (r *Reader) replaySegment(frames *frameReader, visit history.Visit) error {
	opening, err := readSnapshot(frames)
	if err != nil {
		return BadInput{err}
	}
	if r.finished || opening.position.Segment != r.segment || opening.progress != r.progress {
		return BadInput{errors.New("it does not follow on from the segment before it")}
	}
	noted := func(records []history.Record, watermark time.Duration) error {
		r.progress.note(records, watermark)
		return visit(records, watermark)
	}
	for {
		switch kind, payload, err := frames.next(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return BadInput{err}
		case kind == kindBlock && !r.finished:
			r.progress.chain(payload)
			if err := r.block.replay(payload, noted); err != nil {
				return err
			}
		case kind == kindPart && !r.finished:
		case kind == kindEnd && !r.finished && string(payload) == r.progress.Digest:
			r.finished = true
		default:
			return BadInput{errors.New("its blocks are not those that the run wrote")}
		}
	}
}
