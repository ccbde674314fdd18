package jobs_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/history"
)

// library simulates a broker and its consumers, in steps. Without a flaw it keeps the
// promises that it declares, and takes what liberties they leave.
type library struct {
	*rand.Rand
	flaw                      string
	renews, drops, countsAll  bool
	prefetch, recoveries      int
	sweep, poll, clockError   time.Duration
	now, cutUntil, nextCreate time.Duration
	settling                  bool
	queue                     []*simJob
	workers                   []*simWorker
	records                   []history.Record
	numbers                   uint32
	// Until skewUntil, some of the clocks are off by skew.
	skew, skewUntil time.Duration
}

func (l *library) wallClock() time.Duration {
	if l.now < l.skewUntil && l.IntN(2) == 0 {
		return l.now + l.skew
	}
	return l.now
}

type simJob struct {
	id             history.TaskID
	asked          history.Options
	due, deadline  time.Duration
	fetches        int
	spent, stalled int
	leased, poison bool
}

// copyOf is a job in a consumer's hands.
type copyOf struct {
	*simJob
	fetch   int
	request uint32
	// Once it has started it ends at ends, and is then recorded with the broker at acks.
	ends, acks time.Duration
	failed     bool
}

type simWorker struct {
	id                         history.AgentID
	buffer, running, recording []*copyOf
	frozenUntil, nextFetch     time.Duration
	leavingSince               time.Duration
}

const (
	step     = 20 * time.Millisecond
	slots    = 2
	attempts = 3
	backoff  = 500 * time.Millisecond
)

func (l *library) upTo(most time.Duration) time.Duration {
	return time.Duration(l.Int64N(int64(most) + 1))
}

func (l *library) header(t testing.TB) history.Header {
	promises := fmt.Sprintf("attempts=%d backoff=%v max_backoff=%v recoveries=%d offer_within=%v", attempts, backoff, 2*backoff, l.recoveries, 2*l.poll+lease)
	if promises += fmt.Sprintf(" recover_within=%v", lease+l.sweep+2*l.poll+lease/2); l.drops {
		promises += " recover_within=never"
	}
	if l.renews {
		promises += " heartbeats=automatic"
	}
	if l.countsAll {
		promises += " attempts_count=mixed"
	}
	return headerOf(t, promises)
}

// note records something of this step, widened by the clock's error.
func (l *library) note(r history.Record, length time.Duration) {
	l.now += time.Microsecond
	if r.Start, r.End = l.now-l.upTo(l.clockError), l.now+length+l.upTo(l.clockError); r.Op != fabric.OpCreate {
		r.Outcome = fabric.OK
	}
	l.records = append(l.records, r)
}

func (l *library) create(plain bool) {
	l.numbers++
	j := &simJob{id: history.TaskID(l.numbers), poison: !plain && l.IntN(12) == 0}
	switch kind := l.IntN(10); {
	case plain:
	case kind == 0:
		j.asked.Delay = lease/2 + l.upTo(lease)
	case kind == 1:
		j.asked.Group = fmt.Sprint("g", int(l.now.Seconds()/3))
	case kind == 2:
		j.asked.Unique = fmt.Sprint("u", l.IntN(2))
	}
	r := history.Record{Op: fabric.OpCreate, Agent: 1, Task: j.id, Options: j.asked.OrNil(), Outcome: fabric.OK}
	taken := j.asked.Unique != "" && l.flaw != "unique" && slices.ContainsFunc(l.queue, func(other *simJob) bool { return other.asked.Unique == j.asked.Unique })
	if j.due = l.wallClock() + j.asked.Delay; l.flaw == "punctual" {
		j.due -= j.asked.Delay / 2
	}
	if !taken && (l.now >= l.cutUntil || l.IntN(2) == 0) {
		l.queue = append(l.queue, j)
	}
	if l.now < l.cutUntil {
		r.Outcome = fabric.Unknown
	} else if taken {
		r.Outcome = fabric.Refused
	}
	l.note(r, time.Millisecond)
}

func (l *library) remove(j *simJob) {
	l.queue = slices.DeleteFunc(l.queue, func(other *simJob) bool { return other == j })
}

func (l *library) spend(j *simJob) {
	limit := map[string]int{"too many": 1, "too few": -1}[l.flaw] + attempts
	if j.spent++; j.spent >= limit {
		l.remove(j)
	}
}

func (l *library) rescue() {
	for _, j := range slices.Clone(l.queue) {
		if !j.leased || j.deadline > l.wallClock() || l.flaw == "no rescue" {
			continue
		}
		if j.leased, j.stalled = false, j.stalled+1; l.drops || j.stalled > l.recoveries {
			l.remove(j)
		} else if l.countsAll {
			l.spend(j)
		}
	}
}

