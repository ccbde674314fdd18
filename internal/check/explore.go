package check

import (
	"math/bits"
	"slices"

	"github.com/leasesoak/leasesoak/fabric"
)

// maxStates bounds the work on one call. Past it the task counts as unknown.
const maxStates = 160

// catchUp allows for what went on around a task since it was last looked at.
func (c *Checker) catchUp(t *task) {
	if c.Ambient.Until >= t.Seen {
		c.explore(t)
	}
	t.Seen = c.Now
}

// explore adds every state that the calls in flight, and what goes on around
// the task, can lead to by now.
func (c *Checker) explore(t *task) {
	if c.Ambient.Gap >= t.Seen {
		t.AnyClaimant = true
	}
	set := &c.reachable
	set.reset(t.States)
	for set.explored < len(set.list) {
		if len(set.list) > maxStates {
			c.Findings.Undecided[exclusive]++
			c.weakenAll(t)
			t.States, t.AnyClaimant = c.anyStates(t.LastStart), true
			return
		}
		s := set.list[set.explored]
		set.explored++
		for rest := t.occupied &^ uint32(s.Done); rest != 0; rest &= rest - 1 {
			c.apply(t, &s, t.slots[bits.TrailingZeros32(rest)], set)
		}
		c.drift(t, &s, set)
	}
	t.States = append(t.States[:0], set.list...)
}

// apply adds to out the states that a call leads to, if it can succeed in from.
func (c *Checker) apply(t *task, from *state, k *call, out *stateSet) {
	s := *from
	s.Done |= k.bit()
	switch k.Op {
	case fabric.OpCreate, fabric.OpAdmit:
		c.introduce(t, &s, k, out)
	case fabric.OpClaim, fabric.OpClaimNext:
		c.grant(t, &s, k, out)
	case fabric.OpHeartbeat, fabric.OpRelease, fabric.OpComplete:
		c.actAsHolder(t, &s, k, out)
	case fabric.OpInvalidate:
		c.invalidate(t, &s, out)
	case fabric.OpGet:
	}
}

// observe reports whether a refusal or a read fits a state, and narrows the
// state's deadline by what it proves.
func (c *Checker) observe(s *state, k *call) bool {
	switch k.Op {
	case fabric.OpGet:
		return c.mayRead(s, k)
	case fabric.OpClaim:
		return c.mayRefuseClaim(s, k)
	}
	return c.mayRefuseHolder(s, k)
}

// judge keeps the states that fit a call which has just ended.
func (c *Checker) judge(t *task, k *call) {
	// Most calls are alone on their task, and leave no order to choose.
	alone := t.occupied == 0 || k.Slot != noSlot && t.occupied == 1<<k.Slot
	if !alone || k.optional() || t.Unborn || c.promised.DisconnectDrops || c.Ambient.Until >= t.Seen {
		c.explore(t)
	}
	t.Seen = c.Now
	switch {
	case k.optional():
		t.unseat(k)
		t.Changed = c.Now
	case changes(&k.Record):
		if k.Slot != noSlot {
			c.judgeChange(t, k)
		}
		c.noteChange(t, k)
	default:
		c.judgeObservation(t, k)
	}
	c.judgeTokens(t, k)
}

func (c *Checker) judgeChange(t *task, k *call) {
	c.kept.reset(nil)
	for i := range t.States {
		if s := &t.States[i]; s.applied(k.bit()) {
			c.kept.add(s)
		} else {
			c.apply(t, s, k, &c.kept)
		}
	}
	if len(c.kept.list) == 0 {
		c.violate(t, k, c.blameSuccess(t, k))
		return
	}
	c.tallySuccess(t, k)
	t.States = append(t.States[:0], c.kept.list...)
	c.judgeExcuses(t, k)
	t.unseat(k)
	c.judgeGrantAnswer(t, k)
}

func (c *Checker) judgeObservation(t *task, k *call) {
	c.kept.reset(nil)
	telling := false
	for i := range t.States {
		s := t.States[i]
		fits := c.observe(&s, k)
		if fits {
			c.kept.add(&s)
		}
		telling = telling || !fits || s.Lease != t.States[i].Lease
	}
	if telling && !needsLease(k.Op) {
		t.Inferred = c.Now
	}
	// A call that tells nothing may yet matter to a replay: it splits the time
	// that events are applied to, or comes before a create or a gap.
	if telling || c.Ambient.Until >= t.First || len(t.Trail.Entries) < keptOthers {
		c.log(t, &k.Record, k.Number)
	}
	if len(c.kept.list) == 0 {
		c.violate(t, k, blameObservation(t, k))
		return
	}
	if needsLostClaim(c.kept.list, k) {
		t.States = append(t.States[:0], c.kept.list...)
		c.excuseAnswer(t, k)
		return
	}
	if k.Op == fabric.OpGet {
		c.tallyRead(t)
		t.Sealed = t.Sealed || k.Status == fabric.StatusCompleted || k.Status == fabric.StatusInvalidated
	}
	t.States = append(t.States[:0], c.kept.list...)
	if k.Op == fabric.OpGet {
		c.judgeQuote(t, k)
	} else {
		c.tallyRefusal(t, k)
	}
}

// noteChange keeps the plain facts of an answered call.
func (c *Checker) noteChange(t *task, k *call) {
	if grants(k.Op) {
		c.noteGrant(t, k)
	}
	may := phasesOf(t.States)
	if may.allFinished() && !t.Sealed {
		c.Unpolled++
	}
	switch k.Op {
	case fabric.OpClaim, fabric.OpClaimNext, fabric.OpHeartbeat:
		t.EarlyExpiry, t.Expiry = plus(k.Start, k.Lease), plus(k.End, k.Lease)
		c.noteQuote(t, k)
	case fabric.OpRelease, fabric.OpComplete, fabric.OpInvalidate:
		t.Expiry, t.Sealed = never, t.Sealed || k.Op != fabric.OpRelease
	case fabric.OpCreate, fabric.OpAdmit, fabric.OpGet:
	}
	if !may.has(held) {
		t.Expiry = never
	}
	t.Changed, t.Stuck, t.Overdue = c.Now, false, false
}

// violate reports a call that fits no state. The task then goes on from what
// was known or from what the call showed, so that one fault is one finding.
func (c *Checker) violate(t *task, k *call, broken kind) {
	c.find(t, k.entry(), c.explain(t, k, broken))
	c.kept.reset(nil)
	// Where one claim won wrongly, so may any other in flight, and have had the last word.
	rivalled := grants(k.Op) && slices.ContainsFunc(t.slots[:firstOptional], func(other *call) bool {
		return other != nil && other != k && grants(other.Op)
	})
	for _, s := range c.anyStates(t.LastStart) {
		switch {
		case rivalled && s.Phase == held:
			c.kept.add(&s)
		case k.Slot == noSlot:
			if c.observe(&s, k) {
				c.kept.add(&s)
			}
		case k.Op != fabric.OpHeartbeat:
			c.apply(t, &s, k, &c.kept)
		case s.Phase == held:
			// It may have renewed its own lease or anybody's.
			c.kept.add(&s)
		}
	}
	t.States = append(t.States, c.kept.list...)
	if k.Slot != noSlot {
		t.unseat(k)
	}
	c.weakenAll(t)
}

// weakenAll stops requiring the calls in flight, whose order can no longer be told.
func (c *Checker) weakenAll(t *task) {
	for _, k := range t.slots[:firstOptional] {
		if k != nil {
			t.unseat(k)
			c.weaken(t, k)
		}
	}
}
