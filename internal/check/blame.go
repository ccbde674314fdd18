package check

import "github.com/leasesoak/leasesoak/fabric"

// blameSuccess names the invariant that a call breaks by succeeding, when no
// state allows it. Of several readings it takes the nearest to being right.
func (c *Checker) blameSuccess(t *task, k *call) kind {
	may := phasesOf(t.States)
	switch {
	case may.only(absent):
		return conserved
	case grants(k.Op) && may.has(held):
		return exclusive
	case !needsLease(k.Op) && may.mayBeFinished():
		return final
	case !needsLease(k.Op):
		return conserved
	case c.lapsedLease(t, k) != nil:
		return expires
	case k.Op == fabric.OpComplete && may.allFinished() && !c.promised.StaleAccepted:
		return final
	}
	return fenced
}

// blameObservation names the invariant that a refusal or a read breaks, when it
// fits no state.
func blameObservation(t *task, k *call) kind {
	switch {
	case k.Op == fabric.OpClaim:
		return reclaimable
	case k.Op != fabric.OpGet:
		return honoured
	case k.Status == fabric.StatusMissing || phasesOf(t.States).only(absent):
		return conserved
	}
	return truthful
}

// tallyRefusal counts a refusal as a test if success would have been caught.
func (c *Checker) tallyRefusal(t *task, k *call) {
	// Any required slot will do, since the states are thrown away.
	opposite := *k
	opposite.Slot = 0
	c.kept.reset(nil)
	for i := range t.States {
		c.apply(t, &t.States[i], &opposite, &c.kept)
	}
	switch broken := c.blameSuccess(t, k); {
	case len(c.kept.list) == 0:
		c.Findings.Checked[broken]++
	case broken != conserved:
		c.Findings.Undecided[broken]++
	}
}

// tallySuccess counts a holder's call as a test if a refusal would have been
// caught, and its lease as a test of exclusive if others polled meanwhile.
func (c *Checker) tallySuccess(t *task, k *call) {
	if !needsLease(k.Op) {
		return
	}
	owed := false
	for i := range t.States {
		s := t.States[i]
		if s.applied(k.bit()) {
			continue
		}
		if owed = !c.mayRefuseHolder(&s, k); !owed {
			break
		}
	}
	c.Findings.tally(honoured, owed)
	if !owed {
		t.Inferred = c.Now
	} else if c.LastPoll > t.Changed {
		c.Findings.Checked[exclusive]++
	}
}
