package check

import (
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

// task is what is known of one task.
type task struct {
	ID         history.TaskID
	TargetTask string
	// Name is the user's own, if the history came from a file.
	Name   string
	States []state
	// First and LastStart are the starts of its first and newest records.
	First, LastStart time.Duration
	// Seen is the time up to which States allow for what went on around the task.
	Seen time.Duration
	// Horizon is the latest end of a refusal or a read.
	Horizon time.Duration
	// Changed is when the last call that may have changed it was over.
	Changed time.Duration
	// Locked is the end of the last refusal that was slow enough to have kept
	// the task from claimers.
	Locked time.Duration
	// Inferred is when an answer last ruled out a state on the grounds that no
	// other claim had been made.
	Inferred time.Duration
	// Shortest and Longest bound its leases' lengths.
	Shortest, Longest time.Duration
	// Expiry is the latest that the last answered lease ran to, or never if it
	// was given up. EarlyExpiry is the earliest.
	Expiry, EarlyExpiry time.Duration
	// Ripens is its time in the ripening queue, as of the last checkpoint.
	Ripens    time.Duration
	Claimants []claimant
	Works     []work
	Quote     *quote
	Excuse    *excuse
	Trail     trail

	// Exists says that some answer showed the task.
	Exists bool
	// Judged says that a call on it has ended.
	Judged bool
	// Unborn says that its create may be missing from the history.
	Unborn bool
	// Granted says that some claim of it was answered ok, and Tokened that one
	// carried a token.
	Granted, Tokened bool
	// AnyClaimant says that Claimants may be incomplete.
	AnyClaimant bool
	// Sealed says that some answer showed it finished, which takes no inference.
	Sealed bool
	// Stuck says that it has been reported as unoffered, and Overdue that it
	// would have been, had no lost claim been there to explain it.
	Stuck, Overdue bool
	// Finished and Doubted say that it waits in the registry's line of that name.
	Finished, Doubted bool

	slots    [slotCount]*call
	occupied uint32
	// pending counts its calls on the agenda.
	pending int
	// place is where it is in the ripening queue.
	place int
}

func (t *task) moved(place int) { t.place = place }

func (t *task) seat(k *call, slot int) {
	k.Slot, t.slots[slot] = slot, k
	t.occupied |= 1 << slot
}

func (t *task) unseat(k *call) {
	bit := k.bit()
	for i := range t.States {
		s := &t.States[i]
		s.Done, s.Excused, s.Stale = s.Done&^bit, s.Excused&^uint8(bit), s.Stale&^uint8(bit)
	}
	t.occupied &^= 1 << k.Slot
	t.slots[k.Slot], k.Slot = nil, noSlot
}

func (t *task) name() string {
	if t.Name != "" {
		return t.Name
	}
	return t.ID.String()
}

// touch returns a record's task, brought up to the present.
func (c *Checker) touch(r *history.Record) *task {
	t := c.Tasks.Live[r.Task]
	if t == nil {
		t = c.enrol(r)
	}
	c.catchUp(t)
	t.LastStart = c.Now
	if t.TargetTask == "" {
		t.TargetTask = r.TargetTask
	}
	return t
}

func (c *Checker) newTask(r *history.Record) *task {
	var t *task
	if last := len(c.spareTasks) - 1; last >= 0 {
		t, c.spareTasks = c.spareTasks[last], c.spareTasks[:last]
		*t = task{States: t.States[:0], Claimants: t.Claimants[:0], Trail: trail{Entries: t.Trail.Entries[:0]}}
	} else {
		t = new(task)
	}
	t.ID, t.First, t.LastStart, t.Seen, t.Shortest = r.Task, c.Now, c.Now, c.Now, forever
	t.Horizon, t.Changed, t.Locked, t.Inferred, t.Expiry, t.Trail.Lost = never, never, never, never, never, never
	if r.Names != nil {
		t.Name = r.Names.Task
	}
	return t
}
