// Package record turns what a cohort's agents do into batches of history and
// latency, each closed by a watermark. It does not know where batches go.
package record

import (
	"errors"
	"hash/fnv"
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/clock"
	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
)

const (
	// Forever is a permit that never ends, and the watermark of a closed source.
	Forever = time.Duration(math.MaxInt64)
	// lateAfter is how far behind its intended start a call counts as late.
	lateAfter = 10 * time.Millisecond
	// maxPending is how many records may wait to be taken before agents are held back.
	maxPending = 200_000
	// keptRoom is how many records' room is used again however few there are.
	keptRoom = 256
	// timeoutOverrun is how long after its timeout a call may return before its
	// agent is taken to have been frozen.
	timeoutOverrun = 500 * time.Millisecond
	// shortestSleep is the least jump of the wall clock that is taken for a suspend.
	shortestSleep = 500 * time.Millisecond
)

// Config describes a recorder's cohort.
type Config struct {
	Source  history.Source
	Header  history.Header
	Clock   clock.Clock
	Timeout time.Duration
	// Redact takes secrets out of a driver's error text. It may be nil.
	Redact func(string) string
	// OnFull is told why the run must end, each time that a call meets a
	// [fabric.FullError]. It may be nil, and must not call the recorder.
	OnFull func(cause error)
}

// Recorder is an [agents.Recorder]. Agents may send only under its permit.
type Recorder struct {
	config Config

	mutex   sync.Mutex
	changed sync.Cond
	permit  time.Duration
	revoked bool
	// loadStart is the run clock's time at which seconds under load count from.
	loadStart time.Duration
	flights   []flight
	watermark time.Duration
	// held is the most that the watermark may be.
	held  time.Duration
	batch Batch
	// spare is room for the next batch's records.
	spare  []history.Record
	quotes quotes
	// asked has the latest options of each kind of call, which the next mostly shares.
	asked [fabric.OpCount]*history.Options
	// read tells the process's time and how long the machine has been suspended, and slept is its last word on that.
	read  func() (elapsed, asleep time.Duration)
	slept time.Duration
}

type flight struct {
	active bool
	// earliest and latest bound when the call was sent.
	earliest, latest time.Duration
	// batchEnd is when the agent's last claim with a max ended.
	batchEnd time.Duration
}

// New returns a recorder with no permit yet.
func New(config Config) *Recorder {
	if config.Redact == nil {
		config.Redact = func(text string) string { return text }
	}
	r := &Recorder{config: config, permit: -Forever, held: Forever, loadStart: Forever, read: monotonic.WithSleep}
	_, r.slept = r.read()
	r.changed.L = &r.mutex
	return r
}

// Permit lets agents send until the given time on the run clock.
func (r *Recorder) Permit(until time.Duration) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.permit = until
	r.changed.Broadcast()
}

// Revoke stops all sending for good.
func (r *Recorder) Revoke() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.revoked = true
	r.changed.Broadcast()
}

// Measure has latency tallied, by seconds from the given time on the run clock.
func (r *Recorder) Measure(loadStart time.Duration) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.loadStart = loadStart
}

// Begin implements [agents.Recorder].
func (r *Recorder) Begin(who agents.Identity) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for !r.revoked {
		if earliest, latest := r.noticeSleep(); latest < r.permit && len(r.batch.Records) < maxPending {
			for who.Index >= len(r.flights) {
				r.flights = append(r.flights, flight{})
			}
			r.flights[who.Index] = flight{true, earliest, latest, r.flights[who.Index].batchEnd}
			return true
		}
		r.changed.Wait()
	}
	return false
}

func (r *Recorder) now() (earliest, latest time.Duration) {
	return r.config.Clock.BoundsAt(monotonic.Elapsed())
}

// noticeSleep returns the time, having made up for a suspended machine, in which leases ran
// out while its clock stood still: neither its times nor its permit can be believed.
func (r *Recorder) noticeSleep() (earliest, latest time.Duration) {
	elapsed, asleep := r.read()
	earliest, latest = r.config.Clock.BoundsAt(elapsed)
	if asleep-r.slept >= shortestSleep {
		r.add(history.Record{Event: history.Gap}, r.watermark, latest+r.config.Header.Guarantees.Lifetime())
		if r.permit != Forever {
			r.permit = -Forever
		}
	}
	r.slept = asleep
	return earliest, latest
}

