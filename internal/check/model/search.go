package model

import (
	"math/bits"
	"slices"

	"github.com/leasesoak/leasesoak/fabric"
)

// maxStates bounds the work on one call. Past it the task counts as unknown.
const maxStates = 160

// CatchUp allows for what went on around a task since it was last looked at. It
// reports false if that gave too many states, so that any is now possible.
func (m *Model) CatchUp(t *Task) bool {
	tracked := m.Around.ChangesUntil < t.Seen || m.explore(t)
	t.Seen = m.Now
	return tracked
}

// Explore tries, before a call that has just ended is judged, every order of the
// calls in flight beside it. It reports as CatchUp does.
func (m *Model) Explore(t *Task, k *Call) bool {
	// Most calls are alone on their task, and leave no order to choose.
	alone := t.occupied == 0 || k.Slot != NoSlot && t.occupied == 1<<k.Slot
	if alone && !k.Optional() && !t.CreateUnseen && !m.Promised.DisconnectDrops {
		return m.CatchUp(t)
	}
	return m.ExploreAll(t)
}

// ExploreAll is Explore for a task that another task's call bears on.
func (m *Model) ExploreAll(t *Task) bool {
	tracked := m.explore(t)
	t.Seen = m.Now
	return tracked
}

// explore adds every state that the calls in flight, and what goes on around
// the task, can lead to by now.
func (m *Model) explore(t *Task) bool {
	if m.Around.GapEnd >= t.Seen {
		t.AnyClaimant = true
	}
	set := &m.reachable
	set.reset(t.States)
	for set.explored < len(set.list) {
		if len(set.list) > maxStates {
			m.Forget(t, t.LastStart)
			return false
		}
		s := set.list[set.explored]
		set.explored++
		for rest := t.occupied &^ uint32(s.Done); rest != 0; rest &= rest - 1 {
			m.succeed(t, &s, t.slots[bits.TrailingZeros32(rest)], set)
		}
		m.drift(t, &s, set)
	}
	m.Keep(t, set.list)
	return true
}

// Fit is how a call fits the states of its task.
type Fit struct {
	// Possible says that some state fits. The task then has just those that do;
	// otherwise it is unchanged.
	Possible bool
	// Owed says that a holder who succeeded could not have been refused.
	Owed bool
	// Excused says that a success is possible only under a weak guarantee, and
	// Stale that it is possible only from someone who was not the holder.
	Excused, Stale bool
	// NeedsLostClaim says that the answer is possible only if a lost claim held the task.
	NeedsLostClaim bool
	// Telling says that a refusal or a read ruled something out.
	Telling bool
}

// FitSuccess keeps the states in which a required call has taken effect, and then
// frees its slot.
func (m *Model) FitSuccess(t *Task, k *Call) Fit {
	m.fitting.reset(nil)
	for i := range t.States {
		if s := &t.States[i]; s.applied(k) {
			m.fitting.add(s)
		} else {
			m.succeed(t, s, k, &m.fitting)
		}
	}
	if len(m.fitting.list) == 0 {
		return Fit{}
	}
	fit := Fit{Possible: true, Owed: k.Op.Role() == fabric.RoleHolder && m.owed(t, k), Excused: true, Stale: true, NeedsLostClaim: true}
	m.Keep(t, m.fitting.list)
	for i := range t.States {
		fit.Excused = fit.Excused && t.States[i].Excused&uint8(k.bit()) != 0
		fit.Stale = fit.Stale && t.States[i].Stale&uint8(k.bit()) != 0
		fit.NeedsLostClaim = fit.NeedsLostClaim && t.States[i].UsedLostClaim&uint8(k.bit()) != 0
	}
	t.Unseat(k)
	return fit
}

