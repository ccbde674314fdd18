package evidence

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

// BadInput is a fault in the history that was to be read, not in the reading.
type BadInput struct{ error }

func (e BadInput) Unwrap() error { return e.error }

// Replay visits a run folder's records as they were added, from the oldest kept
// to at least the latest checkpoint. It may run beside the [Log] that writes them.
func Replay(runDir string, visit history.Visit) error {
	for {
		stored, err := openStored(runDir)
		if err == nil {
			err = stored.replay(visit)
		}
		// Where the cap overtook the reading, go on from what is now the oldest.
		now, _ := stored.folder.readDropped()
		if !errors.Is(err, fs.ErrNotExist) || now.Segments < max(stored.segment, 1) {
			return err
		}
	}
}

// stored is a run folder's history, being read.
type stored struct {
	folder  folder
	opening snapshot
	// segment is the one being read, and last the newest.
	segment, last int
	progress      progress
	block         block
	bytes         int64
	// finished says that the end was reached, and torn that a part of a frame was.
	finished, torn bool
}

func openStored(runDir string) (*stored, error) {
	s := &stored{folder: folderOf(runDir)}
	dropped, err := s.folder.readDropped()
	if err != nil {
		return s, BadInput{err}
	}
	numbers, err := s.folder.segments()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, BadInput{err}
	}
	if len(numbers) == 0 {
		return s, BadInput{fmt.Errorf("%s is not a run folder: it has no %s/*%s", runDir, historyDir, segmentSuffix)}
	}
	s.segment, s.last = dropped.oldestKept(), numbers[len(numbers)-1]
	if s.opening, err = s.folder.opening(s.segment); err != nil {
		return s, BadInput{err}
	}
	s.progress = s.opening.progress
	return s, nil
}

func (s *stored) replay(visit history.Visit) error {
	for ; s.segment <= s.last; s.segment++ {
		frames, file, err := s.folder.open(s.segment)
		if err != nil {
			return BadInput{fmt.Errorf("a part of the history is missing: %w", err)}
		}
		s.bytes += frames.left
		err = s.replaySegment(frames, visit)
		file.Close()
		s.torn = errors.Is(err, errTorn) && s.segment == s.last && !s.finished
		if _, bad := errors.AsType[BadInput](err); bad && !s.torn {
			return fmt.Errorf("%s is damaged: %w", file.Name(), err)
		}
		if err != nil && !s.torn {
			return err
		}
	}
	return nil
}

func (s *stored) replaySegment(frames *frameReader, visit history.Visit) error {
	opening, err := readSnapshot(frames)
	if err != nil {
		return BadInput{err}
	}
	if s.finished || opening.Segment != s.segment || opening.progress != s.progress {
		return BadInput{errors.New("it does not follow on from the segment before it")}
	}
	noted := func(records []history.Record, watermark time.Duration) error {
		s.progress.note(records, watermark)
		return visit(records, watermark)
	}
	for {
		switch kind, payload, err := frames.next(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return BadInput{err}
		case kind == kindBlock && !s.finished:
			s.progress.chain(payload)
			if err := s.block.replay(payload, noted); err != nil {
				return err
			}
		case kind == kindEnd && !s.finished && string(payload) == s.progress.Digest:
			s.finished = true
		default:
			return BadInput{errors.New("its blocks are not those that the run wrote")}
		}
	}
}
