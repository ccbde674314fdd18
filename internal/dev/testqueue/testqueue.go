// Package testqueue is a correct queue in memory whose capacity is known, for tests in
// testing/synctest's virtual time. It keeps nothing of a finished task. Only tests import it.
package testqueue

import (
	"container/list"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// Shape is what a queue offers, and how it runs out of capacity.
type Shape struct {
	// Each call takes one of the slots for the service time, or on average if it is uneven.
	Slots   int
	Service time.Duration
	Uneven  bool
	// CheapPolls makes a claim that finds nothing take a quarter of that.
	CheapPolls bool
	// Thrashes makes calls a third slower while they queue for over a quarter of a second.
	Thrashes bool
	// Crowding is the share by which calls get slower as their wait grows to a tenth of a second, as a database's do.
	Crowding float64
	// Sheds fails the calls that would wait for over a twentieth of a second.
	Sheds bool
	// Grants, if set, is the most tasks that it hands out in a second.
	Grants float64
	// Backoff, if set, is how long a failed task waits.
	Backoff time.Duration
	// ByID lets a task be claimed and read by its id.
	ByID bool
}

// Queue is a driver, and every agent's client.
type Queue struct {
	Shape
	// Network, if set, carries each call, and may delay it, drop it or lose its answer.
	Network func(ctx context.Context, call func() error) error
	// Slowness, if set, multiplies the service time of each call.
	Slowness func() float64
	// Busy is the time that calls took of the slots, and Granted the tasks handed out.
	Busy    time.Duration
	Granted int

	mutex     sync.Mutex
	random    *rand.Rand
	freeAt    []time.Time
	nextGrant time.Time
	created   int
	jobs      map[string]*job
	open      list.List
}

type job struct {
	task  fabric.Task
	token int
	held  bool
	until time.Time
	// place is its place among the open ones, if it is open.
	place *list.Element
}

// New returns an empty queue.
func New(shape Shape, seed uint64) *Queue {
	return &Queue{Shape: shape, random: rand.New(rand.NewPCG(seed, 2)), freeAt: make([]time.Time, shape.Slots), jobs: map[string]*job{}}
}

// Prepare implements [fabric.Driver].
func (q *Queue) Prepare(_ context.Context, run fabric.Run) (fabric.Profile, error) {
	profile := fabric.Profile{
		Lease: run.Lease, Tokens: true,
		Guarantees: fabric.Guarantees{Tolerance: time.Millisecond, RequestLifetime: time.Second, Backoff: q.Backoff, MaxBackoff: q.Backoff},
	}
	if q.Backoff == 0 {
		profile.Lacks = append(profile.Lacks, fabric.OpFail)
	}
	if !q.ByID {
		profile.Lacks = append(profile.Lacks, fabric.OpClaim, fabric.OpGet)
	}
	return profile, nil
}

// Open implements [fabric.Driver].
func (q *Queue) Open(context.Context, fabric.Run, fabric.Profile, fabric.Agent) (fabric.Client, error) {
	return q, nil
}

// Cleanup implements [fabric.Driver].
func (q *Queue) Cleanup(context.Context, fabric.Run, fabric.Profile) error { return nil }

// Close implements [fabric.Driver] and [fabric.Client].
func (q *Queue) Close() error { return nil }

// call carries a call over the network, and has it served.
func (q *Queue) call(ctx context.Context, polls bool, do func(*fabric.Answer) error) (answer fabric.Answer, err error) {
	serve := func() error { return q.serve(polls, func() error { return do(&answer) }) }
	if q.Network == nil {
		err = serve()
	} else {
		err = q.Network(ctx, serve)
	}
	if err != nil {
		return fabric.Answer{}, err
	}
	return answer, nil
}

// serve waits for a slot, and then makes the call take effect.
func (q *Queue) serve(polls bool, do func() error) error {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	soonest := slices.Index(q.freeAt, slices.MinFunc(q.freeAt, time.Time.Compare))
	wait, cost := max(time.Until(q.freeAt[soonest]), 0), q.Service
	if q.Slowness != nil {
		cost = time.Duration(q.Slowness() * float64(cost))
	}
	if q.Uneven {
		cost = time.Duration(q.random.ExpFloat64() * float64(cost))
	}
	if q.CheapPolls && polls && q.open.Len() == 0 {
		cost /= 4
	}
	if q.Thrashes && wait > time.Second/4 {
		cost += cost / 3
	}
	cost += time.Duration(q.Crowding * min(10*wait.Seconds(), 1) * float64(cost))
	if q.Sheds && wait > time.Second/20 || wait > 4*time.Second {
		return fabric.ErrFailed
	}
	q.freeAt[soonest], q.Busy = time.Now().Add(wait+cost), q.Busy+cost
	q.sleep(wait + cost)
	return do()
}

func (q *Queue) sleep(length time.Duration) {
	q.mutex.Unlock()
	defer q.mutex.Lock()
	time.Sleep(length)
}

func (q *Queue) after(wait time.Duration, do func()) {
	time.AfterFunc(wait, func() {
		q.mutex.Lock()
		defer q.mutex.Unlock()
		do()
	})
}

func (q *Queue) offer(j *job) { j.held, j.place = false, q.open.PushBack(j) }

func (q *Queue) grant(j *job, lease time.Duration) fabric.Answer {
	q.open.Remove(j.place)
	if j.place = nil; q.Grants > 0 {
		turn := max(time.Until(q.nextGrant), 0)
		q.nextGrant = time.Now().Add(turn + time.Duration(float64(time.Second)/q.Grants))
		q.sleep(turn)
	}
	j.token, j.held, q.Granted = j.token+1, true, q.Granted+1
	q.extend(j, lease)
	return fabric.Answer{Task: j.task, Token: strconv.Itoa(j.token)}
}

func (q *Queue) extend(j *job, lease time.Duration) {
	j.until = time.Now().Add(lease)
	q.after(lease, func() {
		if j.held && !time.Now().Before(j.until) {
			q.offer(j)
		}
	})
}

func (q *Queue) asHolder(ctx context.Context, held fabric.Lease, change func(*job)) (fabric.Answer, error) {
	return q.call(ctx, false, func(*fabric.Answer) error {
		if j := q.jobs[held.Task.ID]; j != nil && j.held && strconv.Itoa(j.token) == held.Token {
			change(j)
			return nil
		}
		return fabric.ErrRefused
	})
}

// Create implements [fabric.Client].
func (q *Queue) Create(ctx context.Context, key fabric.Key, _ string) (fabric.Answer, error) {
	return q.call(ctx, false, func(answer *fabric.Answer) error {
		answer.Task = fabric.Task{ID: strconv.Itoa(q.created), Key: key}
		q.created++
		q.jobs[answer.Task.ID] = &job{task: answer.Task}
		q.offer(q.jobs[answer.Task.ID])
		return nil
	})
}

// ClaimNext implements [fabric.Client].
func (q *Queue) ClaimNext(ctx context.Context, lease time.Duration) (fabric.Answer, error) {
	return q.call(ctx, true, func(answer *fabric.Answer) error {
		if q.open.Len() == 0 {
			return fabric.ErrEmpty
		}
		*answer = q.grant(q.open.Front().Value.(*job), lease)
		return nil
	})
}

// Claim implements [fabric.Claimer].
func (q *Queue) Claim(ctx context.Context, task fabric.Task, lease time.Duration) (fabric.Answer, error) {
	return q.call(ctx, false, func(answer *fabric.Answer) error {
		j := q.jobs[task.ID]
		if j == nil || j.place == nil {
			return fabric.ErrRefused
		}
		*answer = q.grant(j, lease)
		return nil
	})
}

// Get implements [fabric.Getter], for a task that was created.
func (q *Queue) Get(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	return q.call(ctx, false, func(answer *fabric.Answer) error {
		switch j := q.jobs[task.ID]; {
		case j == nil:
			answer.Status = fabric.StatusCompleted
		case j.held:
			answer.Status = fabric.StatusClaimed
		default:
			answer.Status = fabric.StatusOpen
		}
		return nil
	})
}

// Heartbeat implements [fabric.Heartbeater].
func (q *Queue) Heartbeat(ctx context.Context, held fabric.Lease, lease time.Duration) (fabric.Answer, error) {
	return q.asHolder(ctx, held, func(j *job) { q.extend(j, lease) })
}

// Complete implements [fabric.Client].
func (q *Queue) Complete(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return q.asHolder(ctx, held, func(j *job) {
		j.held = false
		delete(q.jobs, j.task.ID)
	})
}

// Release implements [fabric.Releaser].
func (q *Queue) Release(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return q.asHolder(ctx, held, q.offer)
}

// Fail implements [fabric.Failer].
func (q *Queue) Fail(ctx context.Context, held fabric.Lease) (fabric.Answer, error) {
	return q.asHolder(ctx, held, func(j *job) {
		j.held = false
		q.after(q.Backoff, func() { q.offer(j) })
	})
}