// FitPlainly is FitSuccess for a call that was never seated, being alone on a task with
// one state. It changes nothing, and the call does not fit, unless that leaves one
// state, which needs no excuse and does not wait.
func (m *Model) FitPlainly(t *Task, k *Call) (fits, owed bool) {
	k.Slot = 0
	s, out := &t.States[0], &m.fitting
	before := *s
	owed = k.Op.Role() == fabric.RoleHolder && m.owed(t, k)
	// The state is changed where it lies, since copies of it would be most of the cost.
	out.reset(nil)
	out.inPlace, out.addedInPlace = s, 0
	m.apply(t, s, k, out)
	if out.inPlace, fits = nil, out.addedInPlace+len(out.list) == 1; fits && len(out.list) == 1 {
		*s = out.list[0]
	}
	if !fits || s.Excused|s.Stale|s.UsedLostClaim != 0 || s.TokenFell || s.NeededSkew || s.Status == open && s.Due.From > k.End {
		*s = before
		return false, false
	}
	return true, owed
}

func (m *Model) owed(t *Task, k *Call) (owed bool) {
	for i := range t.States {
		if s := &t.States[i]; !s.applied(k) {
			if owed = surelyHolds(s, k) && m.surelyLive(s, k.End); !owed {
				break
			}
		}
	}
	return owed
}

// FitObservation keeps the states that fit a refusal or a read.
func (m *Model) FitObservation(t *Task, k *Call) (fit Fit) {
	m.fitting.reset(nil)
	for i, s := range t.States {
		fits := m.observe(t, &s, k)
		if fits {
			m.fitting.add(&s)
		}
		fit.Telling = fit.Telling || !fits || s.Lease != t.States[i].Lease || s.Spent != t.States[i].Spent || s.NeededSkew != t.States[i].NeededSkew
	}
	if fit.Possible = len(m.fitting.list) > 0; fit.Possible {
		m.Keep(t, m.fitting.list)
		showsHeld := k.Op.Role() == fabric.RoleGrant || k.Op.Role() == fabric.RoleRead && k.Status == held
		fit.NeedsLostClaim = showsHeld && !slices.ContainsFunc(t.States, func(s State) bool { return !s.OfLostClaim || m.onLastAttempt(t, &s) })
	}
	return fit
}

// CouldSucceed reports whether a call that waits in no slot could succeed now.
func (m *Model) CouldSucceed(t *Task, k *Call) bool {
	// Any required slot will do, since the states are thrown away.
	k.Slot = 0
	m.fitting.reset(nil)
	for i := range t.States {
		m.succeed(t, &t.States[i], k, &m.fitting)
	}
	k.Slot = NoSlot
	return len(m.fitting.list) > 0
}

// Recover lets a task go on after a call that fits no state, either from what was
// known or from what the call showed, so that one fault is one finding.
func (m *Model) Recover(t *Task, k *Call) {
	m.fitting.reset(nil)
	// Where one claim won wrongly, so may any other in flight, and have had the last word.
	rivalled := k.Op.Role() == fabric.RoleGrant && slices.ContainsFunc(t.Required(), func(other *Call) bool {
		return other != nil && other != k && other.Op.Role() == fabric.RoleGrant
	})
	for _, s := range m.anyStates(t.LastStart) {
		switch {
		case rivalled && s.Status == held:
			m.fitting.add(&s)
		case k.Slot == NoSlot:
			if m.observe(t, &s, k) {
				m.fitting.add(&s)
			}
		case !renews(k):
			m.succeed(t, &s, k, &m.fitting)
		case s.Status == held:
			// It may have renewed its own lease or anybody's.
			m.fitting.add(&s)
		}
	}
	t.States = append(t.States, m.fitting.list...)
	if k.Slot != NoSlot {
		t.Unseat(k)
	}
}

// SettleTokens reports whether a token failed to rise in every possible order of
// the task's grants. It reports each such token once.
func (t *Task) SettleTokens() (fell bool) {
	count := 0
	for i := range t.States {
		if t.States[i].TokenFell {
			count++
		}
	}
	switch {
	case count == len(t.States):
		for i := range t.States {
			t.States[i].TokenFell = false
		}
		return true
	case count > 0 && t.occupied&requiredSlots == 0:
		// The tokens have settled the order.
		t.States = slices.DeleteFunc(t.States, func(s State) bool { return s.TokenFell })
	}
	return false
}
