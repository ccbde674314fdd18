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

// Snapshot is all that it takes to go on from a point in a history. One opens each
// segment, and [Writer.Checkpoint] returns one.
type Snapshot struct {
	Header history.Header
	// State is the [Follower]'s own. It is empty before the first record.
	State    []byte
	progress progress
	position position
}

// position is a place between two frames.
type position struct {
	Segment int
	Offset  int64
	// Blocks is the offset of the segment's first block.
	Blocks int64
	// Checksum is the one that comes just before Offset.
	Checksum [checksumBytes]byte
}

// storedSnapshot is the line of JSON that opens a snapshot's frame, which carries
// the format. The follower's state comes after it.
type storedSnapshot struct {
	Header    history.Header      `json:"header"`
	Calls     uint64              `json:"calls"`
	Digest    string              `json:"digest"`
	Watermark time.Duration       `json:"watermark"`
	LatestEnd time.Duration       `json:"latest_end"`
	Segment   int                 `json:"segment"`
	Offset    int64               `json:"offset"`
	Blocks    int64               `json:"blocks"`
	Checksum  [checksumBytes]byte `json:"checksum"`
}

func (s Snapshot) encode() ([]byte, error) {
	p, at := s.progress, s.position
	line, err := json.Marshal(storedSnapshot{s.Header, p.Calls, p.Digest, p.Watermark, p.LatestEnd, at.Segment, at.Offset, at.Blocks, at.Checksum})
	return encodeFrame(kindSnapshot, append(append(line, '\n'), s.State...)), err
}

// ParseSnapshot reads what [Writer.Checkpoint] returned.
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
	return Snapshot{s.Header, state, progress{s.Calls, s.Digest, s.Watermark, s.LatestEnd}, position{s.Segment, s.Offset, s.Blocks, s.Checksum}}, err
}
