package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
)

// agent makes one call at a time through a client of its own.
type agent struct {
	*Cohort
	identity Identity
	number   int
	random   *rand.Rand
	client   fabric.Client
	// replies is the client, if it can tell when an answer came.
	replies replyTimer
	offers  [fabric.OpCount]bool
	// batches says that every claim_next says how many tasks it takes.
	batches bool
	// call is the latest call, sent and answered when it started and ended.
	call           Call
	sent, answered time.Duration
	contexts       callContexts
	// turnsLease is that of the turn under way. It is kept here so that a turn allocates none.
	turnsLease lease
	// spent is a lease that the agent has given up, kept to be tried again.
	spent lease
}

// lease is a grant as its holder sees it.
type lease struct {
	fabric.Lease
	// session tells whether the agent is still the holder that was granted it.
	session int
	// earliest and latest bound the deadline.
	earliest, latest time.Duration
}

var (
	errNotOurs   = fmt.Errorf("%w: the task offered was not one of this run's", fabric.ErrFailed)
	errNoPermit  = fmt.Errorf("%w: the cohort may no longer send", fabric.ErrFailed)
	errNewHolder = fmt.Errorf("%w: the agent is no longer the holder", fabric.ErrFailed)
)

func (a *agent) connect() error {
	if a.client != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), a.config.Load.Timeout)
	defer cancel()
	client, err := a.config.Open(ctx, a.identity, a.number)
	if err != nil {
		if !errors.Is(err, fabric.ErrFailed) {
			err = fmt.Errorf("%w: %s", fabric.ErrFailed, err.Error())
		}
		return err
	}
	a.client, a.batches = client, a.config.Profile.FeaturesOf(client).Has(fabric.FeatureBatch)
	a.replies, _ = client.(replyTimer)
	for op := range a.offers {
		a.offers[op] = a.config.Offers(fabric.Op(op)) && a.config.Profile.Offers(client, fabric.Op(op))
	}
	return nil
}

// disconnect hangs up on purpose, which is recorded whether or not that ends a lease.
func (a *agent) disconnect() {
	if !a.config.Profile.Guarantees.DisconnectDrops { // Otherwise hangUp records it.
		a.config.Recorder.Disconnecting(a.identity)
	}
	a.hangUp()
}

func (a *agent) hangUp() {
	if a.client == nil {
		return
	}
	if a.config.Profile.Guarantees.DisconnectDrops {
		// This ends any lease that the agent has abandoned.
		a.config.Recorder.Disconnecting(a.identity)
	}
	// A failed goodbye changes nothing: the client is not used again.
	_ = a.client.Close()
	a.client = nil
	if a.config.Profile.HolderPerClient {
		a.identity.Session++
	}
}

// prepare makes a.call the next call. It is built in place, so that no frame of the agent's stack holds a copy.
func (a *agent) prepare(op fabric.Op, task fabric.Task) *Call {
	a.call = Call{}
	a.call.Op, a.call.Task = op, task
	return &a.call
}

// ask sends a call that names a task and nothing else.
func (a *agent) ask(op fabric.Op, task fabric.Task, due time.Duration) fabric.Outcome {
	a.prepare(op, task)
	return a.send(due)
}

// send makes and records the prepared call, which was due at the given time. Its answer is then in a.call.
func (a *agent) send(due time.Duration) fabric.Outcome {
	free := a.answered
	a.call.Err = a.connect()
	if !a.config.Recorder.Begin(a.identity) {
		a.call.Err = errNoPermit
		a.halt(errNoPermit)
		return fabric.Failed
	}
	began := monotonic.Elapsed()
	a.sent = a.config.Clock.At(began)
	a.call.Behind, a.call.Lag = a.sent-due, a.sent-max(due, free)
	if a.call.Err == nil {
		a.invoke(began)
	}
	a.call.Ended = a.callEnd()
	a.answered = a.config.Clock.At(a.call.Ended)

	if a.call.Cued && a.call.Err == nil {
		a.widths.note(a.call.Op, a.answered-a.sent)
	}
	foreign := a.setForeignAside()
	a.config.Recorder.End(a.identity, &a.call)
	for _, offered := range foreign {
		a.dealWithForeign(fabric.Lease{Task: offered.Task, Token: offered.Token})
	}
	if errors.Is(a.call.Err, fabric.ErrClientLost) {
		a.hangUp()
	}
	return fabric.OutcomeOf(a.call.Err)
}

