// A job library's history is judged in two layers. Package jobs follows the consumers,
// and decides exclusive, final, conserved, reclaimable and monotonic. It passes the
// records of clean jobs on as plain calls, so that punctual, bounded, ordered and
// unique are decided as for any fabric.

package check

import (
	"cmp"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/jobs"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

func (c *Checker) followLibrary() {
	c.jobs = jobs.New(&c.header, libraryListener{c})
	// The tracker has dealt with all that concerns leases, offers and copies.
	g := c.header.Guarantees
	c.model.Promised = fabric.Guarantees{
		ExpirySlack: fabric.Unbounded, OfferWithin: fabric.Unbounded, Tolerance: g.Tolerance, RequestLifetime: g.RequestLifetime,
		Attempts: g.Attempts, AttemptsCount: g.AttemptsCount, Backoff: g.Backoff, MaxBackoff: g.MaxBackoff, MonotonicClock: g.MonotonicClock,
	}
}

// finishLag is how long after the history's end of a task the target may still have it.
func (c *Checker) finishLag() time.Duration {
	if c.jobs == nil {
		return 0
	}
	return c.jobs.AckWithin()
}

var kindOfRule = [jobs.RuleCount]kind{
	jobs.Exclusive: exclusive, jobs.Final: final, jobs.Conserved: conserved, jobs.Reclaimable: reclaimable,
	jobs.Monotonic: monotonic, jobs.Bounded: bounded, jobs.WorkTwice: workTwice, jobs.Dropped: jobDropped,
}

// libraryListener is the checker as a [jobs.Listener].
type libraryListener struct{ c *Checker }

func (l libraryListener) Pass(r *history.Record) { l.c.admit(r) }

func (l libraryListener) Tally(rule jobs.Rule, decided bool) {
	l.c.findings.tally(kindOfRule[rule], decided)
}

func (l libraryListener) PickedUp(at, waited time.Duration)  { l.waited(Pickup, at, waited) }
func (l libraryListener) Recovered(at, waited time.Duration) { l.waited(Reclaim, at, waited) }

func (l libraryListener) waited(kind Wait, at, waited time.Duration) {
	if l.c.onWait != nil {
		l.c.onWait(kind, at, waited)
	}
}

// Idle stands for a claim that found nothing, which is what puts waits and groups to the test.
func (l libraryListener) Idle(at time.Duration) {
	l.c.admit(&history.Record{Op: fabric.OpClaimNext, Outcome: fabric.Empty, Start: at, End: at})
}

func (l libraryListener) Doubt(id history.TaskID) {
	c := l.c
	t := c.tasks.get(id)
	if t == nil {
		return
	}
	c.weakenAll(t)
	c.model.Forget(&t.Task, c.model.Now)
	c.groups.distrust(c, t, t.group)
	c.values.distrust(c, t, t.value)
	c.rest(t)
}

// distrust is abandon for a member that may be unfinished even if it has left.
func (all *families) distrust(c *Checker, t *task, m *member) {
	if all.abandon(c, t, m); m != nil && all.byName[m.name] != nil {
		all.byName[m.name].unsure = c.model.Now
	}
}

func (l libraryListener) Found(found jobs.Finding) {
	c := l.c
	f := finding{kind: kindOfRule[found.Rule], task: found.Task, at: c.model.Now, inferred: model.Never}
	c.keep(f, func() Witness {
		w := Witness{Task: found.Name, Sentence: found.Sentence, From: inSeconds(found.From), To: inSeconds(found.To), Header: c.header, Records: found.Records()}
		if w.Header.Library.StatesIdle = true; f.kind < invariantCount {
			w.Invariant = f.kind.String()
		} else {
			w.Hazard = f.kind.String()
		}
		for i := range w.Records {
			w.Calls = append(w.Calls, c.witnessCall(&w.Records[i]))
		}
		return w
	})
}

// executionWords are what a library's calls stand for.
var executionWords = [fabric.OpCount]string{fabric.OpClaimNext: "starts", fabric.OpComplete: "succeeds", fabric.OpFail: "fails", fabric.OpRelease: "hangs up"}

const noUndisturbed = "have jobs run while nothing disturbs their consumers: run for longer, on a machine that is less busy"

var libraryAdvice = map[kind]string{
	exclusive:   noUndisturbed,
	final:       noUndisturbed,
	conserved:   "have jobs succeed: raise the rate above zero, and see the consumers' output in logs/consumers.log",
	reclaimable: "have a kill interrupt a job that then runs again within recover_within: lower the rate, so that slots are idle, or run for longer",
	monotonic:   "have a lock or a job taken twice by undisturbed consumers: run for longer",
	punctual:    "have slots idle while a job waits: raise delay or fail in the mix, and lower the rate",
	bounded:     "have jobs fail and run again: raise fail or poison in the mix, and run for longer than the backoff",
	ordered:     "have slots idle while a job waits behind its group: raise group in the mix, and lower the rate",
	unique:      "create jobs whose value is taken: raise unique in the mix",
}

// reportOnLibrary puts a report into the terms of a job library.
func (c *Checker) reportOnLibrary(report *Report) {
	report.Library = c.jobs.Report()
	h, seen := &c.header, c.jobs.Coverage()
	promised, isLock := h.Guarantees.Library, !h.Has(fabric.OpCreate)
	const unseen = "the library makes these calls itself"
	noJobs := unless(isLock, "a lock has no jobs")
	reasons := map[kind]string{
		honoured: unseen, expires: unseen, fenced: unseen, truthful: unseen,
		final: cmp.Or(noJobs, unlessDuplicated(h)), conserved: noJobs,
		monotonic: unless(!seen.Tokens, "no execution had a fencing token"),
		bounded:   cmp.Or(noJobs, unless(h.Guarantees.Attempts == 0 || !h.Has(fabric.OpFail), "no limit on attempts is put to use")),
		reclaimable: cmp.Or(
			unless(promised.Drops, "recover_within is never"), unless(promised.RecoverWithin == 0, "recover_within is unbounded"),
			unless(!seen.Killed, "no consumer was killed")),
	}
	for k, reason := range reasons {
		if shown := &report.Invariants[k]; shown.Checked == 0 {
			shown.NotApplicable = reason
		}
	}
	if shown := &report.Invariants[exclusive]; shown.Checked > 0 && promised.Renews && !seen.Outlasted {
		shown.UntestedPart = "no undisturbed execution outlasted the lease"
	}
	shown := &report.Invariants[bounded]
	shown.UntestedPart = unless(shown.Checked > 0 && !seen.Exhausted, "no job spent all of its "+phrase.Count(h.Guarantees.Attempts, "attempt"))
	report.Hazards[workTwice-invariantCount].Explanation = "A job ran twice, or two held the lock, after something that allows it. The handler must be safe to repeat."
	if isLock {
		report.Tasks = min(c.calls, 1)
	}
}
