// A checkpoint comes in parts, so that a checker with many tasks need not stand still
// for it. Each has the form of a whole one. The first has all but most of the tasks,
// and the others have only tasks, as they were when the first was made.

package check

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/stored"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Saving is a checkpoint that has been begun.
type Saving struct {
	tasks *registry
	// unsaved may also hold tasks that have been preserved since, or put to another use.
	unsaved []*task
}

// preserve copies a task for the checkpoint that is being saved.
func (in *shard) preserve(t *task) {
	saved := &stored.Task{ID: t.id}
	(&transfer{saving: true}).task(saved, t)
	in.preserved = append(in.preserved, saved)
}

// Save begins a checkpoint of the checker as it is now, and returns its first part, with
// about the given number of tasks. The one before it must be done.
func (c *Checker) Save(tasks int) (_ *Saving, first []byte, _ error) {
	c.flush()
	c.tasks.era++
	c.tasks.savedEra = c.tasks.era
	s := &Saving{&c.tasks, slices.AppendSeq(make([]*task, 0, c.tasks.size()), c.tasks.all)}
	// In the table's own order, they would pile up at the start of the smaller table that restores them.
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(s.unsaved), reflect.Swapper(s.unsaved))
	var saved stored.Checkpoint
	x := &transfer{saving: true}
	for k := range kindCount {
		x.kinds = append(x.kinds, k)
		saved.Memory.Findings.Tallies = append(saved.Memory.Findings.Tallies, stored.Tally{Name: k.String()})
	}
	x.header(&saved.Memory.HeaderJSON, &c.header)
	x.checker(&saved.Memory, c)
	saved.Agenda = make([]stored.Scheduled, len(c.inFlight))
	for i, e := range c.inFlight {
		saved.Agenda[i].At = e.at
		x.call(&saved.Agenda[i], &e.item.Call)
		c.tasks.touch(e.item.task)
	}
	saved.Tasks = s.take(tasks)
	first, err := saved.Encode()
	return s, first, errors.Join(x.err, err)
}

// Next returns a further part, with the tasks that have changed since the last, and up to the
// given number of others. It shares no memory with the checker, so any goroutine may encode it.
func (s *Saving) Next(tasks int) *stored.Checkpoint {
	return &stored.Checkpoint{Tasks: s.take(tasks)}
}

// Done reports whether every part has been returned.
func (s *Saving) Done() bool { return len(s.unsaved) == 0 }

func (s *Saving) take(tasks int) (taken []*stored.Task) {
	for ; len(s.unsaved) > 0 && tasks > 0; s.unsaved = s.unsaved[1:] {
		if t := s.unsaved[0]; t.era < s.tasks.savedEra {
			s.tasks.touch(t)
			tasks--
		}
	}
	for i := range s.tasks.shards {
		in := &s.tasks.shards[i]
		taken, in.preserved = append(taken, in.preserved...), nil
	}
	return taken
}

// MarshalBinary returns a checkpoint in one part, in size proportional to the live tasks.
func (c *Checker) MarshalBinary() ([]byte, error) {
	c.flush()
	_, whole, err := c.Save(c.tasks.size())
	return whole, err
}

// Restore reads a checkpoint's first part. Once [Checker.RestoreNext] has had the others, the
// checker goes on exactly as the one that made them would have. OnWait must be called again.
func Restore(first []byte) (*Checker, error) {
	saved, err := stored.Decode(first)
	if err != nil {
		return nil, err
	}
	x := new(transfer)
	for _, tally := range saved.Memory.Findings.Tallies {
		k, known := kindNamed(tally.Name)
		if !known {
			return nil, fmt.Errorf("the checker's checkpoint counts %q, which this leasesoak does not know", tally.Name)
		}
		x.kinds = append(x.kinds, k)
	}
	var header history.Header
	x.header(&saved.Memory.HeaderJSON, &header)
	c := New(header)
	x.checker(&saved.Memory, c)
	x.restoreTasks(saved, c)
	for i := range saved.Agenda {
		k := new(call)
		if x.call(&saved.Agenda[i], &k.Call); isEmptyPoll(&k.Record) {
			c.emptyPolls++
		} else if !isRefusedDuplicate(&k.Record) {
			if k.task = c.tasks.get(k.Task); k.task == nil {
				return nil, errors.New("the checker's checkpoint has a call without its task")
			}
			if k.task.pending++; k.Slot != model.NoSlot {
				k.task.Seat(&k.Call, k.Slot)
			}
		}
		c.inFlight.push(saved.Agenda[i].At, k.Number, k)
	}
	return c, x.err
}

// RestoreNext reads a further part.
func (c *Checker) RestoreNext(part []byte) error {
	saved, err := stored.Decode(part)
	if err != nil {
		return err
	}
	x := new(transfer)
	x.restoreTasks(saved, c)
	return x.err
}

func (x *transfer) restoreTasks(saved *stored.Checkpoint, c *Checker) {
	for _, s := range saved.Tasks {
		t := c.tasks.newTask(&history.Record{Task: s.ID}, 0)
		if x.task(s, t); t.offer.queued != model.Forever {
			c.offers.free.add(t, t.id, t.offer.queued)
		}
		c.tasks.put(t)
	}
}
