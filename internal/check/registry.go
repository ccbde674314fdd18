package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

const (
	// keptFinished is how many finished tasks keep their calls, for witnesses.
	keptFinished = 1024
	// keptDoubted is how many tasks are followed that may be gone for good.
	keptDoubted = 8192
	// compactEvery is how many tasks retire between compactions of the sets.
	compactEvery = 1 << 16
	maxSpare     = 1024
)

// registry holds the live tasks in full, and each retired one as a bit or two.
type registry struct {
	Live  map[history.TaskID]*task
	Count uint64
	// Finished and Doubted are the lines in which tasks wait to retire.
	Finished, Doubted []history.TaskID
	// A retired task was completed unless it is also in one of the other sets:
	// Invalidated, Ended (finished either way) or Forgotten (in any state).
	Retired, Invalidated, Ended, Forgotten *roaring64.Bitmap

	retirements int
}

func newRegistry() registry {
	return registry{
		Live:    map[history.TaskID]*task{},
		Retired: roaring64.New(), Invalidated: roaring64.New(), Ended: roaring64.New(), Forgotten: roaring64.New(),
	}
}

// enrol starts to follow the task of a record.
func (c *Checker) enrol(r *history.Record) *task {
	t := c.newTask(r)
	c.Tasks.Live[t.ID] = t
	if c.Tasks.Retired.Contains(uint64(t.ID)) {
		c.recall(t)
		return t
	}
	c.Tasks.Count++
	creates := r.Event == history.NoEvent && r.Op == fabric.OpCreate
	if creates || c.Header.Complete && c.Ambient.Gap == never && !c.lacks(fabric.OpCreate) {
		t.startAbsent()
	} else {
		t.States, t.Unborn, t.AnyClaimant = c.anyStates(longAgo), true, true
	}
	return t
}

// recall takes a retired task back, with the little that was kept of it.
func (c *Checker) recall(t *task) {
	id, last := uint64(t.ID), marksAt(longAgo)
	t.Judged, t.AnyClaimant = true, true
	switch {
	case c.Tasks.Forgotten.CheckedRemove(id):
		t.States, t.Unborn = c.anyStates(longAgo), true
		return
	case c.Tasks.Ended.CheckedRemove(id):
		t.States = append(t.States, state{Phase: completed, Last: last}, state{Phase: invalidated, Last: last})
	case c.Tasks.Invalidated.CheckedRemove(id):
		t.States = append(t.States, state{Phase: invalidated, Last: last})
	default:
		t.States = append(t.States, state{Phase: completed, Last: last})
	}
	t.Trail.Recalled, t.Sealed = t.States[0].Phase, true
}

// rest lines an idle task up to retire, if nothing more may be heard of it.
func (c *Checker) rest(t *task) {
	if t.pending > 0 {
		return
	}
	switch may := phasesOf(t.States); {
	case may.allFinished() && !t.Finished:
		t.Finished = true
		if oldest := c.Tasks.lineUp(&c.Tasks.Finished, t, keptFinished); oldest != nil {
			oldest.Finished = false
			c.retire(oldest)
		}
	case !may.allFinished() && t.doubtful() && !t.Doubted:
		t.Doubted = true
		if oldest := c.Tasks.lineUp(&c.Tasks.Doubted, t, keptDoubted); oldest != nil {
			oldest.Doubted = false
			c.retire(oldest)
		}
	}
}

// lineUp adds a task to a line, and returns the one that this pushes out.
func (g *registry) lineUp(line *[]history.TaskID, t *task, length int) *task {
	*line = append(*line, t.ID)
	if len(*line) <= length {
		return nil
	}
	oldest := (*line)[0]
	*line = (*line)[1:]
	return g.Live[oldest]
}

func (t *task) doubtful() bool { return t.Stuck || phasesOf(t.States).mayBeGone() }

func (c *Checker) retire(t *task) {
	if t.pending > 0 || !t.doubtful() {
		return
	}
	g, id := &c.Tasks, uint64(t.ID)
	switch may := phasesOf(t.States); {
	case !t.Sealed:
		g.Forgotten.Add(id)
	case may.only(completed):
	case may.only(invalidated):
		g.Invalidated.Add(id)
	case may.allFinished():
		g.Ended.Add(id)
	default:
		g.Forgotten.Add(id)
	}
	g.Retired.Add(id)
	if g.retirements++; g.retirements%compactEvery == 0 {
		g.Retired.RunOptimize()
	}
	c.unwatch(t)
	delete(g.Live, t.ID)
	if len(c.spareTasks) < maxSpare {
		c.spareTasks = append(c.spareTasks, t)
	}
}

// Stats is the checker's state at a glance.
type Stats struct {
	// Backlog counts the tasks that wait for a claim, and Held those under a lease.
	Backlog, Held int
	Violations    uint64
}

// Stats returns the current counts, in one pass over the live tasks.
func (c *Checker) Stats() Stats {
	var stats Stats
	for _, count := range c.Findings.Count[:invariantCount] {
		stats.Violations += count
	}
	for _, t := range c.Tasks.Live {
		switch {
		case t.Expiry > c.Reached:
			stats.Held++
		case !t.doubtful():
			stats.Backlog++
		}
	}
	return stats
}

// Task is a task as the history and the target name it.
type Task struct {
	ID         history.TaskID
	TargetTask string
	// Doubtful says that the task may be finished already, or has been reported
	// as lost or unoffered, so that waiting for it may be in vain.
	Doubtful bool
}

// Unresolved returns the time until which something of unknown effect may still
// change a task that is waited for: a call that got no answer, a gap or a fault.
func (c *Checker) Unresolved() time.Duration {
	until := never
	for _, t := range c.Tasks.Live {
		if !t.unfinished() || t.Stuck {
			continue
		}
		until = max(until, c.Ambient.Until, c.Ambient.Fault, t.Changed)
		for _, k := range t.slots[firstOptional:] {
			if k != nil {
				until = max(until, c.reach(k))
			}
		}
	}
	return until
}

func (t *task) unfinished() bool { return t.Exists && !phasesOf(t.States).allFinished() }

// Unfinished lists, by id, the tasks that exist and are not known to be finished.
func (c *Checker) Unfinished() []Task {
	var tasks []Task
	for _, t := range c.Tasks.Live {
		if t.unfinished() {
			tasks = append(tasks, Task{t.ID, t.TargetTask, t.doubtful() || c.Ambient.Gap >= t.Seen})
		}
	}
	slices.SortFunc(tasks, func(a, b Task) int { return cmp.Compare(a.ID, b.ID) })
	return tasks
}
