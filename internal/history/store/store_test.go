package store

import (
	"errors"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// counter is a follower whose state is how many records it has seen.
type counter int

func (c *counter) Follow(records []history.Record, _ time.Duration) { *c += counter(len(records)) }

func (c *counter) MarshalBinary() ([]byte, error) { return []byte(strconv.Itoa(int(*c))), nil }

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
	checkpoint, err := w.Checkpoint()
	ok(t, err)
	ok(t, w.segments.file.Close())
	failed := w.Add(creates(2*blockRecords), time.Minute)
	_, checkpointErr := w.Checkpoint()
	for _, err := range []error{failed, w.Add(nil, time.Hour), checkpointErr, w.Finish()} {
		if !errors.Is(err, os.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}

	at, err := ParseSnapshot(checkpoint)
	ok(t, err)
	w, err = Resume(dir, at, 0, new(counter(10)))
	ok(t, err)
	ok(t, errors.Join(w.Add(creates(5), time.Hour), w.Finish()))
	reader, err := Open(dir)
	ok(t, err)
	read := 0
	ok(t, reader.Replay(func(records []history.Record, _ time.Duration) error {
		read += len(records)
		return nil
	}))
	if string(at.State) != "10" || read != 15 || reader.Unfinished() != "" || reader.Summary() != w.Summary() {
		t.Errorf("resumed at %q, and read %d records: %q, %+v", at.State, read, reader.Unfinished(), reader.Summary())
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
