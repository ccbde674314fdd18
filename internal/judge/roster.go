package judge

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

const (
	// permitLength is how long a cohort may send after each renewal.
	permitLength = 3 * time.Second
	// lostAfter is how long the judge listens in vain before giving a cohort up.
	lostAfter = 5 * time.Second
	// maxUnreported is how far, beyond the call timeout, a cohort's watermark
	// may trail before its permit is withheld. That is what slows the load when
	// the judge is behind, or the stream is full or out of reach.
	maxUnreported = 5 * time.Second
	// barrierLead gives every cohort time to hear of the start.
	barrierLead = 150 * time.Millisecond
)

// member is one incarnation of a cohort. Exported fields are checkpointed.
type member struct {
	Worker string
	// Next is the sequence of the batch that is due.
	Next      uint64
	Watermark time.Duration
	// GapEnd is above zero once the member is lost.
	GapEnd time.Duration

	permitEnd, renewed, silent time.Duration
	ready                      bool
}

func (m *member) lost() bool { return m.GapEnd > 0 }

// roll is the part of the roster that is checkpointed.
type roll struct {
	// Members are the open and the lost; those that closed are forgotten.
	Members map[history.Source]*member
	// Joined counts each cohort's incarnations.
	Joined map[int]int
	// LoadStart is when the load would have begun, had it never been interrupted.
	Started   bool
	LoadStart time.Duration
	// Reached is how much of the load the batches have covered.
	Reached  time.Duration
	Stopping bool
}

// roster knows who may send, and until when. It has a lock of its own so that
// a busy judge does not delay the replies that clocks are set by.
type roster struct {
	now     func() time.Duration
	cohorts int
	timeout time.Duration

	mutex sync.Mutex
	roll
	fault *faults.Planned
}

func (r *roster) join(join bus.Join) (history.Source, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	source := history.Source{Cohort: join.Cohort, Incarnation: r.Joined[join.Cohort]}
	if join.Cohort < 1 || join.Cohort > r.cohorts+1 {
		return source, fmt.Errorf("the run has no cohort %d", join.Cohort)
	}
	if source.Incarnation == history.MaxIncarnations {
		return source, errors.New("the cohort has been restarted too often")
	}
	r.Joined[join.Cohort]++
	r.Members[source] = &member{Worker: join.Worker, Watermark: r.now()}
	return source, nil
}

// renew also reports whether this renewal opened the barrier.
func (r *roster) renew(renewal bus.Renewal) (bus.Permit, bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	m := r.Members[renewal.Source]
	if m == nil || m.lost() {
		return bus.Permit{Dismissed: true}, false
	}
	now := r.now()
	m.silent, m.renewed, m.ready = 0, now, renewal.Ready
	// No permit before the first batch is in the stream: a judge that resumes
	// must be able to learn of every member that may have sent a call.
	if m.Next > 0 && now-m.Watermark < r.timeout+maxUnreported {
		m.permitEnd = now + permitLength
	}
	opened := !r.Started && r.allReady()
	if opened {
		r.Started, r.LoadStart = true, now+barrierLead-r.Reached
	}
	replaced := renewal.Source.Incarnation < r.Joined[renewal.Source.Cohort]-1
	return bus.Permit{
		Now: now, Until: m.permitEnd, Started: r.Started, LoadStart: r.LoadStart,
		Stop: r.Stopping || replaced, Fault: r.fault,
	}, opened
}

func (r *roster) allReady() bool {
	for cohort := r.cohorts; cohort > 0; cohort-- {
		m := r.Members[history.Source{Cohort: cohort, Incarnation: r.Joined[cohort] - 1}]
		if m == nil || m.lost() || !m.ready || m.permitEnd == 0 {
			return false
		}
	}
	return true
}

// loss is a stretch in which a member may have made calls that nobody recorded.
type loss struct {
	source   history.Source
	worker   string
	from, to time.Duration
	cause    string
}