// replyTimer is a client that knows when its latest reply came, by [monotonic.Elapsed].
type replyTimer interface{ ElapsedAtLastReply() time.Duration }

// callEnd leaves out the time of reading an answer, where the client can tell it. That also
// keeps an agent's calls from touching, which would have the checker try them in both orders.
func (a *agent) callEnd() time.Duration {
	if a.replies != nil && a.call.Err == nil {
		return a.replies.ElapsedAtLastReply()
	}
	return monotonic.Elapsed()
}

// invoke is not tied to the run's context: cutting a call short would only
// turn a known outcome into an unknown one.
func (a *agent) invoke(began time.Duration) {
	call := &a.call
	ctx := a.contexts.next(began + a.config.Load.Timeout + call.Claim.Wait)
	defer ctx.end()
	if call.Op == fabric.OpClaimNext && (a.batches || call.Claim.Wait > 0) {
		a.invokeBatch(ctx)
	} else {
		request := fabric.Request{Task: call.Task, Token: call.Token, Lease: call.Lease, Payload: a.payload, Create: call.Create}
		call.Answer, call.Err = call.Op.Send(ctx, a.client, request)
	}
	switch {
	case call.Op.Role() == fabric.RoleCreate:
		call.Task.ID = call.Answer.Task.ID
	case !call.Op.Takes(fabric.ArgTask) && call.Err == nil:
		call.Task = call.Answer.Task
	}
}

var errNoAnswer = errors.New("the driver returned neither a task nor an error")

func (a *agent) invokeBatch(ctx context.Context) {
	call := &a.call
	asked := fabric.ClaimOptions{Max: cmp.Or(a.config.Profile.FixedBatch, call.Claim.Max, 1), Wait: call.Claim.Wait}
	if a.batches {
		call.Claim = asked
	}
	answers, err := a.client.(fabric.BatchClaimer).ClaimBatch(ctx, call.Lease, asked)
	if call.Err = err; len(answers) == 0 {
		call.Err = cmp.Or(err, errNoAnswer)
		return
	}
	if call.Answer = answers[0]; err == nil {
		call.Rest = answers[1:]
	}
}

func (c *Cohort) newKey() fabric.Key {
	key := c.config.Keys
	key.Number += uint64(c.created.Add(1))
	return key
}

// create makes a new task, which may still need admitting.
func (a *agent) create(key fabric.Key, options fabric.CreateOptions, due time.Duration) (fabric.Task, bool) {
	a.prepare(fabric.OpCreate, fabric.Task{Key: key}).Create = options
	outcome := a.send(due)
	return a.call.Task, outcome == fabric.OK
}

// publish creates a task and makes it claimable.
func (a *agent) publish(options fabric.CreateOptions, due time.Duration) (fabric.Task, bool) {
	return a.publishAs(a.newKey(), options, due)
}

func (a *agent) publishAs(key fabric.Key, options fabric.CreateOptions, due time.Duration) (fabric.Task, bool) {
	task, ok := a.create(key, options, due)
	if !ok || !a.needsAdmit() {
		return task, ok
	}
	if !a.admit(task) {
		return task, false
	}
	// Tasks whose admit was lost would otherwise pile up over a long run with faults.
	if earlier, waiting := a.samples.draw(sampleUnadmitted, 0, 0); waiting {
		a.admit(earlier)
	}
	return task, true
}

