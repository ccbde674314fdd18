package check

import (
	"cmp"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

const (
	// keptFinished is how many finished tasks keep their calls, for witnesses.
	keptFinished = 1024
	// keptDoubtful is how many tasks are followed that may be gone for good.
	keptDoubtful = 8192
	// compactEvery is how many tasks retire between compactions of the sets.
	compactEvery = 1 << 16
	// shardCount is the most cores that can share the tasks, and maxSpare the most
	// retired tasks whose room each shard keeps.
	shardBits  = 4
	shardCount = 1 << shardBits
	maxSpare   = 512
)

// registry holds the live tasks in full, and each retired one as a bit or two.
type registry struct {
	shards [shardCount]shard
	count  uint64
	// finished and doubtful are the lines in which tasks wait to retire.
	finished, doubtful []history.TaskID
	// A retired task was completed unless it is also in one of the other sets:
	// invalidated, dead, ended (finished in any way) or forgotten (in any state).
	retired, invalidated, dead, ended, forgotten *roaring64.Bitmap

	retirements int
	// era counts the checkpoints begun.
	era uint32
}

// shard is some of the live tasks. No two cores use one at the same time.
type shard struct {
	live  map[history.TaskID]*task
	spare []*task
	// preserved has tasks as they were when the checkpoint was begun, until it takes them.
	preserved []preservedTask
}

// scatter mixes an id, so that its highest bits depend on all of it.
func scatter(id history.TaskID) uint64 { return uint64(id) * 0x9e3779b97f4a7c15 }

func shardNumber(id history.TaskID) int { return int(scatter(id) >> (64 - shardBits)) }

func (g *registry) shardOf(id history.TaskID) *shard { return &g.shards[shardNumber(id)] }

// get returns a live task, or nil. It may then be changed.
func (g *registry) get(id history.TaskID) *task { return g.preserved(g.shardOf(id).live[id]) }

func (g *registry) put(t *task) {
	in := g.shardOf(t.id)
	if in.live == nil {
		in.live = map[history.TaskID]*task{}
	}
	in.live[t.id] = t
}

// all yields the live tasks, only to be read.
func (g *registry) all(yield func(*task) bool) {
	for i := range g.shards {
		for _, t := range g.shards[i].live {
			if !yield(t) {
				return
			}
		}
	}
}

func (g *registry) size() (tasks int) {
	for i := range g.shards {
		tasks += len(g.shards[i].live)
	}
	return tasks
}

func newRegistry() registry {
	return registry{
		retired: roaring64.New(), invalidated: roaring64.New(), dead: roaring64.New(), ended: roaring64.New(), forgotten: roaring64.New(),
	}
}

// taskOf returns a record's task, brought up to the present.
func (c *Checker) taskOf(r *history.Record) *task {
	t := c.tasks.get(r.Task)
	if t == nil {
		t = c.register(r)
	}
	c.catchUp(t)
	t.LastStart, t.log.Target = c.model.Now, cmp.Or(t.log.Target, r.TargetTask)
	return t
}

// register starts to follow a task, from the little that is kept of it if it had retired.
func (c *Checker) register(r *history.Record) *task {
	t, g, id := c.tasks.newTask(r, c.model.Now), &c.tasks, uint64(r.Task)
	g.put(t)
	if t.judged = g.retired.Contains(id); !t.judged {
		g.count++
	}
	creates := r.Event == history.NoEvent && r.Op.Role() == fabric.RoleCreate
	switch {
	case !t.judged && (creates || c.header.Complete && c.model.Around.GapEnd == model.Never && c.header.Has(fabric.OpCreate)):
		t.StartAbsent()
		t.log.Whole = true
		return t
	case !t.judged || g.forgotten.CheckedRemove(id):
		c.model.Forget(&t.Task, model.LongAgo)
		t.CreateUnseen = true
		return t
	case g.ended.CheckedRemove(id):
		if t.StartFinished(fabric.StatusCompleted, fabric.StatusInvalidated); c.model.Promised.Attempts > 0 {
			t.StartFinished(fabric.StatusDead)
		}
	case g.dead.CheckedRemove(id):
		t.StartFinished(fabric.StatusDead)
	case g.invalidated.CheckedRemove(id):
		t.StartFinished(fabric.StatusInvalidated)
	default:
		t.StartFinished(fabric.StatusCompleted)
	}
	t.log.Recalled, t.seenFinished = t.States[0].Status, true
	return t
}

// rest lines an idle task up to retire, if nothing more may be heard of it.
func (c *Checker) rest(t *task) {
	if t.pending > 0 {
		return
	}
	switch finished := t.Statuses().AllFinished(); {
	case finished && !t.inFinishedLine:
		t.inFinishedLine = true
		if oldest := c.tasks.lineUp(&c.tasks.finished, t, keptFinished); oldest != nil {
			oldest.inFinishedLine = false
			c.retire(oldest)
		}
	case !finished && !t.inDoubtfulLine && c.mayBeGone(t):
		t.inDoubtfulLine = true
		if oldest := c.tasks.lineUp(&c.tasks.doubtful, t, keptDoubtful); oldest != nil {
			oldest.inDoubtfulLine = false
			c.retire(oldest)
		}
	}
}

// lineUp adds a task to a line, and returns the one that this pushes out.
func (g *registry) lineUp(line *[]history.TaskID, t *task, length int) *task {
	*line = append(*line, t.id)
	if len(*line) <= length {
		return nil
	}
	oldest := (*line)[0]
	*line = (*line)[1:]
	return g.get(oldest)
}

func (c *Checker) retire(t *task) {
	if t.pending > 0 || !c.mayBeGone(t) {
		return
	}
	g, id := &c.tasks, uint64(t.id)
	switch may := t.Statuses(); {
	case !t.seenFinished || !may.AllFinished():
		g.forgotten.Add(id)
	case may.Only(fabric.StatusCompleted):
	case may.Only(fabric.StatusInvalidated):
		g.invalidated.Add(id)
	case may.Only(fabric.StatusDead):
		g.dead.Add(id)
	default:
		g.ended.Add(id)
	}
	g.retired.Add(id)
	if g.retirements++; g.retirements%compactEvery == 0 {
		g.retired.RunOptimize()
	}
	c.groups.abandon(c, t, t.group)
	c.values.abandon(c, t, t.value)
	c.forget(t)
	in := g.shardOf(t.id)
	if delete(in.live, t.id); len(in.spare) < maxSpare {
		in.spare = append(in.spare, t)
	}
}

func (c *Checker) forget(t *task) {
	for _, w := range c.watchers {
		w.forget(t)
	}
}