func (l *library) fetch() *copyOf {
	blocked := map[string]bool{}
	for _, j := range l.queue {
		if !j.leased && j.due <= l.wallClock() && (!blocked[j.asked.Group] || j.asked.Group == "" || l.flaw == "ordered") {
			j.leased, j.deadline, j.fetches = true, l.wallClock()+lease, j.fetches+1
			if l.drops && l.now >= l.cutUntil {
				// A library that rescues nothing needs no lease.
				j.deadline += time.Hour
			}
			return &copyOf{simJob: j, fetch: j.fetches}
		}
		blocked[j.asked.Group] = true
	}
	return nil
}

func (c *copyOf) current() bool { return c.leased && c.fetch == c.fetches }

func (l *library) work(w *simWorker) {
	if l.now < w.frozenUntil {
		return
	}
	w.running = slices.DeleteFunc(w.running, func(c *copyOf) bool {
		if c.ends > l.now && !l.settling {
			return false
		}
		op := fabric.OpComplete
		if c.failed = !l.settling && (c.poison || l.IntN(10) == 0); c.failed {
			op = fabric.OpFail
		}
		l.note(history.Record{Op: op, Agent: w.id, Task: c.id, Request: c.request}, 0)
		c.acks, w.recording = l.now+l.upTo(lease/4), append(w.recording, c)
		return true
	})
	if l.now >= l.cutUntil {
		l.talk(w)
	}
	for len(w.buffer) > 0 && len(w.running) < slots && w.leavingSince == 0 {
		c := w.buffer[0]
		l.numbers++
		if c.request, c.ends = l.numbers, l.now+l.upTo(lease/2); l.IntN(15) == 0 {
			c.ends += 2 * lease
		}
		if w.buffer, w.running = w.buffer[1:], append(w.running, c); l.flaw == "early ack" {
			l.remove(c.simJob)
		}
		l.note(history.Record{Op: fabric.OpClaimNext, Agent: w.id, Task: c.id, Request: c.request, Lease: lease}, 0)
	}
}

// talk is what a consumer does while it can reach the broker.
func (l *library) talk(w *simWorker) {
	for _, c := range slices.Concat(w.running, w.recording, w.buffer) {
		// A job in the buffer is left to lapse only where that cannot kill it.
		buffered := c.request == 0
		if c.current() && l.flaw != "no renewal" && (l.renews && !buffered || buffered && (l.countsAll || l.recoveries < 100)) {
			c.deadline = max(c.deadline, l.wallClock()+lease)
		}
	}
	w.recording = slices.DeleteFunc(w.recording, func(c *copyOf) bool {
		switch {
		case c.acks > l.now:
			return false
		case !c.current() || l.flaw == "lost ack" && l.IntN(5) == 0:
		case c.failed:
			c.leased, c.due = false, l.wallClock()+backoff
			l.spend(c.simJob)
		default:
			l.remove(c.simJob)
		}
		return true
	})
	for w.leavingSince == 0 && l.now >= w.nextFetch && len(w.buffer)+len(w.running) < slots+l.prefetch {
		c := l.fetch()
		if w.nextFetch = l.now + l.poll; c == nil {
			return
		}
		w.buffer = append(w.buffer, c)
	}
}

func (l *library) replace(seat int) {
	l.numbers++
	l.workers[seat] = &simWorker{id: history.AgentID(l.numbers + 1), frozenUntil: l.now + l.upTo(lease)}
}

func (l *library) disturb(event history.Event) {
	seat, length := l.IntN(len(l.workers)), l.upTo(2*lease)
	w := l.workers[seat]
	switch {
	case w.leavingSince != 0 || l.now < w.frozenUntil:
	case event == history.Fault:
		l.cutUntil = max(l.cutUntil, l.now+length)
		l.note(history.Record{Event: event}, length)
	case event == history.Clock:
		l.skew, l.skewUntil = l.upTo(6*lease)-3*lease, l.now+length
		l.note(history.Record{Event: event, Agent: w.id, By: l.skew}, length)
	case event == history.Term:
		w.leavingSince = l.now
		for _, c := range w.buffer {
			if l.flaw == "drop prefetched" {
				l.remove(c.simJob)
			} else if c.current() {
				c.leased = false
			}
		}
		w.buffer = nil
	case event == history.Kill:
		l.note(history.Record{Event: event, Agent: w.id}, step/4)
		l.now += step / 4
		for _, c := range w.running {
			l.note(history.Record{Op: fabric.OpRelease, Agent: w.id, Task: c.id, Request: c.request}, 0)
		}
		l.replace(seat)
	default:
		w.frozenUntil = l.now + length
		l.note(history.Record{Event: event, Agent: w.id}, length)
	}
}