// End implements [agents.Recorder].
func (r *Recorder) End(who agents.Identity, call *agents.Call) {
	ended := call.Ended
	if ended == 0 {
		ended = monotonic.Elapsed()
	}
	earliest, latest := r.config.Clock.BoundsAt(ended)
	entry := r.recordOf(who, call, call.Task, &call.Answer)

	r.mutex.Lock()
	defer r.mutex.Unlock()
	if call.Err != nil {
		said := r.quotes.of(call, r.config.Redact)
		if entry.Answer = said.answer; entry.Outcome == fabric.Failed || entry.Outcome == fabric.Unknown {
			r.noteError(said.whole)
		}
		if full, is := errors.AsType[fabric.FullError](call.Err); is && r.config.OnFull != nil {
			r.config.OnFull(errors.New("the run was stopped before its end: " + r.config.Redact(full.Error())))
		}
	}
	sent := r.flights[who.Index]
	r.flights[who.Index].active = false
	entry.Options = r.asked[call.Op]
	if asked := (history.Options{CreateOptions: call.Create, ClaimOptions: call.Claim}); asked != entry.Asked() {
		entry.Options = asked.OrNil()
		r.asked[call.Op] = entry.Options
	}
	end := latest
	if call.Claim.Max > 0 {
		// Lines with the same times are one batch, so an agent's next claim must end later.
		end = max(end, sent.batchEnd+time.Microsecond)
		r.flights[who.Index].batchEnd = end
	}
	r.add(entry, sent.earliest, end)
	for i := range call.Rest {
		line := r.recordOf(who, call, call.Rest[i].Task, &call.Rest[i])
		line.Options, line.Request = entry.Options, entry.Request
		r.add(line, sent.earliest, end)
	}
	r.batch.ClockError = max(r.batch.ClockError, (latest-earliest)/2)
	service := (earliest + latest - sent.earliest - sent.latest) / 2
	r.measure(call, entry.Outcome, latest, service)

	guarantees := r.config.Header.Guarantees
	if entry.Outcome == fabric.Unknown && call.Op.Role() != fabric.RoleRead {
		r.batch.Unresolved = max(r.batch.Unresolved, sent.earliest+guarantees.Lifetime())
		// A frozen agent may have sent long after its start, which the request's
		// lifetime is counted from.
		if latest-sent.earliest > r.config.Timeout+call.Claim.Wait+timeoutOverrun {
			r.add(history.Record{Event: history.Gap}, sent.earliest, latest+guarantees.Lifetime())
		}
	}
	if guarantees.DisconnectDrops && (entry.Outcome == fabric.Unknown || errors.Is(call.Err, fabric.ErrClientLost)) {
		r.add(history.Record{Event: history.Disconnect, Agent: entry.Agent}, sent.earliest, latest)
	}
}

// add widens to whole microseconds. Moving a start up to the watermark is
// sound: the watermark was a lower bound of the time before the call was sent.
func (r *Recorder) add(entry history.Record, start, end time.Duration) {
	entry.Start = max(start.Truncate(time.Microsecond), r.watermark)
	entry.End = max((end + time.Microsecond - 1).Truncate(time.Microsecond), entry.Start)
	r.batch.Records = append(r.batch.Records, entry)
}

func (r *Recorder) recordOf(who agents.Identity, call *agents.Call, task fabric.Task, answer *fabric.Answer) history.Record {
	entry := history.Record{
		Agent: r.agent(who), Task: history.TaskID(task.Key.Number), Op: call.Op, Outcome: fabric.OutcomeOf(call.Err),
		Lease: call.Lease, Request: answer.Request, Replica: answer.Replica,
	}
	token := call.Token
	if entry.Outcome == fabric.OK {
		switch call.Op.Role() {
		case fabric.RoleGrant:
			token, entry.TargetTask = answer.Token, task.ID
		case fabric.RoleCreate:
			entry.TargetTask = task.ID
		case fabric.RoleRead:
			entry.Status = answer.Status
			if answer.Holder != "" {
				entry.Holder = history.ParseAgent(answer.Holder)
			}
		default:
		}
		if answer.Lease > 0 && call.Lease > 0 {
			entry.Lease = answer.Lease
		}
		if !answer.Deadline.IsZero() {
			entry.Deadline = answer.Deadline.Sub(r.config.Header.Origin).Truncate(time.Microsecond)
			entry.DeadlineStep = max(answer.DeadlineStep, time.Microsecond)
		}
	}
	if token != "" {
		entry.Token, entry.HasToken = tokenNumber(token), true
	}
	return entry
}

