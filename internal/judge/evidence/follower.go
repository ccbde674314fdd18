package evidence

import (
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/history/store"
)

// partTasks is how many tasks a part of the checker's state takes, beside those that
// have just changed. That many cost a small share of a tick.
const partTasks = 1024

// follower is the one way in which records reach a checker, live or read back.
type follower struct{ *check.Checker }

func (f *follower) Follow(records []history.Record, watermark time.Duration) {
	f.AddAll(records)
	if f.Advance(watermark); f.Followed() > manyTasks {
		collectSooner()
	}
}

// From manyTasks on, the checker is most of its process's memory. Checking makes little
// garbage, so the process can afford to collect that before its heap has doubled.
const manyTasks = 200_000

var collectSooner = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
})

func (f *follower) visit(records []history.Record, watermark time.Duration) error {
	f.Follow(records, watermark)
	return nil
}

func (f *follower) Save() func() store.Part {
	var saving *check.Saving
	return func() store.Part {
		if saving != nil {
			part := saving.Next(partTasks)
			return store.Part{Encode: part.Encode, Last: saving.Done()}
		}
		begun, first, err := f.Checker.Save(partTasks)
		saving = begun
		return store.Part{Encode: func() ([]byte, error) { return first, err }, Last: saving.Done()}
	}
}

func (f *follower) Load(part []byte, first bool) error {
	if !first {
		return f.RestoreNext(part)
	}
	restored, err := check.Restore(part)
	if err == nil {
		f.Checker = restored
	}
	return err
}