// simulate returns the history of a minute's load, and of its settling.
func simulate(t testing.TB, seed uint64, flaw string) (history.Header, []history.Record) {
	l := &library{Rand: rand.New(rand.NewPCG(seed, 1)), flaw: flaw, workers: make([]*simWorker, 3), now: time.Second, renews: true, recoveries: 1, sweep: lease / 4}
	events := map[time.Duration]history.Event{9 * time.Second: history.Pause, 24 * time.Second: history.Kill, 42 * time.Second: history.Term}
	switch flaw {
	case "":
		l.renews, l.drops, l.countsAll, l.prefetch = l.IntN(3) > 0, l.IntN(5) == 0, l.IntN(3) == 0, l.IntN(3)*l.IntN(3)
		l.recoveries, l.sweep, l.poll = []int{1, 2, 100}[l.IntN(3)], step+l.upTo(2*lease), l.upTo(lease/4)*time.Duration(l.IntN(2))
		l.clockError = l.upTo(3*time.Millisecond) * time.Duration(l.IntN(2))
		for range l.IntN(8) {
			events[l.upTo(time.Minute).Truncate(time.Second)] = []history.Event{history.Pause, history.Kill, history.Term, history.Starve, history.Fault, history.Clock}[l.IntN(6)]
		}
	case "drop prefetched":
		l.prefetch = 3
	}
	for seat := range l.workers {
		l.replace(seat)
	}
	for swept := l.now; l.now < 100*time.Second; l.now = l.now.Truncate(step) + step {
		now := l.now
		for n := 0; events[now+10*step] == history.Term && n < 20; n++ {
			l.create(true)
		}
		if event, due := events[now]; due {
			l.disturb(event)
		}
		if l.settling = now > 66*time.Second; l.settling && now%(5*step) == 0 {
			l.note(history.Record{Event: history.Settle}, 5*step)
		}
		if l.now >= l.nextCreate && l.now < 70*time.Second {
			l.create(l.settling)
			l.nextCreate = l.now + l.upTo(700*time.Millisecond)
		}
		if l.now >= swept+l.sweep && l.now >= l.cutUntil {
			l.rescue()
			swept = l.now
		}
		for _, seat := range l.Perm(len(l.workers)) {
			w := l.workers[seat]
			if w.leavingSince != 0 {
				l.note(history.Record{Event: history.Term, Agent: w.id}, step)
			}
			if l.work(w); w.leavingSince != 0 && len(w.running)+len(w.recording) == 0 {
				l.replace(seat)
			}
		}
	}
	slices.SortStableFunc(l.records, func(a, b history.Record) int { return cmp.Compare(a.Start, b.Start) })
	return l.header(t), l.records
}

func sample(quick, full uint64) uint64 {
	if testenv.Full() {
		return full
	}
	return quick
}

func TestNoFalseAlarm(t *testing.T) {
	t.Parallel()
	var checked, undecided uint64
	for seed := range sample(100, 10_000) {
		header, records := simulate(t, seed, "")
		report := judge(header, records)
		for _, invariant := range report.Invariants {
			checked, undecided = checked+invariant.Checked, undecided+invariant.Undecided
		}
		if report.ViolatingTasks > 0 {
			w := report.Witnesses[0]
			t.Fatalf("seed %d, %v: %s: %s\n%+v", seed, header.Guarantees.Values(), w.Invariant, w.Sentence, w.Calls)
		}
		if seed%50 == 0 {
			checkWitnesses(t, report)
			checkResumed(t, header, records, 199, report)
		}
	}
	if t.Logf("%d cases checked and %d undecided", checked, undecided); checked < undecided/2 {
		t.Error("hardly anything was decided")
	}
}

func TestEachFlawBreaksItsInvariant(t *testing.T) {
	t.Parallel()
	for flaw, invariant := range map[string]string{
		"early ack": "conserved", "no renewal": "exclusive", "no rescue": "reclaimable", "drop prefetched": "conserved", "lost ack": "final",
		"punctual": "punctual", "too many": "bounded", "too few": "bounded", "ordered": "ordered", "unique": "unique",
	} {
		caught, tries := uint64(0), sample(10, 200)
		for seed := range tries {
			report := judge(simulate(t, seed, flaw))
			if checkWitnesses(t, report); slices.Contains(found(report), invariant) {
				caught++
			}
		}
		// A kill at a fixed time may find its consumer idle.
		if t.Logf("%s: %d of %d", flaw, caught, tries); caught < tries/2 {
			t.Errorf("%s broke %s in %d of %d histories", flaw, invariant, caught, tries)
		}
	}
}
