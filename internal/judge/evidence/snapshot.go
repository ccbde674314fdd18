package evidence

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"time"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
)

// progress is how far a history has come.
type progress struct {
	Calls uint64 `json:"calls"`
	// Digest chains the header and every block.
	Digest    string        `json:"digest"`
	Watermark time.Duration `json:"watermark"`
	// LatestEnd is when the last of the records so far ended.
	LatestEnd time.Duration `json:"latest_end"`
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

// snapshot is all that it takes to go on from a point in a history. One opens
// each segment, and one is the state that [Resume] takes.
type snapshot struct {
	Header history.Header `json:"header"`
	progress
	position
	// checkpoint is the checker's; there is none before the first record.
	checkpoint []byte
}

// position is a place between two frames.
type position struct {
	Segment int   `json:"segment"`
	Offset  int64 `json:"offset"`
	// Blocks is the offset of the segment's first block.
	Blocks int64 `json:"blocks"`
	// Checksum is the one that comes just before Offset.
	Checksum [checksumBytes]byte `json:"checksum"`
}

func (s snapshot) encode() ([]byte, error) {
	line, err := json.Marshal(s)
	return encodeFrame(kindSnapshot, append(append(line, '\n'), s.checkpoint...)), err
}

func readSnapshot(frames *frameReader) (snapshot, error) {
	var s snapshot
	if frames.left == 0 {
		return s, errTorn
	}
	kind, payload, err := frames.next()
	if err != nil {
		return s, err
	}
	if kind != kindSnapshot {
		return s, errors.New("its beginning is missing")
	}
	line, checkpoint, _ := bytes.Cut(payload, []byte("\n"))
	s.checkpoint = checkpoint
	err = json.Unmarshal(line, &s)
	return s, err
}

func (s snapshot) checker() (*check.Checker, error) {
	if len(s.checkpoint) == 0 {
		return check.New(s.Header), nil
	}
	return check.Restore(s.checkpoint)
}

// feed is the one way in which records reach a checker, live or read back.
func feed(checker *check.Checker, records []history.Record, watermark time.Duration) {
	for i := range records {
		checker.Add(&records[i])
	}
	checker.Advance(watermark)
}

func restore(state []byte) (snapshot, *check.Checker, error) {
	at, err := readSnapshot(newFrameReader(bytes.NewReader(state), int64(len(state))))
	if err != nil {
		return at, nil, err
	}
	checker, err := at.checker()
	return at, checker, err
}
