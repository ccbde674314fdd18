package store

import (
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// counter is a follower whose state is how many records it has seen. It saves that in
// three parts, and knows it again only from all three.
type counter struct{ seen, parts int }

func (c *counter) Follow(records []history.Record, _ time.Duration) { c.seen += len(records) }

func (c *counter) Save() func() Part {
	seen, parts := c.seen, 0
	return func() Part {
		parts++
		return Part{func() ([]byte, error) { return []byte(strconv.Itoa(seen)), nil }, parts == 3}
	}
}

func (c *counter) Load(part []byte, first bool) (err error) {
	if c.parts++; first {
		*c = counter{parts: 1}
	}
	if c.parts == 3 {
		c.seen, err = strconv.Atoi(string(part))
	}
	return err
}

func commit(t *testing.T, w *Writer) Snapshot {
	t.Helper()
	checkpoint, err := w.Checkpoint()
	ok(t, err)
	data, err := checkpoint.Commit()
	ok(t, err)
	at, err := ParseSnapshot(data)
	ok(t, err)
	return at
}

// A kill may come at any time after a commit, and leave any part of what was written since.
func TestAKillAtAnyPointLosesNothingThatWasCommitted(t *testing.T) {
	const maxBytes = 4000
	random, dir, follower := rand.New(rand.NewPCG(1, 1)), t.TempDir(), new(counter)
	w, err := Create(dir, history.Header{}, maxBytes, follower)
	ok(t, err)
	add := func() {
		for range random.IntN(3) {
			records := creates(1 + random.IntN(600))
			for i := range records {
				records[i].Agent = history.AgentID(random.IntN(1 << 16))
			}
			ok(t, w.Add(records, 0))
			w.flush()
		}
	}
	killedSaving := 0
	for range 60 {
		add()
		at, want := commit(t, w), follower.seen
		add()
		// The next checkpoint is begun, and never committed.
		_, err := w.Checkpoint()
		ok(t, errors.Join(err, w.Close()))
		if last := w.segments.position; last.Segment == at.position.Segment {
			ok(t, os.Truncate(w.segments.file.Name(), at.position.Offset+random.Int64N(last.Offset-at.position.Offset+1)))
		}
		follower = new(counter)
		if w, err = Resume(dir, at, maxBytes, follower); err != nil || follower.seen != want {
			t.Fatalf("resumed at %d of %d records: %v", follower.seen, want, err)
		}
		reader, err := Open(dir)
		ok(t, err)
		read := new(counter)
		ok(t, errors.Join(reader.Load(read), reader.Replay(func(records []history.Record, watermark time.Duration) error {
			read.Follow(records, watermark)
			return nil
		})))
		if segments, _ := w.segments.folder.segments(); read.seen != want || len(segments) > 4 {
			t.Fatalf("read %d of %d records from segments %v", read.seen, want, segments)
		}
		if at.Saving() {
			killedSaving++
		}
	}
	if ok(t, w.Close()); killedSaving < 10 || w.Summary().DroppedCalls == 0 {
		t.Errorf("%d kills while saving, and %+v", killedSaving, w.Summary())
	}
}

func creates(count int) []history.Record {
	records := make([]history.Record, count)
	for i := range records {
		records[i] = history.Record{Op: fabric.OpCreate, Outcome: fabric.OK, Task: history.TaskID(i + 1), Start: time.Duration(i), End: time.Duration(i)}
	}
	return records
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFailedWriteIsReturnedForGood(t *testing.T) {
	dir := t.TempDir()
	w, err := Create(dir, history.Header{}, 0, new(counter))
	ok(t, err)
	ok(t, w.Add(creates(10), time.Second))
	at := commit(t, w)
	ok(t, w.segments.file.Close())
	failed := w.Add(creates(2*blockRecords), time.Minute)
	_, checkpointErr := w.Checkpoint()
	for _, err := range []error{failed, w.Add(nil, time.Hour), checkpointErr, w.Finish()} {
		if !errors.Is(err, os.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}

	follower := new(counter)
	w, err = Resume(dir, at, 0, follower)
	ok(t, err)
	ok(t, errors.Join(w.Add(creates(5), time.Hour), w.Finish()))
	reader, err := Open(dir)
	ok(t, err)
	read := 0
	ok(t, reader.Replay(func(records []history.Record, _ time.Duration) error {
		read += len(records)
		return nil
	}))
	if follower.seen != 15 || read != 15 || reader.Unfinished() != "" || reader.Summary() != w.Summary() {
		t.Errorf("followed %d and read %d records: %q, %+v", follower.seen, read, reader.Unfinished(), reader.Summary())
	}
}

// Checksums stop random damage, so the blocks here come with good ones.
func FuzzBlock(f *testing.F) {
	seed := block{creates(10), []mark{{4, time.Second}, {6, time.Minute}}}
	f.Add(seed.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		var b block
		visited := 0
		err := b.replay(data, func(records []history.Record, _ time.Duration) error {
			visited += len(records)
			return nil
		})
		if _, bad := errors.AsType[BadInput](err); err != nil && !bad || visited > len(data) {
			t.Fatalf("%d records from %d bytes, %v", visited, len(data), err)
		}
	})
}