func tokenNumber(token string) uint64 {
	if number, err := strconv.ParseUint(token, 10, 64); err == nil {
		return number
	}
	hash := fnv.New64a()
	hash.Write([]byte(token))
	return hash.Sum64()
}

func (r *Recorder) agent(who agents.Identity) history.AgentID {
	return r.config.Source.Agent(who.Index, who.Session)
}

func (r *Recorder) measure(call *agents.Call, outcome fabric.Outcome, at, service time.Duration) {
	if call.Answer.WireFault != "" {
		r.batch.WireFaults.Add(call.Answer.WireFault, 1)
	}
	tally := r.tallyAt(at)
	if tally == nil {
		return
	}
	calls := &tally.Calls[call.Op]
	calls.Outcomes[outcome]++
	// A blocking claim's time is mostly the wait that it asked for. Pickup measures those.
	if call.Claim.Wait == 0 {
		calls.Service.Record(service)
		calls.Response.Record(service + max(call.Behind, 0))
	}
	tally.StartLag.Record(call.Lag)
	if call.Behind > lateAfter {
		tally.Late++
	}
	if call.Cued {
		tally.RaceSkew.Record(call.Behind.Abs())
	}
	if call.Answer.Waited > 0 {
		tally.PoolWait.Record(call.Answer.Waited)
	}
	if outcome == fabric.Failed {
		if errors.Is(call.Err, fabric.ErrUnauthorized) {
			tally.Unauthorized++
		} else if errors.Is(call.Err, fabric.ErrThrottled) {
			tally.Throttled++
		}
	}
}

func (r *Recorder) secondAt(at time.Duration) int { return int(max(at-r.loadStart, 0) / time.Second) }

// tallyAt is nil while latency is not being measured.
func (r *Recorder) tallyAt(at time.Duration) *latency.Tally {
	if r.loadStart == Forever {
		return nil
	}
	second, tallies := r.secondAt(at), r.batch.Tallies
	if len(tallies) == 0 || tallies[len(tallies)-1].Second < second {
		r.batch.Tallies = append(tallies, SecondTally{Second: second, Tally: new(latency.Tally)})
	}
	return r.batch.Tallies[len(r.batch.Tallies)-1].Tally
}

// Disconnecting implements [agents.Recorder].
func (r *Recorder) Disconnecting(who agents.Identity) {
	r.Event(history.Record{Event: history.Disconnect, Agent: r.agent(who)}, 0, r.config.Timeout)
}

// Overworked implements [agents.Recorder].
func (r *Recorder) Overworked(who agents.Identity, task fabric.Task, past time.Duration) {
	r.Event(history.Record{Event: history.Work, Agent: r.agent(who), Task: history.TaskID(task.Key.Number)}, past, 0)
}

// Event records something that spans from before now until after it. The part
// before the watermark is cut off.
func (r *Recorder) Event(event history.Record, before, after time.Duration) {
	earliest, latest := r.now()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.add(event, earliest-before, latest+after)
}

// Missed implements [agents.Recorder].
func (r *Recorder) Missed(calls int) {
	_, now := r.now()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if tally := r.tallyAt(now); tally != nil {
		tally.Late += uint64(calls)
	}
}

// Take returns what has been recorded since the last batch.
func (r *Recorder) Take() Batch {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.take()
}

// TakeWholeSeconds leaves the tally of the second under way for a later batch. Nothing
// can be made of it yet, and one tally costs less to send than five.
func (r *Recorder) TakeWholeSeconds() Batch {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	batch := r.take()
	_, now := r.now()
	if last := len(batch.Tallies) - 1; last >= 0 && batch.Tallies[last].Second == r.secondAt(now) {
		r.batch.Tallies, batch.Tallies = []SecondTally{batch.Tallies[last]}, batch.Tallies[:last]
	}
	return batch
}

func (r *Recorder) take() Batch {
	watermark, _ := r.noticeSleep()
	watermark = min(watermark, r.held)
	for _, flight := range r.flights {
		if flight.active {
			watermark = min(watermark, flight.earliest)
		}
	}
	r.watermark = max(r.watermark, watermark.Truncate(time.Microsecond))
	batch := r.batch
	batch.Watermark = r.watermark
	r.batch, r.spare = Batch{Records: r.spare}, nil
	r.changed.Broadcast()
	return batch
}

// Recycle takes back the records of a batch that is no longer in use, unless a burst has left them far more room than they need.
func (r *Recorder) Recycle(records []history.Record) {
	if cap(records) > 4*len(records)+keptRoom {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.spare = records[:0]
}
