package check

import (
	"cmp"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

const (
	// keptFinished is how many finished tasks keep their calls, for witnesses.
	keptFinished = 1024
	// keptDoubtful is how many tasks are followed that may be gone for good. Only the last
	// keptQuiet of them are once no call has come for a lease and quietAfter more, or a long
	// run's memory would grow for hours.
	keptDoubtful, keptQuiet = 8192, 1024
	quietAfter              = 10 * time.Minute
	// compactEvery is how many tasks retire between compactions of the sets, after which adding is slower for a while.
	compactEvery = 1 << 20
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

	// departures counts the tasks that have left the line of the finished.
	departures, retirements int
	// read is kept only so that fetching is not optimised away.
	read time.Duration
	// A new era begins whenever all tasks have been looked at, and savedEra began with
	// the latest checkpoint: see [registry.touch].
	era, savedEra uint32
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
	switch g, finished := &c.tasks, t.Statuses().AllFinished(); {
	case finished && !t.inFinishedLine:
		t.inFinishedLine = true
		c.lineUpFinished(t.id)
	case !finished && !t.inDoubtfulLine && c.mayBeGone(t):
		t.inDoubtfulLine, g.doubtful = true, append(g.doubtful, t.id)
		for len(g.doubtful) > keptDoubtful || len(g.doubtful) > keptQuiet && c.isQuiet(g.doubtful[0]) {
			if oldest := g.takeOldest(&g.doubtful); oldest != nil {
				oldest.inDoubtfulLine = false
				c.retire(oldest)
			}
		}
	}
}

// lineUpFinished adds a task to the line of the finished, which the oldest then leaves if it is full.
func (c *Checker) lineUpFinished(id history.TaskID) {
	g := &c.tasks
	if g.finished = append(g.finished, id); len(g.finished) <= keptFinished {
		return
	}
	if g.departures++; g.departures%fetchSize == 0 {
		g.fetchRetiring()
	}
	if oldest := g.takeOldest(&g.finished); oldest != nil {
		oldest.inFinishedLine = false
		c.retire(oldest)
	}
}

// fetchRetiring brings the next tasks to retire into the cache together: see [helper.fetch].
func (g *registry) fetchRetiring() {
	var next [fetchSize]*task
	for n, id := range g.finished[:fetchSize] {
		next[n] = g.shardOf(id).lookUp(id)
	}
	for _, t := range next {
		if t != nil {
			g.read += t.glance()
		}
	}
}

// takeOldest shortens a line, and returns the task that led it if that is still live.
func (g *registry) takeOldest(line *[]history.TaskID) *task {
	oldest := (*line)[0]
	*line = (*line)[1:]
	return g.get(oldest)
}

// isQuiet reports whether a doubtful task has long gone unmentioned, or is doubtful no more.
func (c *Checker) isQuiet(id history.TaskID) bool {
	t := c.tasks.shardOf(id).lookUp(id)
	return t == nil || !c.mayBeGone(t) || model.Plus(t.LastStart+quietAfter, c.model.LongestLease) < c.model.Now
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
	c.model.Keep(&t.Task, nil)
	g.remove(t)
}

func (c *Checker) forget(t *task) {
	for _, w := range c.watchers {
		w.forget(t)
	}
}
