package soak

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/history/store"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
)

// changedExamples is how many of the tasks that changed are named in the result.
const changedExamples = 3

// testMemory reads every task, disturbs the target as the scenario says, and
// reads them all again. The checker judges these reads too, but it must allow a
// fabric to delete finished tasks; here what was read must be read again.
func (s *Soak) testMemory(ctx context.Context, workload cohort.Workload) error {
	settlers, canRead := workload.(cohort.StatusReader)
	if !canRead {
		return errors.New("this workload cannot read tasks back, so it cannot test the target's memory")
	}
	j := s.judge.Load()
	var mutex sync.Mutex
	var existed uint64
	var before [fabric.StatusMissing + 1]roaring64.Bitmap
	err := s.readAll(ctx, settlers, func(task fabric.Task, status fabric.Status) {
		mutex.Lock()
		defer mutex.Unlock()
		if before[status].Add(task.Key.Number); status != fabric.StatusMissing {
			existed++
		}
	})
	if err == nil {
		err = j.Disturb(ctx, func() error { return s.disturb(ctx) })
	}
	if err != nil {
		return err
	}
	amnesia := new(result.Amnesia)
	err = s.readAll(ctx, settlers, func(task fabric.Task, after fabric.Status) {
		mutex.Lock()
		defer mutex.Unlock()
		for was := fabric.StatusProposed; was < fabric.StatusMissing; was++ {
			if !before[was].Contains(task.Key.Number) {
				continue
			}
			amnesia.Compared++
			if lapsed := was == fabric.StatusClaimed && after == fabric.StatusOpen; after != was && !lapsed {
				if amnesia.Changed++; len(amnesia.Examples) < changedExamples {
					amnesia.Examples = append(amnesia.Examples, fmt.Sprintf("task %q read %v and then %v", task.ID, was, after))
				}
			}
		}
	})
	if amnesia.Compared < existed {
		j.Doubt(fmt.Sprintf("only %d of %d tasks could be read again after the target was disturbed", amnesia.Compared, existed))
	}
	j.NoteAmnesia(amnesia)
	return err
}

func (s *Soak) disturb(ctx context.Context) error {
	for _, command := range s.live().Settle.Commands {
		if err := s.command(command, "settle.log"); err != nil {
			return err
		}
	}
	if s.live().Settle.Restart {
		return s.target.Load().Fleet.Restart(ctx)
	}
	return nil
}

// readAll reads each task whose create is in the history that is kept.
func (s *Soak) readAll(ctx context.Context, settlers cohort.StatusReader, read func(fabric.Task, fabric.Status)) error {
	var historyErr error
	created := func(yield func(fabric.Task) bool) {
		historyErr = store.Replay(s.dir, func(records []history.Record, _ time.Duration) error {
			for _, entry := range records {
				isCreate := entry.Event == history.NoEvent && entry.Op == fabric.OpCreate && entry.Outcome == fabric.OK
				if isCreate && !yield(fabric.Task{ID: entry.TargetTask, Key: fabric.Key{Run: s.id.Run, Number: uint64(entry.Task)}}) {
					return context.Canceled
				}
			}
			return nil
		})
	}
	if err := s.judge.Load().Flush(ctx); err != nil {
		return err
	}
	if err := settlers.ReadBack(ctx, created, time.Duration(s.live().MaxOutage), read); err != nil {
		return err
	}
	return historyErr
}
