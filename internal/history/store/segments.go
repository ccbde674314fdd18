package store

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

const (
	maxSegmentBytes = 64 << 20
	// segmentsPerCap makes each drop a small part of what is kept.
	segmentsPerCap = 8
	// blocksPerState keeps a large follower from filling the disk with its state. More
	// would make a resume longer, since that follows a segment's blocks again.
	blocksPerState = 4
)

// segmentWriter appends frames to segments, and drops the oldest to stay under the cap.
type segmentWriter struct {
	folder   folder
	maxBytes int64
	file     *os.File
	position
	// bytes is the size of all segments kept, and sealed that of each but the last.
	bytes   int64
	sealed  []int64
	dropped dropped
	// needed are the segments that the latest two checkpoints start from, the older first.
	needed []int
}

func (s *segmentWriter) append(frame []byte) error {
	if _, err := s.file.Write(frame); err != nil {
		return err
	}
	return s.grown(frame)
}

func (s *segmentWriter) grown(frame []byte) error {
	s.Offset += int64(len(frame))
	s.bytes += int64(len(frame))
	s.Checksum = [checksumBytes]byte(frame[len(frame)-checksumBytes:])
	return s.trim()
}

func (s *segmentWriter) full() bool {
	limit := int64(maxSegmentBytes)
	if s.maxBytes > 0 {
		limit = min(limit, s.maxBytes/segmentsPerCap)
	}
	return !s.Saving && s.Offset >= limit && s.Offset-s.Overhead >= blocksPerState*s.Overhead
}

// startSegment makes the current segment durable before the next exists, so
// only the last can ever be torn.
func (s *segmentWriter) startSegment(opening Snapshot) error {
	if s.file != nil {
		if err := errors.Join(s.file.Sync(), s.file.Close()); err != nil {
			return err
		}
	}
	opening.position = position{Segment: s.Segment + 1}
	frame, err := opening.encode()
	if err != nil {
		return err
	}
	path := s.folder.segment(opening.position.Segment)
	if err := atomicfile.Write(path, frame); err != nil {
		return err
	}
	if s.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0); err != nil {
		return err
	}
	if s.Segment > 0 {
		s.sealed = append(s.sealed, s.Offset)
	}
	s.position = position{Segment: opening.position.Segment, Overhead: int64(len(frame)), Saving: s.Segment > 0}
	return s.grown(frame)
}

func (s *segmentWriter) checkpoint() error {
	s.needed = append(s.needed[max(len(s.needed)-1, 0):], s.base())
	return s.trim()
}

func (s *segmentWriter) trim() error {
	for s.maxBytes > 0 && s.bytes > s.maxBytes && len(s.sealed) > 0 {
		oldest := s.dropped.oldestKept()
		if oldest == s.base() || slices.Contains(s.needed, oldest) {
			return nil
		}
		successor, err := s.folder.opening(oldest + 1)
		if err != nil {
			return err
		}
		s.dropped = dropped{droppedFormat, oldest, successor.progress.Calls}
		if err := s.folder.writeDropped(s.dropped); err != nil {
			return err
		}
		if err := os.Remove(s.folder.segment(oldest)); err != nil {
			return err
		}
		s.bytes, s.sealed = s.bytes-s.sealed[0], s.sealed[1:]
	}
	return nil
}

// rewind cuts off all after a position. It changes nothing until it has found it.
func (s *segmentWriter) rewind(to position) (err error) {
	if s.dropped, err = s.folder.readDropped(); err != nil {
		return err
	}
	s.position, s.bytes, s.needed = to, to.Offset, []int{to.base()}
	for number := s.dropped.oldestKept(); number < to.Segment; number++ {
		info, err := os.Stat(s.folder.segment(number))
		if err != nil {
			return err
		}
		s.bytes, s.sealed = s.bytes+info.Size(), append(s.sealed, info.Size())
	}
	if s.file, err = os.OpenFile(s.folder.segment(to.Segment), os.O_RDWR|os.O_APPEND, 0); err != nil {
		return err
	}
	var found [checksumBytes]byte
	if _, err = s.file.ReadAt(found[:], to.Offset-checksumBytes); err != nil || found != to.Checksum || to.base() < s.dropped.oldestKept() {
		err = fmt.Errorf("%s does not hold what the checkpoint says was written", s.file.Name())
	} else {
		err = s.cut()
	}
	if err != nil {
		s.file.Close()
	}
	return err
}

// cut goes from the newest segment back, so that a crash leaves no hole.
func (s *segmentWriter) cut() error {
	numbers, err := s.folder.segments()
	if err != nil {
		return err
	}
	for _, number := range slices.Backward(numbers) {
		if number > s.Segment || number < s.dropped.oldestKept() {
			if err := os.Remove(s.folder.segment(number)); err != nil {
				return err
			}
		}
	}
	if err := atomicfile.SyncDir(string(s.folder)); err != nil {
		return err
	}
	return errors.Join(s.file.Truncate(s.Offset), s.file.Sync())
}
