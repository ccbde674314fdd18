package agents

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
)

// bench is a small correct fabric, a clock, cues and a recorder, for tests that
// look at what agents do rather than at whether it is judged right.
type bench struct {
	began time.Time
	cues  chan Cue
	// stall is a stretch in which the fabric answers nothing.
	stallFrom, stallTo time.Duration
	// grace is how long past its end the fabric honours a lease.
	grace time.Duration

	mutex       sync.Mutex
	tasks       []*fakeTask
	calls       []recorded
	numbers     map[Identity]int
	disconnects int
	overworked  int
	missed      int
}

type fakeTask struct {
	key      fabric.Key
	token    int
	deadline time.Duration
	done     bool
	admits   int
	options  fabric.CreateOptions
	fails    int
}

type recorded struct {
	Call
	who Identity
	at  time.Duration
}

const (
	testLease = time.Second
	testRun   = "test"
)

func newBench() *bench {
	return &bench{began: time.Now(), cues: make(chan Cue, 1024), numbers: map[Identity]int{}}
}

func (b *bench) config(load Load) Config {
	return Config{
		Load: load, Profile: fabric.Profile{Lease: testLease, Tokens: true, HolderPerClient: true}, Seed: 1, Cohorts: 1,
		Keys: fabric.Key{Run: testRun, Number: 1000}, Clock: b, Recorder: b, Cues: b,
		Offers: func(fabric.Op) bool { return true },
		Open: func(_ context.Context, who Identity, number int) (fabric.Client, error) {
			b.mutex.Lock()
			defer b.mutex.Unlock()
			b.numbers[who] = number
			return b, nil
		},
	}
}

func testLoad(mix Mix, phases ...Phase) Load {
	return Load{Phases: phases, Work: testLease / 2, Heartbeat: testLease / 3, Poll: testLease / 4, Timeout: 5 * time.Second, Mix: mix}
}

func (b *bench) Now() time.Duration { return time.Since(b.began) }
func (b *bench) At(elapsed time.Duration) time.Duration {
	return monotonic.At(elapsed).Sub(b.began)
}

func (b *bench) Await(at time.Duration) { time.Sleep(at - b.Now()) }
func (b *bench) Send(cue Cue)           { b.cues <- cue }
func (b *bench) Received() <-chan Cue   { return b.cues }
func (b *bench) Begin(Identity) bool    { return true }
func (b *bench) Close() error           { return nil }

func (b *bench) locked(do func()) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	do()
}

func (b *bench) End(who Identity, call *Call) {
	b.locked(func() { b.calls = append(b.calls, recorded{*call, who, b.Now()}) })
}
func (b *bench) Disconnecting(Identity) { b.locked(func() { b.disconnects++ }) }
func (b *bench) Missed(calls int)       { b.locked(func() { b.missed += calls }) }
func (b *bench) Overworked(Identity, fabric.Task, time.Duration) {
	b.locked(func() { b.overworked++ })
}

// matching returns the recorded calls of one kind and outcome.
func (b *bench) matching(op fabric.Op, outcome fabric.Outcome) []recorded {
	return slices.DeleteFunc(slices.Clone(b.calls), func(c recorded) bool { return c.Op != op || fabric.OutcomeOf(c.Err) != outcome })
}

const serviceTime = 100 * time.Microsecond

func (b *bench) serve(do func() (fabric.Answer, error)) (answer fabric.Answer, err error) {
	if now := b.Now(); now >= b.stallFrom && now < b.stallTo {
		b.Await(b.stallTo)
	}
	time.Sleep(serviceTime)
	b.locked(func() { answer, err = do() })
	return answer, err
}

func (b *bench) Create(_ context.Context, key fabric.Key, _ string) (fabric.Answer, error) {
	return b.serve(func() (fabric.Answer, error) {
		b.tasks = append(b.tasks, &fakeTask{key: key, deadline: -b.grace})
		return fabric.Answer{Task: fabric.Task{ID: strconv.Itoa(len(b.tasks) - 1), Key: key}}, nil
	})
}

// Admit fails the first time for every other task.
func (b *bench) Admit(_ context.Context, task fabric.Task) (fabric.Answer, error) {
	index, _ := strconv.Atoi(task.ID)
	return b.serve(func() (fabric.Answer, error) {
		if b.tasks[index].admits++; b.tasks[index].admits == 1 && index%2 == 0 {
			return fabric.Answer{}, fabric.ErrFailed
		}
		return fabric.Answer{}, nil
	})
}

func (b *bench) grant(index int, lease time.Duration) (fabric.Answer, error) {
	task := b.tasks[index]
	if task.done || b.Now() < task.deadline+b.grace {
		return fabric.Answer{}, fabric.ErrRefused
	}
	task.token++
	task.deadline = b.Now() + lease
	return fabric.Answer{Task: fabric.Task{ID: strconv.Itoa(index), Key: task.key}, Token: strconv.Itoa(task.token)}, nil
}

func (b *bench) ClaimNext(_ context.Context, lease time.Duration) (fabric.Answer, error) {
	return b.serve(func() (fabric.Answer, error) {
		for index := range b.tasks {
			if answer, err := b.grant(index, lease); err == nil {
				return answer, nil
			}
		}
		return fabric.Answer{}, fabric.ErrEmpty
	})
}

func (b *bench) Claim(_ context.Context, task fabric.Task, lease time.Duration) (fabric.Answer, error) {
	index, _ := strconv.Atoi(task.ID)
	return b.serve(func() (fabric.Answer, error) { return b.grant(index, lease) })
}

func (b *bench) asHolder(held fabric.Lease, change func(*fakeTask)) (fabric.Answer, error) {
	index, _ := strconv.Atoi(held.Task.ID)
	return b.serve(func() (fabric.Answer, error) {
		task := b.tasks[index]
		if task.done || held.Token != strconv.Itoa(task.token) || b.Now() >= task.deadline+b.grace {
			return fabric.Answer{}, fabric.ErrRefused
		}
		change(task)
		return fabric.Answer{}, nil
	})
}

func (b *bench) Complete(_ context.Context, held fabric.Lease) (fabric.Answer, error) {
	return b.asHolder(held, func(task *fakeTask) { task.done = true })
}

func (b *bench) Heartbeat(_ context.Context, held fabric.Lease, lease time.Duration) (fabric.Answer, error) {
	return b.asHolder(held, func(task *fakeTask) { task.deadline = b.Now() + lease })
}

func (b *bench) Release(_ context.Context, held fabric.Lease) (fabric.Answer, error) {
	return b.asHolder(held, func(task *fakeTask) { task.deadline = -b.grace })
}

func (b *bench) unfinished(context.Context) (left Leftovers, _ error) {
	b.locked(func() {
		for index, task := range b.tasks {
			if !task.done {
				left.Tasks = append(left.Tasks, fabric.Task{ID: strconv.Itoa(index), Key: task.key})
			}
		}
	})
	return left, nil
}
