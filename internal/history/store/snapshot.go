package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

// progress is how far a history has come.
type progress struct {
	Calls uint64
	// Digest chains the header and every block.
	Digest    string
	Watermark time.Duration
	// LatestEnd is when the last of the records so far ended.
	LatestEnd time.Duration
}

func (p *progress) note(records []history.Record, watermark time.Duration) {
	for i := range records {
		if records[i].Event == history.NoEvent {
			p.Calls++
		}
		p.LatestEnd = max(p.LatestEnd, records[i].End)
	}
	p.Watermark = max(p.Watermark, watermark)
}

func (p *progress) chain(data []byte) {
	hash := sha256.New()
	hash.Write([]byte(p.Digest))
	hash.Write(data)
	p.Digest = hex.EncodeToString(hash.Sum(nil))
}

// Snapshot is a point in a history. One opens each segment, and a [Checkpoint] holds one.
type Snapshot struct {
	Header history.Header
	// state is the [Follower]'s whole state, which only format 1 kept here.
	state    []byte
	progress progress
	position position
}

// position is a place between two frames.
type position struct {
	Segment int
	Offset  int64
	// Overhead is how many of the bytes before Offset are not blocks.
	Overhead int64
	// Saving says that the last part of the segment's state has yet to come.
	Saving bool
	// Checksum is the one that comes just before Offset.
	Checksum [checksumBytes]byte
}

// Saving reports whether the follower's state was being saved at that point.
func (s Snapshot) Saving() bool { return s.position.Saving }

// base is the latest segment whose state is all there.
func (p position) base() int {
	if p.Saving {
		return p.Segment - 1
	}
	return p.Segment
}

// storedSnapshot is the line of JSON in a snapshot's frame, which carries the format.
type storedSnapshot struct {
	Header    history.Header      `json:"header"`
	Calls     uint64              `json:"calls"`
	Digest    string              `json:"digest"`
	Watermark time.Duration       `json:"watermark"`
	LatestEnd time.Duration       `json:"latest_end"`
	Segment   int                 `json:"segment"`
	Offset    int64               `json:"offset"`
	Overhead  int64               `json:"blocks"`
	Saving    bool                `json:"saving,omitempty"`
	Checksum  [checksumBytes]byte `json:"checksum"`
}

func (s Snapshot) encode() ([]byte, error) {
	p, at := s.progress, s.position
	line, err := json.Marshal(storedSnapshot{s.Header, p.Calls, p.Digest, p.Watermark, p.LatestEnd, at.Segment, at.Offset, at.Overhead, at.Saving, at.Checksum})
	return encodeFrame(kindSnapshot, append(line, '\n')), err
}

// ParseSnapshot reads what [Checkpoint.Commit] returned.
func ParseSnapshot(data []byte) (Snapshot, error) {
	return readSnapshot(newFrameReader(bytes.NewReader(data), int64(len(data))))
}

func readSnapshot(frames *frameReader) (Snapshot, error) {
	if frames.left == 0 {
		return Snapshot{}, errTorn
	}
	kind, payload, err := frames.next()
	if err != nil {
		return Snapshot{}, err
	}
	if kind != kindSnapshot {
		return Snapshot{}, errors.New("its beginning is missing")
	}
	line, state, _ := bytes.Cut(payload, []byte("\n"))
	var s storedSnapshot
	err = json.Unmarshal(line, &s)
	return Snapshot{s.Header, state, progress{s.Calls, s.Digest, s.Watermark, s.LatestEnd}, position{s.Segment, s.Offset, s.Overhead, s.Saving, s.Checksum}}, err
}
