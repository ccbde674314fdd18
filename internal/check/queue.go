package check

import "time"

// queue is a binary heap by time. It sits on every call's path, where
// container/heap's indirect comparisons would show.
type queue[T any] []entry[T]

type entry[T any] struct {
	turn
	item T
}

// turn is a place in a queue.
type turn struct {
	at time.Duration
	// order breaks ties, so that a restored checker pops as the original would.
	order uint64
}

func (t turn) before(other turn) bool {
	return t.at < other.at || t.at == other.at && t.order < other.order
}

// due reports whether an item's time is before limit.
func (q queue[T]) due(limit time.Duration) bool { return len(q) > 0 && q[0].at < limit }

func (q *queue[T]) push(at time.Duration, order uint64, item T) {
	*q = append(*q, entry[T]{})
	q.fill(len(*q)-1, entry[T]{turn{at, order}, item})
}

func (q *queue[T]) pop() T {
	heap := *q
	item, last := heap[0].item, heap[len(heap)-1]
	heap[len(heap)-1] = entry[T]{}
	heap = heap[:len(heap)-1]
	if *q = heap; len(heap) == 0 {
		return item
	}
	// The hole goes down to a leaf. The entry that then fills it comes from a leaf
	// and seldom rises, so this takes half the usual comparisons.
	hole := 0
	for child := 1; child < len(heap); child = 2*hole + 1 {
		if child+1 < len(heap) && heap[child+1].before(heap[child].turn) {
			child++
		}
		heap[hole], hole = heap[child], child
	}
	heap.fill(hole, last)
	return item
}

// fill moves a hole at a leaf up to where e belongs, and puts e there.
func (q queue[T]) fill(hole int, e entry[T]) {
	for hole > 0 && e.before(q[(hole-1)>>1].turn) {
		q[hole], hole = q[(hole-1)>>1], (hole-1)>>1
	}
	q[hole] = e
}
