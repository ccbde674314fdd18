// Honoured: a holder is not refused while its lease must still be live.

package check

import "fmt"

// mayRefuseHolder reports whether a heartbeat, release or complete can be refused.
func (c *Checker) mayRefuseHolder(s *state, k *call) bool {
	return !mustHold(s, k) || s.Last.Open >= k.Start || c.findLapsed(s, k.End)
}

// mustHold reports whether the fabric has to take the caller for the holder. It
// may go by the name, the token or both, so all that is given must match.
func mustHold(s *state, k *call) bool {
	return s.Phase == held && s.Holder != 0 && s.Holder == k.Agent && (!k.HasToken || s.HasToken && s.Token == k.Token)
}

func (c *Checker) explainHonoured(t *task, k *call) account {
	ends := soonestLease(t).Earliest
	return account{from: k.End, to: ends, sentence: fmt.Sprintf(
		"The %s of %s by its holder %s was refused by %s, but the lease could not end before %s.",
		k.Op, t.name(), k.AgentName(), seconds(k.End), seconds(ends))}
}
