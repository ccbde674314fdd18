// Where attempts are limited, a task is dead once they are spent. A fail or a release
// shows that at once. The lease of a last attempt may also just lapse, and since
// expiry may be lazy, such a task stays held here but can no longer be granted.

package model

import (
	"github.com/leasesoak/leasesoak/fabric"
)

// Spent bounds the attempts that a task has used. It is zero where they have no limit.
type Spent struct {
	// Least rests on answers alone. Most leaves out lost claims.
	Least, Most uint16
	// Lost says that lost claims may have spent more.
	Lost bool
	// Inferred says that a refusal showed that none is left, unless a late call explains it.
	Inferred bool
}

func (s Spent) join(other Spent) Spent {
	return Spent{min(s.Least, other.Least), max(s.Most, other.Most), s.Lost || other.Lost, s.Inferred && other.Inferred}
}

func (m *Model) attempts() uint16 { return uint16(min(m.Promised.Attempts, fabric.MaxAttempts)) }

// grantsSpend reports whether a grant may spend an attempt.
func (m *Model) grantsSpend() bool {
	return m.Promised.Attempts > 0 && m.Promised.AttemptsCount != fabric.CountFailures
}

// MustBeSpent reports whether a state has no attempt left.
func (m *Model) MustBeSpent(s *State) bool {
	return m.Promised.Attempts > 0 && (s.Spent.Least >= m.attempts() || s.Spent.Inferred)
}

// mayBeSpent reports whether a state can have none left. Each lost claim spends one at most.
func (m *Model) mayBeSpent(t *Task, s *State) bool {
	left := m.Promised.Attempts - int(s.Spent.Most)
	return m.Promised.Attempts > 0 && (left <= 0 || s.Spent.Lost && m.LostHolding(t.First) >= left)
}

// onLastAttempt reports whether the task may be dead once its lease is over.
func (m *Model) onLastAttempt(t *Task, s *State) bool {
	return s.Status == held && m.grantsSpend() && m.mayBeSpent(t, s)
}

// spendOnGrant counts a grant, which shows that an attempt was left.
func (m *Model) spendOnGrant(s *State) {
	if m.grantsSpend() {
		s.Spent.Most = min(s.Spent.Most+1, m.attempts())
		if m.Promised.AttemptsCount == fabric.CountGrants {
			s.Spent.Least++
		}
	}
}

func (m *Model) spendOnFail(s *State) {
	if m.Promised.Attempts > 0 && m.Promised.AttemptsCount != fabric.CountGrants {
		if m.Promised.AttemptsCount == fabric.CountFailures || s.Status != held {
			s.Spent.Most++
		}
		s.Spent.Least = min(s.Spent.Least+1, m.attempts())
		s.Spent.Most = min(max(s.Spent.Most, s.Spent.Least), m.attempts())
	}
}

// giveBack adds the states of a task whose lease has ended: open, dead or either.
func (m *Model) giveBack(t *Task, s State, due Due, out *stateSet) {
	if died := s; m.mayBeSpent(t, &s) {
		m.enter(t, &died, dead)
		out.add(&died)
	}
	if m.MustBeSpent(&s) {
		return
	}
	m.enter(t, &s, open)
	if s.Due = due; m.Promised.Attempts > 0 {
		s.Spent.Most = min(s.Spent.Most, m.attempts()-1)
	}
	out.add(&s)
}

// spendUnseen allows for any number of attempts by calls that are off the record.
func (m *Model) spendUnseen(s *State) {
	if s.Spent.Most = m.attempts(); s.Status != dead && m.Promised.Attempts > 0 && (s.Status != held || !m.grantsSpend()) {
		s.Spent.Most--
	}
}

// MayDieUnseen reports whether the task may be under the lease of its last attempt.
func (m *Model) MayDieUnseen(t *Task) bool {
	for i := 0; m.grantsSpend() && i < len(t.States); i++ {
		if m.onLastAttempt(t, &t.States[i]) {
			return true
		}
	}
	return false
}

// SpentByLostClaims reports whether the number of lost claims bears on how many attempts the task has left.
func (t *Task) SpentByLostClaims() bool {
	for i := range t.States {
		if t.States[i].Spent.Lost {
			return true
		}
	}
	return false
}

// NeverAgain reports whether the task cannot be granted any more, whatever its holder does.
func (m *Model) NeverAgain(t *Task) bool {
	for i := range t.States {
		if s := &t.States[i]; !s.Status.Finished() && !m.MustBeSpent(s) {
			return false
		}
	}
	return true
}

// Exhausted reports whether answers have shown outright that the task has spent all its attempts.
func (m *Model) Exhausted(t *Task) bool {
	if m.Promised.Attempts == 0 {
		return false
	}
	for i := range t.States {
		if t.States[i].Spent.Least < m.attempts() {
			return false
		}
	}
	return true
}

// MostSpent returns the most attempts that answered or named calls may have spent.
func (t *Task) MostSpent() (most int) {
	for i := range t.States {
		most = max(most, int(t.States[i].Spent.Most))
	}
	return most
}
