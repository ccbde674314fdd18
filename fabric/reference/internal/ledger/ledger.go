// Package ledger is the reference fabric's tasks and leases, with the flaws that
// can be switched on in them. It knows nothing of MCP or of the memory store.
//
// Every call takes one lock, reads the clock once, and takes effect at that
// reading. However long the process then stalls, no other call comes between.
package ledger

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/reference/internal/flaw"
	"github.com/leasesoak/leasesoak/fabric/reference/internal/journal"
)

const (
	// RequestLifetime is how long after it was sent a call may take effect.
	RequestLifetime = 2 * time.Second
	// keptInFull is how many of the latest finished tasks keep their details.
	keptInFull = 1024
	maxQueues  = 100_000
)

var (
	// ErrTooOld turns down a call that outlived [RequestLifetime].
	ErrTooOld = fmt.Errorf("not allowed: the request is older than %s", RequestLifetime)
	// ErrStorage means that a change may or may not have been stored. Every
	// other error of a call means that it had no effect.
	ErrStorage = errors.New("the journal failed")
)

// Caller is who makes a call, and when it was sent.
type Caller struct {
	Name string
	Sent Instant
	// Connection is what the call came by, or empty.
	Connection string
}

// Ledger is safe for concurrent use.
type Ledger struct {
	// RaceWindow, if set before the first call, replaces the usual window of each racy flaw.
	RaceWindow time.Duration

	flaws flaw.Rates
	// promised are the guarantees, which the ledger keeps no more strictly than it must.
	promised fabric.Guarantees
	started  time.Time

	mu sync.Mutex
	// now is the instant of the step that holds the lock.
	now      Instant
	queues   []*queue
	byDomain map[string]*queue
	recent   []*row // finished tasks that still have their details, oldest first
	// waitedOn has the queues with blocked claims.
	waitedOn map[*queue]struct{}
	journal  *journal.Journal[record]
	failure  error
}

// Open loads the ledger in dir. With no dir it lives in memory only.
func Open(dir string, flaws flaw.Rates, promised fabric.Guarantees) (*Ledger, error) {
	l := &Ledger{flaws: flaws, promised: promised, started: time.Now(), byDomain: map[string]*queue{}, waitedOn: map[*queue]struct{}{}}
	l.now = l.Now()
	var err error
	if l.journal, err = journal.Open(dir, "ledger", l.replay); err != nil {
		return nil, err
	}
	l.recoverLeases()
	return l, nil
}

// Close closes the journal.
func (l *Ledger) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// An alarm or a blocked claim may still come for the lock.
	l.fail(errors.New("it is closed"))
	return l.journal.Close()
}

// Now reads the server's clock, which does not step while the process lives.
func (l *Ledger) Now() Instant {
	return Instant(l.started.Add(time.Since(l.started)).UnixMicro())
}

// atomically runs one step of a call, unless the call has become too old.
func atomically[T any](l *Ledger, caller Caller, step func(now Instant) (T, error)) (T, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var none T
	if l.failure != nil {
		return none, l.failure
	}
	now := l.Now()
	if l.now = now; now > caller.Sent.Add(RequestLifetime) {
		return none, ErrTooOld
	}
	result, err := step(now)
	l.serveWaiters(now)
	if l.journal.NeedsRewrite() {
		l.compact()
	}
	if l.failure != nil {
		return none, l.failure
	}
	return result, err
}

// onTask runs one step on a task and returns the task as the step left it.
func (l *Ledger) onTask(caller Caller, id string, step func(r *row, now Instant) error) (Task, error) {
	return atomically(l, caller, func(now Instant) (Task, error) {
		r, err := l.find(id, now)
		if err != nil {
			return Task{}, err
		}
		err = step(r, now)
		return r.Task, err
	})
}

func (l *Ledger) find(text string, now Instant) (*row, error) {
	if id := parseID(text); id.Queue >= 1 && id.Queue <= len(l.queues) {
		q := l.queueOf(id)
		l.expire(q, now)
		if r := q.find(id.Number); r != nil {
			return r, nil
		}
	}
	return nil, fmt.Errorf("task %.80q not found", text)
}

func (l *Ledger) queueOf(id ID) *queue { return l.queues[id.Queue-1] }

func (l *Ledger) addQueue(domain string) *queue {
	q := newQueue(len(l.queues)+1, domain)
	l.queues = append(l.queues, q)
	l.byDomain[domain] = q
	return q
}

// queueFor returns a domain's queue as it is now, and makes it on first use.
func (l *Ledger) queueFor(domain string, now Instant) (*queue, error) {
	if q := l.byDomain[domain]; q != nil {
		l.expire(q, now)
		return q, nil
	}
	if len(l.queues) >= maxQueues {
		return nil, fmt.Errorf("not allowed: the server already has %d domains", maxQueues)
	}
	l.append(record{Queue: &queueRecord{Domain: domain}})
	return l.addQueue(domain), nil
}

// expire offers the tasks that have come due, and those whose leases have ended. These still read as claimed.
func (l *Ledger) expire(q *queue, now Instant) {
	for r := q.timers.first(); r != nil && r.timer <= now; r = q.timers.first() {
		if !l.expireWrongly(r) && !l.lapseSpendsLastAttempt(r) {
			l.offer(r, r.timer)
		}
	}
	for r := q.waiting.first(); r != nil && r.offerAt <= now; r = q.waiting.first() {
		r.moveTo(&q.free)
	}
}

// offer files a task that nobody has held since that instant, according to what else it waits for.
func (l *Ledger) offer(r *row, since Instant) {
	q := l.queueOf(r.ID)
	r.moveTo(nil)
	switch {
	case q.isBehind(r):
	case r.Due == 0 && l.promised.OfferWithin == 0:
		r.moveTo(&q.free)
	default:
		r.offerAt = max(since, r.Due).nextTick(l.promised.OfferWithin)
		r.moveTo(&q.waiting)
	}
}

// commit makes a row's new state take effect, in memory and in the journal.
func (l *Ledger) commit(r *row) {
	l.index(r)
	l.write(r)
}

func (l *Ledger) index(r *row) {
	l.queueOf(r.ID).index(r)
	l.keepLine(r)
	l.keepUnique(r)
	l.lagReads(r)
	if r.Status == fabric.StatusOpen {
		l.offer(r, l.now)
	}
	if !r.finished() {
		return
	}
	if l.recent = append(l.recent, r); len(l.recent) > keptInFull {
		oldest := l.recent[0]
		l.recent[0], l.recent = nil, l.recent[1:]
		l.queueOf(oldest.ID).shrink(oldest)
	}
}

// endLease leaves a task in a status that has no holder.
func (r *row) endLease(status fabric.Status) {
	r.Status, r.Holder, r.Deadline = status, "", 0
}

func (r *row) refusal(why string) error {
	return fmt.Errorf("task %s %s", r.ID, why)
}

func (r *row) wrongStatus() error {
	if r.Status == fabric.StatusDead {
		return markRefusal(r.refusal("is dead"))
	}
	return r.refusal("is " + r.Status.String())
}

// markRefusal is for the refusals that come with the features. A client knows
// them by their opening, and need not learn their words.
func markRefusal(err error) error { return fmt.Errorf("refused: %w", err) }