func (a *agent) admit(task fabric.Task) bool {
	outcome := a.ask(fabric.OpAdmit, task, a.answered)
	if outcome == fabric.Failed || outcome == fabric.Unknown {
		a.samples.note(sampleUnadmitted, task, 0)
	}
	return outcome == fabric.OK
}

func (a *agent) needsAdmit() bool {
	return a.config.Profile.Guarantees.Admission && a.offers[fabric.OpAdmit]
}

// claimAny asks for whatever task is free.
func (a *agent) claimAny(options fabric.ClaimOptions, due time.Duration) (lease, bool) {
	if items := a.config.Profile.Items; len(items) > 0 {
		index := a.random.IntN(len(items))
		key := fabric.Key{Run: a.config.Keys.Run, Number: uint64(index + 1)}
		a.prepare(fabric.OpClaim, fabric.Task{ID: items[index], Key: key})
	} else {
		a.prepare(fabric.OpClaimNext, fabric.Task{}).Claim = options
	}
	return a.claim(due)
}

// claimFor asks for the task by its id where the fabric allows that.
func (a *agent) claimFor(task fabric.Task, due time.Duration, cued bool) (lease, bool) {
	if a.offers[fabric.OpClaim] {
		a.prepare(fabric.OpClaim, task).Cued = cued
	} else {
		a.prepare(fabric.OpClaimNext, fabric.Task{}).Cued = cued
	}
	return a.claim(due)
}

// claim sends the claim that has been prepared.
func (a *agent) claim(due time.Duration) (lease, bool) {
	a.call.Lease = a.config.Profile.Lease
	if a.send(due) != fabric.OK {
		return lease{}, false
	}
	held := a.leaseOn(a.call.Task, &a.call.Answer)
	var rest []lease
	for i := range a.call.Rest {
		rest = append(rest, a.leaseOn(a.call.Rest[i].Task, &a.call.Rest[i]))
	}
	// Any task of a batch may be the one that is kept, since a target may time each differently.
	if len(rest) > 0 && !a.settling {
		if kept := a.random.IntN(len(rest) + 1); kept < len(rest) {
			held, rest[kept] = rest[kept], held
		}
	}
	a.workOff(rest)
	return held, true
}

func (a *agent) leaseOn(task fabric.Task, grant *fabric.Answer) lease {
	held := lease{Lease: fabric.Lease{Task: task, Token: grant.Token}, session: a.identity.Session}
	a.restart(&held, grant)
	a.noteGrant(task)
	return held
}

// restart moves a lease's deadline to where the latest call put it.
func (a *agent) restart(held *lease, answer *fabric.Answer) {
	length := cmp.Or(answer.Lease, a.call.Lease)
	held.earliest, held.latest = a.sent+length, a.answered+length
}

// present sends one of a holder's calls under its lease.
func (a *agent) present(op fabric.Op, held *lease, due time.Duration) fabric.Outcome {
	a.prepare(op, held.Task)
	return a.sendUnder(held, due)
}

// sendUnder sends the holder's call that has been prepared.
func (a *agent) sendUnder(held *lease, due time.Duration) fabric.Outcome {
	call := &a.call
	if held.session != a.identity.Session {
		*call = Call{Err: errNewHolder}
		return fabric.Failed
	}
	call.Token = held.Token
	renews := call.Op.Takes(fabric.ArgLease)
	if renews {
		call.Lease = a.config.Profile.Lease
	}
	outcome := a.send(due)
	if renews && outcome == fabric.OK {
		a.restart(held, &a.call.Answer)
	}
	return outcome
}

// between draws a time from the given multiples of a length.
func (a *agent) between(low, high float64, length time.Duration) time.Duration {
	return time.Duration((low + a.random.Float64()*(high-low)) * float64(length))
}

// pick draws an index by weight; with no weight at all it gives 0.
func pick(random *rand.Rand, weights ...float64) int {
	total := 0.0
	for _, weight := range weights {
		total += weight
	}
	drawn := random.Float64() * total
	for index, weight := range weights {
		if drawn -= weight; drawn < 0 {
			return index
		}
	}
	return 0
}
