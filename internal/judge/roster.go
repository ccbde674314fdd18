package judge

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/load/protocol"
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

// member is one incarnation of a cohort.
type member struct {
	worker string
	// next is the sequence of the batch that is due.
	next      uint64
	watermark time.Duration
	// gapEnd is above zero once the member is lost.
	gapEnd time.Duration

	// The rest is not stored, since a judge that resumes gives every member up.
	permitEnd, renewed, silent time.Duration
	ready                      bool
	// awaited is until when it holds the watermark back although it is lost.
	awaited time.Duration
}

func (m *member) lost() bool { return m.gapEnd > 0 }

// roster knows who may send, and until when. It has a lock of its own so that
// a busy judge does not delay the replies that clocks are set by.
type roster struct {
	now     func() time.Duration
	cohorts int
	// duration is the load's, timeout a call's, and lifetime how long a request may still take effect.
	duration, timeout, lifetime time.Duration

	mutex sync.Mutex
	// members are the open and the lost; those that closed are forgotten.
	members map[history.Source]*member
	// joined counts each cohort's incarnations.
	joined map[int]int
	// loadStart is when the load would have begun, had it never been interrupted.
	started   bool
	loadStart time.Duration
	// reached is how much of the load the batches have covered.
	reached  time.Duration
	stopping bool
	faults   []faults.Planned
}

func (r *roster) join(applicant protocol.Applicant) (history.Source, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	source := history.Source{Cohort: applicant.Cohort, Incarnation: r.joined[applicant.Cohort]}
	if applicant.Cohort < 1 || applicant.Cohort > r.cohorts+1 {
		return source, fmt.Errorf("the run has no cohort %d", applicant.Cohort)
	}
	if source.Incarnation == history.MaxIncarnations {
		return source, errors.New("the cohort has been restarted too often")
	}
	r.joined[applicant.Cohort]++
	r.members[source] = &member{worker: applicant.Worker, watermark: r.now()}
	return source, nil
}

// renew also reports whether this renewal opened the barrier.
func (r *roster) renew(source history.Source, ready bool) (protocol.Permit, bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	m := r.members[source]
	if m == nil || m.lost() {
		return protocol.Permit{Dismissed: true}, false
	}
	now := r.now()
	m.silent, m.renewed, m.ready = 0, now, ready
	// No permit before the first batch is in the stream: a judge that resumes
	// must be able to learn of every member that may have sent a call.
	if m.next > 0 && now-m.watermark < r.timeout+maxUnreported {
		m.permitEnd = now + permitLength
	}
	opened := !r.started && r.allReady()
	if opened {
		r.started, r.loadStart = true, now+barrierLead-r.reached
	}
	replaced := source.Incarnation < r.joined[source.Cohort]-1
	return protocol.Permit{
		Now: now, Until: m.permitEnd, Started: r.started, LoadStart: r.loadStart,
		Stop: r.stopping || replaced, Faults: r.faults,
	}, opened
}

func (r *roster) allReady() bool {
	for cohort := r.cohorts; cohort > 0; cohort-- {
		m := r.members[history.Source{Cohort: cohort, Incarnation: r.joined[cohort] - 1}]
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

func (l loss) String() string {
	if l.worker == "" {
		return fmt.Sprintf("cohort %v was lost: %s", l.source, l.cause)
	}
	return fmt.Sprintf("cohort %v on %s was lost: %s", l.source, l.worker, l.cause)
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

func (r *roster) receive(envelope *protocol.Envelope, released time.Duration, replaying bool) receipt {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	source := envelope.Source
	m := r.members[source]
	if m == nil {
		if envelope.Sequence > 0 || !replaying {
			return receipt{repeat: true}
		}
		// It joined after the checkpoint that this judge resumed from.
		m = &member{watermark: released}
		r.members[source] = m
		r.joined[source.Cohort] = max(r.joined[source.Cohort], source.Incarnation+1)
	}
	if envelope.Sequence < m.next {
		return receipt{repeat: true}
	}
	given := receipt{floor: m.watermark, gapEnd: m.gapEnd}
	if envelope.Sequence > m.next && !m.lost() {
		given.hole = &loss{source, m.worker, m.watermark, max(r.now(), envelope.Watermark) + r.lifetime, "NATS lost some of its batches"}
	}
	m.next = envelope.Sequence + 1
	if !m.lost() || m.awaited > r.now() {
		m.watermark = max(m.watermark, envelope.Watermark)
	}
	if !m.lost() && r.started && source.Cohort <= r.cohorts {
		r.reached = max(r.reached, m.watermark-r.loadStart)
	}
	if envelope.Last {
		delete(r.members, source)
	}
	return given
}

// listen counts a stretch in which the judge was caught up and could have heard
// every member, and gives up those that have been silent for too long.
func (r *roster) listen(stretch time.Duration) []loss {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var losses []loss
	for source, m := range r.members {
		if m.silent += stretch; m.lost() || m.silent < lostAfter {
			continue
		}
		if m.permitEnd == 0 {
			// It never had a permit, so it sent nothing.
			delete(r.members, source)
			continue
		}
		m.gapEnd = m.permitEnd + r.lifetime
		losses = append(losses, loss{source, m.worker, m.watermark, m.gapEnd, "it fell silent"})
	}
	return losses
}

// loseAll gives up every member, and closes the barrier for their successors. One that
// is still alive has until the end of its permit to report its last calls in time.
func (r *roster) loseAll(cause string) []loss {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var losses []loss
	for source, m := range r.members {
		if !m.lost() {
			m.awaited = r.now() + permitLength
			m.gapEnd = m.awaited + r.lifetime
			losses = append(losses, loss{source, m.worker, m.watermark, m.gapEnd, cause})
		}
	}
	r.started = false
	return losses
}

// awaitLost starts the wait for those last calls afresh, since none is read while the judge catches up.
func (r *roster) awaitLost() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, m := range r.members {
		if m.awaited > 0 {
			m.awaited = r.now() + permitLength
		}
	}
}

// standing is the roster at one moment.
type standing struct {
	// watermark is the earliest of the open and the awaited members', or now if there are none.
	watermark time.Duration
	// open counts the open members of the load, settling's aside.
	open               int
	started, stopping  bool
	loadStart, reached time.Duration
}

func (r *roster) standing() standing {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	s := standing{watermark: r.now(), started: r.started, stopping: r.stopping, loadStart: r.loadStart, reached: r.reached}
	for source, m := range r.members {
		if !m.lost() || m.awaited > r.now() {
			s.watermark = min(s.watermark, m.watermark)
		}
		if !m.lost() && source.Cohort <= r.cohorts {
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
	for _, m := range r.members {
		if m.renewed < since && m.permitEnd > r.now() {
			return false
		}
	}
	return true
}

func (r *roster) addFault(fault faults.Planned) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.faults = append(slices.Clip(r.faults), fault)
}

func (r *roster) removeFault(lane int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	// Permits that are on their way still have the old list.
	r.faults = slices.DeleteFunc(slices.Clone(r.faults), func(fault faults.Planned) bool { return fault.Lane == lane })
}

func (r *roster) stop() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.stopping = true
}
