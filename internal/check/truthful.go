// Truthful: an answer's status, holder or deadline does not contradict the
// history. A rounded deadline stands for its whole interval.
//
// The target's clock has an unknown offset and may step, so a deadline is
// compared only with another answer about the same lease.

package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// mayRead reports whether a get can have shown its status and holder.
func (c *Checker) mayRead(s *state, k *call) bool {
	from := k.Start
	if c.promised.StaleReads {
		from = longAgo
	}
	switch k.Status {
	case fabric.StatusMissing:
		// A fabric may delete what is finished.
		return s.Phase == absent || s.finished() || s.Last.Absent >= from
	case fabric.StatusProposed:
		return s.Phase == proposed || s.Last.Proposed >= from
	case fabric.StatusOpen:
		return s.Phase == open || s.Last.Open >= from || s.Phase == held && c.findLapsed(s, k.End)
	case fabric.StatusClaimed:
		// Expiry may be lazy, so a lapsed lease may still show.
		return s.Last.Claimed >= from || s.Phase == held && c.mayShowHolder(s, k.Holder)
	case fabric.StatusCompleted:
		return s.Phase == completed
	case fabric.StatusInvalidated:
		return s.Phase == invalidated
	}
	return true
}

func (c *Checker) mayShowHolder(s *state, shown history.AgentID) bool {
	switch {
	case shown == 0 || c.promised.SharedHolders:
		return true
	case s.Unnamed:
		return c.blindReach(shown) >= s.Since
	}
	return s.Holder == 0 || s.Holder == shown
}

func (c *Checker) tallyRead(t *task) {
	if c.promised.StaleReads {
		return
	}
	may := phasesOf(t.States)
	c.Findings.tally(truthful, may.allFinished() || !may.mayBeFinished())
	if !may.allFinished() {
		c.Findings.tally(conserved, !may.mayBeGone())
	}
}

// undisturbed reports whether nothing but k can have changed the task since k started.
func (c *Checker) undisturbed(t *task, k *call) bool {
	return t.occupied == 0 && t.Changed < k.Start && c.Ambient.Until < k.Start
}

// judgeGrantAnswer reports a grant that names someone else as the holder. The
// answer may show a later change, so there must be none that it could show.
func (c *Checker) judgeGrantAnswer(t *task, k *call) {
	if grants(k.Op) && k.Holder != 0 && k.Holder != k.Agent && c.undisturbed(t, k) && !c.promised.StaleReads && !c.promised.SharedHolders {
		c.find(t, k.entry(), account{kind: truthful, from: k.Start, to: k.End, sentence: fmt.Sprintf(
			"%s was granted %s between %s and %s, but the answer named %s as the holder.",
			k.AgentName(), t.name(), seconds(k.Start), seconds(k.End), k.HolderName())})
	}
}

// quote is the deadline that a grant or a renewal gave for the current lease.
type quote struct {
	Start, End, Deadline, Step time.Duration
	Replica                    string
}

// targetClock notices when the target's clock moves against ours.
type targetClock struct {
	// Least and Most bound its offset, as of the last deadline that it gave.
	Least, Most time.Duration
	Known       bool
	Stepped     time.Duration
}

func (c *Checker) noteQuote(t *task, k *call) {
	if k.DeadlineStep <= 0 {
		return
	}
	doubt := k.DeadlineStep + c.promised.Tolerance
	least, most := k.Deadline-k.Lease-k.End-doubt, k.Deadline-k.Lease-k.Start+doubt
	if c.Clock.Known && (least > c.Clock.Most || most < c.Clock.Least) {
		c.Clock.Stepped = c.Now
	}
	c.Clock.Least, c.Clock.Most, c.Clock.Known = least, most, true
	if c.undisturbed(t, k) && !c.promised.StaleAccepted && !c.promised.StaleReads {
		t.Quote = &quote{k.Start, k.End, k.Deadline, k.DeadlineStep, k.Replica}
	}
}

// judgeQuote reports a read that gives an untouched lease another deadline.
func (c *Checker) judgeQuote(t *task, k *call) {
	q := t.Quote
	if q == nil || k.DeadlineStep <= 0 || k.Status != fabric.StatusClaimed || k.Start <= q.End || k.Replica != q.Replica ||
		max(c.Ambient.Until, c.Ambient.Fault, c.Clock.Stepped) >= q.Start {
		return
	}
	// A fabric may work the deadline out anew from the time that is left.
	doubt := q.Step + k.DeadlineStep + (q.End - q.Start) + (k.End - k.Start) + c.promised.Tolerance
	if moved := (k.Deadline - q.Deadline).Abs(); moved > plus(doubt, c.grace) {
		t.Quote = nil
		c.find(t, k.entry(), account{kind: truthful, from: q.End, to: k.End, sentence: fmt.Sprintf(
			"A get of %s at %s gave a deadline %s away from the one given at %s, but nobody had renewed the lease.",
			t.name(), seconds(k.Start), seconds(moved), seconds(q.End))})
	}
}

func (c *Checker) explainTruthful(t *task, k *call) account {
	said, truth := k.Status.String(), describe(phasesOf(t.States))
	if k.Status == fabric.StatusClaimed && k.Holder != 0 {
		said += " by " + k.HolderName()
	}
	if s := soonestLease(t); s != nil && phasesOf(t.States).only(held) {
		truth += " by " + t.nameOf(s.Holder)
		if s.Earliest > k.End {
			truth += " until at least " + seconds(s.Earliest)
		}
	}
	if k.Holder != 0 && slices.ContainsFunc(t.States, func(s state) bool { return s.Unnamed }) {
		truth += ", and " + k.HolderName() + " had no claim of unknown outcome"
	}
	return account{from: k.Start, to: k.End, sentence: fmt.Sprintf(
		"A get of %s between %s and %s found it %s, but it was %s.", t.name(), seconds(k.Start), seconds(k.End), said, truth)}
}