// receipt is what the roster makes of an envelope.
type receipt struct {
	repeat bool
	// floor is a time before which none of its calls was sent.
	floor time.Duration
	// gapEnd is set if its sender had been given up.
	gapEnd time.Duration
	hole   *loss
}

func (r *roster) receive(envelope *bus.Envelope, released, lifetime time.Duration, replaying bool) receipt {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	source := envelope.Source
	m := r.Members[source]
	if m == nil {
		if envelope.Sequence > 0 || !replaying {
			return receipt{repeat: true}
		}
		// It joined after the checkpoint that this judge resumed from.
		m = &member{Watermark: released}
		r.Members[source] = m
		r.Joined[source.Cohort] = max(r.Joined[source.Cohort], source.Incarnation+1)
	}
	if envelope.Sequence < m.Next {
		return receipt{repeat: true}
	}
	given := receipt{floor: m.Watermark, gapEnd: m.GapEnd}
	if envelope.Sequence > m.Next && !m.lost() {
		given.hole = &loss{source, m.Worker, m.Watermark, max(r.now(), envelope.Watermark) + lifetime, "NATS lost some of its batches"}
	}
	m.Next = envelope.Sequence + 1
	if !m.lost() {
		m.Watermark = max(m.Watermark, envelope.Watermark)
		if r.Started && source.Cohort <= r.cohorts {
			r.Reached = max(r.Reached, m.Watermark-r.LoadStart)
		}
	}
	if envelope.Last {
		delete(r.Members, source)
	}
	return given
}

// listen counts a stretch in which the judge was caught up and could have heard
// every member, and gives up those that have been silent for too long.
func (r *roster) listen(stretch, lifetime time.Duration) []loss {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var losses []loss
	for source, m := range r.Members {
		if m.silent += stretch; m.lost() || m.silent < lostAfter {
			continue
		}
		if m.permitEnd == 0 {
			// It never had a permit, so it sent nothing.
			delete(r.Members, source)
			continue
		}
		m.GapEnd = m.permitEnd + lifetime
		losses = append(losses, loss{source, m.Worker, m.Watermark, m.GapEnd, "it fell silent"})
	}
	return losses
}

// loseAll gives up every member, and closes the barrier for their successors.
func (r *roster) loseAll(lifetime time.Duration, cause string) []loss {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var losses []loss
	for source, m := range r.Members {
		if !m.lost() {
			m.GapEnd = r.now() + permitLength + lifetime
			losses = append(losses, loss{source, m.Worker, m.Watermark, m.GapEnd, cause})
		}
	}
	r.Started = false
	return losses
}

// standing is the roster at one moment.
type standing struct {
	// watermark is the earliest of the open members', or now if there are none.
	watermark time.Duration
	// open counts the open members of the load, settling's aside.
	open               int
	started, stopping  bool
	loadStart, reached time.Duration
}

func (r *roster) standing() standing {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	s := standing{watermark: r.now(), started: r.Started, stopping: r.Stopping, loadStart: r.LoadStart, reached: r.Reached}
	for source, m := range r.Members {
		if m.lost() {
			continue
		}
		s.watermark = min(s.watermark, m.Watermark)
		if source.Cohort <= r.cohorts {
			s.open++
		}
	}
	return s
}

// allHeardSince reports whether every member that may still send has renewed
// since a time.
func (r *roster) allHeardSince(since time.Duration) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, m := range r.Members {
		if m.renewed < since && m.permitEnd > r.now() {
			return false
		}
	}
	return true
}

func (r *roster) setFault(fault *faults.Planned) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.fault = fault
}

func (r *roster) stop() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.Stopping = true
}

func (r *roster) snapshot() roll {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	copied := r.roll
	copied.Joined = maps.Clone(r.Joined)
	copied.Members = map[history.Source]*member{}
	for source, m := range r.Members {
		copied.Members[source] = new(*m)
	}
	return copied
}
