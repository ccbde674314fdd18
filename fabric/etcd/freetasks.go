package etcd

import (
	"context"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

const (
	// scanAhead is how many free tasks a scan hopes to find.
	scanAhead   = 256
	scanTimeout = 5 * time.Second
)

// freeTasks finds free tasks for all the claimants at one member. A scan walks
// every key that has not been compacted, and each claimant who loses a race
// costs three Raft writes; so they share one scan at a time, and are sent after
// different tasks. It only suggests: the claim's transaction decides.
type freeTasks struct {
	// reader is outside the agents' faults, and only the running scan uses it.
	reader *client
	// held is how many locks the last scan saw.
	held int64

	mutex sync.Mutex
	free  []string
	// suggested holds when each task was last given to a claimant.
	suggested map[string]time.Time
	// began and err are those of the last scan to have ended.
	began time.Time
	err   error
	// whole says that every free task was found by that scan, and then suggested.
	whole bool
	// running is closed when the scan in progress ends.
	running chan struct{}
	closed  bool
}

// next suggests a task. It answers empty only from a whole scan that began
// after it was asked.
func (s *freeTasks) next(ctx context.Context) (string, error) {
	for asked := time.Now(); ; {
		name, wait, err := s.suggest(asked)
		if wait == nil {
			return name, err
		}
		select {
		case <-wait:
		case <-ctx.Done():
			return "", driverkit.Failed(ctx.Err())
		}
	}
}

func (s *freeTasks) suggest(asked time.Time) (name string, wait chan struct{}, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch {
	case len(s.free) > 0:
		name, s.free = s.free[0], s.free[1:]
		s.suggested[name] = time.Now()
		return name, nil, nil
	case s.began.After(asked) && s.err != nil:
		return "", nil, s.err
	case s.began.After(asked) && s.whole:
		return "", nil, errNoneFree
	case s.running == nil:
		s.running = make(chan struct{})
		// A claimant who is slow or cut off must not hide a task for long.
		maps.DeleteFunc(s.suggested, func(_ string, at time.Time) bool { return time.Since(at) > s.reader.lease/4 })
		go s.refresh(maps.Clone(s.suggested))
	}
	return "", s.running, nil
}

func (s *freeTasks) refresh(skip map[string]time.Time) {
	began := time.Now()
	free, whole, err := s.scan(skip)
	// Other cohorts scan too, and should go after other tasks first.
	rand.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.free, s.whole, s.began, s.err = free, whole, began, err
	close(s.running)
	s.running = nil
	if s.closed {
		_ = s.reader.Close()
	}
}

// scan returns nothing only if it has seen every task.
func (s *freeTasks) scan(skip map[string]time.Time) (free []string, whole bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), scanTimeout)
	defer cancel()
	for c := s.reader; ; {
		found, err := c.read(ctx, c.tasks.names(s.held+int64(len(skip))+scanAhead), c.locks.names(0))
		if err != nil {
			return nil, false, err
		}
		held := c.held(found[1].Kvs)
		s.held = int64(len(held))
		for _, entry := range found[0].Kvs {
			if name := c.tasks.name(entry.Key); !held[name] && skip[name].IsZero() {
				free = append(free, name)
			}
		}
		if len(free) > 0 || !found[0].More {
			return free, !found[0].More, nil
		}
	}
}

// lost drops half of the suggestions that are left, since they are going stale.
func (s *freeTasks) lost() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	dropped := len(s.free) / 2
	s.free, s.whole = s.free[dropped:], s.whole && dropped == 0
}

// tried lets the task be suggested again as soon as it is free.
func (s *freeTasks) tried(name string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.suggested, name)
}

func (s *freeTasks) close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed = true; s.running == nil {
		_ = s.reader.Close()
	}
}
