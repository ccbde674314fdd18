package capacity

import (
	"container/list"
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// shape is how a simulated server runs out of capacity.
type shape struct {
	// Each call takes one of the slots for the service time, or on average if it is uneven.
	slots   int
	service time.Duration
	uneven  bool
	// cheapPolls makes a claim that finds nothing take a quarter of that.
	cheapPolls bool
	// thrashes makes calls a third slower while they queue for over a quarter of a second.
	thrashes bool
	// sheds fails the calls that would wait for over a twentieth of a second.
	sheds bool
	// grants, if set, is the most tasks that it hands out in a second.
	grants float64
	// backoff, if set, is how long a failed task waits.
	backoff time.Duration
}

// server is a correct queue of some shape. It is a driver, and every agent's client.
type server struct {
	shape
	mutex     sync.Mutex
	random    *rand.Rand
	freeAt    []time.Time
	nextGrant time.Time
	jobs      []*job
	open      list.List
	// busy is the time that calls took of the slots, and granted the tasks handed out.
	busy    time.Duration
	granted int
}

type job struct {
	task  fabric.Task
	token int
	held  bool
	until time.Time
}

func (s *server) Prepare(context.Context, fabric.Run) (fabric.Profile, error) {
	s.freeAt = make([]time.Time, s.slots)
	profile := fabric.Profile{Tokens: true, Guarantees: fabric.Guarantees{Tolerance: time.Millisecond, RequestLifetime: time.Second, Backoff: s.backoff, MaxBackoff: s.backoff}}
	if s.backoff == 0 {
		profile.Lacks = []fabric.Op{fabric.OpFail}
	}
	return profile, nil
}

func (s *server) Open(context.Context, fabric.Run, fabric.Profile, fabric.Agent) (fabric.Client, error) {
	return s, nil
}
func (s *server) Cleanup(context.Context, fabric.Run, fabric.Profile) error { return nil }
func (s *server) Close() error                                              { return nil }

// serve waits for a slot, and then makes the call take effect.
func (s *server) serve(polls bool, do func() error) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	soonest := 0
	for i, at := range s.freeAt {
		if at.Before(s.freeAt[soonest]) {
			soonest = i
		}
	}
	wait, cost := max(time.Until(s.freeAt[soonest]), 0), s.service
	if s.uneven {
		cost = time.Duration(s.random.ExpFloat64() * float64(cost))
	}
	if s.cheapPolls && polls && s.open.Len() == 0 {
		cost /= 4
	}
	if s.thrashes && wait > time.Second/4 {
		cost += cost / 3
	}
	if s.sheds && wait > time.Second/20 || wait > 4*time.Second {
		return fabric.ErrFailed
	}
	s.freeAt[soonest], s.busy = time.Now().Add(wait+cost), s.busy+cost
	s.mutex.Unlock()
	time.Sleep(wait + cost)
	s.mutex.Lock()
	return do()
}

func (s *server) Create(_ context.Context, key fabric.Key, _ string) (answer fabric.Answer, _ error) {
	err := s.serve(false, func() error {
		answer.Task = fabric.Task{ID: strconv.Itoa(len(s.jobs)), Key: key}
		s.jobs = append(s.jobs, &job{task: answer.Task})
		s.open.PushBack(s.jobs[len(s.jobs)-1])
		return nil
	})
	return answer, err
}

func (s *server) ClaimNext(_ context.Context, lease time.Duration) (answer fabric.Answer, _ error) {
	err := s.serve(true, func() error {
		if s.open.Len() == 0 {
			return fabric.ErrEmpty
		}
		j := s.open.Remove(s.open.Front()).(*job)
		if s.grants > 0 {
			turn := max(time.Until(s.nextGrant), 0)
			s.nextGrant = time.Now().Add(turn + time.Duration(float64(time.Second)/s.grants))
			s.mutex.Unlock()
			time.Sleep(turn)
			s.mutex.Lock()
		}
		j.token, j.held, s.granted = j.token+1, true, s.granted+1
		s.extend(j, lease)
		answer = fabric.Answer{Task: j.task, Token: strconv.Itoa(j.token)}
		return nil
	})
	return answer, err
}

func (s *server) after(wait time.Duration, do func()) {
	time.AfterFunc(wait, func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		do()
	})
}

func (s *server) extend(j *job, lease time.Duration) {
	j.until = time.Now().Add(lease)
	s.after(lease, func() {
		if j.held && !time.Now().Before(j.until) {
			j.held = false
			s.open.PushBack(j)
		}
	})
}

func (s *server) asHolder(held fabric.Lease, change func(*job)) (fabric.Answer, error) {
	return fabric.Answer{}, s.serve(false, func() error {
		index, _ := strconv.Atoi(held.Task.ID)
		if j := s.jobs[index]; j.held && strconv.Itoa(j.token) == held.Token {
			change(j)
			return nil
		}
		return fabric.ErrRefused
	})
}

func (s *server) Heartbeat(_ context.Context, held fabric.Lease, lease time.Duration) (fabric.Answer, error) {
	return s.asHolder(held, func(j *job) { s.extend(j, lease) })
}

func (s *server) Complete(_ context.Context, held fabric.Lease) (fabric.Answer, error) {
	return s.asHolder(held, func(j *job) { j.held = false })
}

func (s *server) Release(_ context.Context, held fabric.Lease) (fabric.Answer, error) {
	return s.asHolder(held, func(j *job) { j.held = false; s.open.PushBack(j) })
}

func (s *server) Fail(_ context.Context, held fabric.Lease) (fabric.Answer, error) {
	return s.asHolder(held, func(j *job) {
		j.held = false
		s.after(s.backoff, func() { s.open.PushBack(j) })
	})
}
