package responder

import (
	"container/heap"
	"errors"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/leasesoak/leasesoak/fabric"
)

var (
	errNotFound = errors.New("the task is not found")
	errRefused  = errors.New("the task is not in a state for that")
)

// task is an unfinished task. Times are Unix microseconds.
type task struct {
	id uint64
	// title and body are JSON strings, kept as they came.
	title, body string
	holder      string
	status      fabric.Status
	generation  uint64
	// freeAt is when it was admitted or released, or when its lease ends.
	freeAt int64
	queue  *queue
	index  int
}

// queue is a heap of one domain's admitted and claimed tasks, the one free soonest on top.
type queue struct {
	domain string
	tasks  []*task
}

func (q *queue) Len() int           { return len(q.tasks) }
func (q *queue) Less(i, j int) bool { return q.tasks[i].freeAt < q.tasks[j].freeAt }

func (q *queue) Swap(i, j int) {
	q.tasks[i], q.tasks[j] = q.tasks[j], q.tasks[i]
	q.tasks[i].index, q.tasks[j].index = i, j
}

func (q *queue) Push(added any) {
	added.(*task).index = len(q.tasks)
	q.tasks = append(q.tasks, added.(*task))
}

func (q *queue) Pop() any {
	last := q.tasks[len(q.tasks)-1]
	q.tasks[len(q.tasks)-1], q.tasks = nil, q.tasks[:len(q.tasks)-1]
	return last
}

// board holds the tasks. A finished one is forgotten: an id that was issued and
// is not live is completed, unless it is among the invalidated.
type board struct {
	lastID      uint64
	live        map[uint64]*task
	queues      map[string]*queue
	invalidated roaring64.Bitmap
}

func (b *board) create(domain, title, body string) *task {
	if b.queues[domain] == nil {
		b.queues[domain] = &queue{domain: domain}
	}
	b.lastID++
	created := &task{id: b.lastID, title: title, body: body, status: fabric.StatusProposed, queue: b.queues[domain]}
	b.live[created.id] = created
	return created
}

func (b *board) find(id uint64) (*task, error) {
	switch found := b.live[id]; {
	case found != nil:
		return found, nil
	case id == 0 || id > b.lastID:
		return nil, errNotFound
	case b.invalidated.Contains(id):
		return &task{id: id, status: fabric.StatusInvalidated}, nil
	}
	return &task{id: id, status: fabric.StatusCompleted}, nil
}

func (b *board) next(domain string, now int64) *task {
	if q := b.queues[domain]; q != nil && q.Len() > 0 && q.tasks[0].freeAt <= now {
		return q.tasks[0]
	}
	return nil
}

// change applies a call to one task.
func (b *board) change(t *task, c *call, now int64) error {
	queued := t.status == fabric.StatusOpen || t.status == fabric.StatusClaimed
	holds := t.status == fabric.StatusClaimed && now < t.freeAt && t.holder == c.holder && t.generation == c.generation
	switch {
	case c.tool == "get_task":
	case c.tool == "admit_task" && t.status == fabric.StatusProposed:
		t.status, t.freeAt = fabric.StatusOpen, now
		heap.Push(t.queue, t)
	case (c.tool == "claim" || c.tool == "claim_next") && queued && t.freeAt <= now:
		t.holder = c.holder
		t.generation++
		t.move(fabric.StatusClaimed, now+c.seconds*1e6)
	case c.tool == "heartbeat" && holds:
		t.move(fabric.StatusClaimed, now+c.seconds*1e6)
	case c.tool == "release" && holds:
		t.move(fabric.StatusOpen, now)
	case c.tool == "complete" && holds:
		b.finish(t, fabric.StatusCompleted)
	case c.tool == "invalidate_task" && t.queue != nil:
		b.invalidated.Add(t.id)
		b.finish(t, fabric.StatusInvalidated)
	default:
		return errRefused
	}
	return nil
}

func (t *task) move(status fabric.Status, freeAt int64) {
	t.status, t.freeAt = status, freeAt
	heap.Fix(t.queue, t.index)
}

func (b *board) finish(t *task, status fabric.Status) {
	if t.status != fabric.StatusProposed {
		heap.Remove(t.queue, t.index)
	}
	t.status = status
	delete(b.live, t.id)
}
