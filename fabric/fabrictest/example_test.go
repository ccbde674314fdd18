package fabrictest_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/fabrictest"
)

// queue is the implementation under test. Being in memory, it is its own
// driver and every agent's client.
type queue struct {
	mutex sync.Mutex
	jobs  []*job
}

type job struct {
	task     fabric.Task
	token    int
	deadline time.Time
}

func (q *queue) Prepare(_ context.Context, run fabric.Run) (fabric.Profile, error) {
	promised := fabric.Guarantees{LateAccepted: true, Tolerance: time.Millisecond}
	return fabric.Profile{Lease: run.Lease, Tokens: true, Guarantees: promised}, nil
}

func (q *queue) Open(context.Context, fabric.Run, fabric.Profile, fabric.Agent) (fabric.Client, error) {
	return q, nil
}

func (q *queue) Cleanup(context.Context, fabric.Run, fabric.Profile) error { return nil }

func (q *queue) Close() error { return nil }

func (q *queue) Create(_ context.Context, key fabric.Key, _ string) (fabric.Answer, error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	task := fabric.Task{ID: key.String(), Key: key}
	q.jobs = append(q.jobs, &job{task: task})
	return fabric.Answer{Task: task}, nil
}

func (q *queue) ClaimNext(ctx context.Context, lease time.Duration) (fabric.Answer, error) {
	if err := ctx.Err(); err != nil {
		return fabric.Answer{}, err
	}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for _, j := range q.jobs {
		if now := time.Now(); now.After(j.deadline) {
			j.token, j.deadline = j.token+1, now.Add(lease)
			return fabric.Answer{Task: j.task, Token: strconv.Itoa(j.token)}, nil
		}
	}
	return fabric.Answer{}, fabric.ErrEmpty
}

func (q *queue) Complete(_ context.Context, held fabric.Lease) (fabric.Answer, error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	i := slices.IndexFunc(q.jobs, func(j *job) bool { return j.task == held.Task && strconv.Itoa(j.token) == held.Token })
	if i < 0 {
		return fabric.Answer{}, fabric.ErrRefused
	}
	q.jobs = slices.Delete(q.jobs, i, i+1)
	return fabric.Answer{}, nil
}

// In a test, pass t.Context() and hand the error to t.Fatal.
func ExampleSoak() {
	err := fabrictest.Soak(context.Background(), &queue{}, fabrictest.SoakOptions{Agents: 100, Lease: 300 * time.Millisecond})
	fmt.Println(err)
	// Output: <nil>
}
