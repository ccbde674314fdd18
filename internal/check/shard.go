package check

import (
	"math/bits"
	"time"

	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/stored"
	"github.com/leasesoak/leasesoak/internal/history"
)

const (
	// shardCount is the most cores that can share the tasks.
	shardBits  = 4
	shardCount = 1 << shardBits
	// maxSpare is the most retired tasks whose room a shard keeps.
	maxSpare = 512
)

// shard is some of the live tasks. No two cores use one at the same time.
type shard struct {
	// table is a hash table with linear probing, at most half full. Unlike a map, it
	// takes one read of memory for a lookup, and a few milliseconds for a pass over a million.
	table []listing
	count int
	spare []*task
	// preserved has tasks as they were when the checkpoint was begun, until it takes them.
	preserved []*stored.Task
}

// listing is a live task, with what [Checker.Stats] last made of it.
type listing struct {
	id   history.TaskID
	task *task
	// It is held until expiry, and otherwise in the backlog from due on.
	expiry, due time.Duration
}

// unlooked is the expiry of a listing whose task may have changed.
const unlooked = model.LongAgo

// scatter mixes an id, so that its highest bits depend on all of it.
func scatter(id history.TaskID) uint64 { return uint64(id) * 0x9e3779b97f4a7c15 }

func shardNumber(id history.TaskID) int { return int(scatter(id) >> (64 - shardBits)) }

func (g *registry) shardOf(id history.TaskID) *shard { return &g.shards[shardNumber(id)] }

func (in *shard) home(id history.TaskID) int {
	home, _ := bits.Mul64(scatter(id)<<shardBits, uint64(len(in.table)))
	return int(home)
}

// place returns where a task is in the table, or would go.
func (in *shard) place(id history.TaskID) int {
	place := in.home(id)
	for in.table[place].id != id && in.table[place].task != nil {
		place = (place + 1) & (len(in.table) - 1)
	}
	return place
}

func (in *shard) lookUp(id history.TaskID) *task {
	if in.count == 0 {
		return nil
	}
	return in.table[in.place(id)].task
}

// get returns a live task, or nil. It may then be changed.
func (g *registry) get(id history.TaskID) *task { return g.touch(g.shardOf(id).lookUp(id)) }

// touch must come before any change to a task, unless it has had a call in flight since the
// last. So what is needed of all tasks can be had without stopping for them all.
func (g *registry) touch(t *task) *task {
	if t != nil && t.era != g.era {
		g.touchFirst(t)
	}
	return t
}

func (g *registry) touchFirst(t *task) {
	in := g.shardOf(t.id)
	if t.era < g.savedEra {
		in.preserve(t)
	}
	t.era, in.table[in.place(t.id)].expiry = g.era, unlooked
}

// put lists a task, in place of any with the same id.
func (g *registry) put(t *task) {
	in := g.shardOf(t.id)
	if old := in.table; 2*in.count >= len(old) {
		in.table = make([]listing, max(2*len(old), 2))
		for _, l := range old {
			if l.task != nil {
				in.table[in.place(l.id)] = l
			}
		}
	}
	l := &in.table[in.place(t.id)]
	if l.task == nil {
		in.count++
	}
	l.id, l.task, l.expiry = t.id, t, unlooked
}

func (g *registry) remove(t *task) {
	in := g.shardOf(t.id)
	// Whatever was pushed past the hole moves back into it.
	hole, mask := in.place(t.id), len(in.table)-1
	for next := (hole + 1) & mask; in.table[next].task != nil; next = (next + 1) & mask {
		if (next-in.home(in.table[next].id))&mask >= (next-hole)&mask {
			in.table[hole], hole = in.table[next], next
		}
	}
	if in.table[hole], in.count = (listing{}), in.count-1; len(in.spare) < maxSpare {
		in.spare = append(in.spare, t)
	}
}

// listings yields those of the live tasks.
func (g *registry) listings(yield func(*listing) bool) {
	for s := range g.shards {
		for i := range g.shards[s].table {
			if l := &g.shards[s].table[i]; l.task != nil && !yield(l) {
				return
			}
		}
	}
}

// all yields the live tasks, without touching them.
func (g *registry) all(yield func(*task) bool) {
	g.listings(func(l *listing) bool { return yield(l.task) })
}

func (g *registry) size() (tasks int) {
	for i := range g.shards {
		tasks += g.shards[i].count
	}
	return tasks
}
