// A family is the unfinished tasks that share a group, or a unique value. The rules
// ordered and unique both say that a member must be finished before the next goes ahead.

package check

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/witness"
	"github.com/leasesoak/leasesoak/internal/history"
)

// keptEmpty is how many families are remembered after their last member has left.
const keptEmpty = 4096

// families holds all the groups, or all the unique values.
type families struct {
	byName map[string]*family
	// emptied lists the families that have lost their last member, oldest first.
	emptied []string
	// unsure is until when members may have been created, or kept alive, off the record.
	unsure time.Duration
	// occupied is the latest that a family had a member which is no longer remembered.
	occupied time.Duration
}

type family struct {
	// members are in the order in which their creates started.
	members []history.TaskID
	// unsure and occupied are as in [families].
	unsure, occupied time.Duration
	// ahead is the latest member to have gone ahead, and aheadSince its create's start.
	// So all that were created before then are finished, on the record or off it.
	ahead      history.TaskID
	aheadSince time.Duration
	listed     bool
}

// member is a task's place in a family.
type member struct {
	name string
	// start and end bound when it was created. The end is Forever until an answer shows it.
	start, end time.Duration
	// left says that the family no longer lists it.
	left bool
	// tested says that it has been counted as a test.
	tested bool
	// passedBy is a later member's call that went ahead when this one may have been finished.
	passedBy *witness.Entry
}

// side picks a task's membership in one kind of family.
type side func(*task) **member

func newFamilies(complete bool) families {
	all := families{byName: map[string]*family{}, unsure: model.LongAgo, occupied: model.Never}
	if complete {
		all.unsure = model.Never
	}
	return all
}

// get returns a family, which is only kept once it has a member.
func (all *families) get(name string) *family {
	if f := all.byName[name]; f != nil {
		return f
	}
	return &family{unsure: model.Never, occupied: all.occupied, aheadSince: model.Never}
}

// knowsAll reports whether every unfinished member of a family is on the record.
func (all *families) knowsAll(c *Checker, f *family) bool {
	unsure := max(all.unsure, f.unsure, c.model.Around.GapEnd)
	return unsure == model.Never || unsure < f.aheadSince
}

// prolong allows for a fault, which may hold up the calls that left the families in doubt.
func (all *families) prolong(fault *history.Record) {
	if all.unsure >= fault.Start {
		all.unsure = model.Plus(all.unsure, fault.End-fault.Start)
	}
}

// join takes a create at its start. A repeat changes nothing, unless the first may have done nothing.
func (all *families) join(c *Checker, t *task, k *model.Call, name string, of side) {
	m := *of(t)
	if name != "" && t.CreateUnseen {
		// It may be the first create or a repeat, so the task's place cannot be told.
		if all.unsure = max(all.unsure, k.End); k.Outcome == fabric.Unknown {
			all.unsure = max(all.unsure, model.Plus(c.model.LifetimeEnd(&k.Record), c.model.Around.FaultTotal))
		}
	}
	if name == "" || t.CreateUnseen || !t.Statuses().Has(fabric.StatusMissing) || m != nil && !m.left {
		return
	}
	f, start := all.get(name), k.Start
	if m != nil {
		start = m.start
	}
	*of(t) = &member{name: name, start: start, end: model.Forever}
	all.byName[name], f.members = f, append(f.members, t.id)
}

// follow brings a task's membership up to date after a call on it.
func (all *families) follow(c *Checker, e *ending, of side) {
	t, k, m := e.task, e.call, *of(e.task)
	if m == nil {
		if t.CreateUnseen && t.First == k.Start {
			all.unsure = max(all.unsure, c.model.Now)
		}
		return
	}
	if e.succeeded() {
		m.end = min(m.end, k.End)
	}
	// Where a lapse can kill a task, a fabric may act on any death only later, though it reads as dead.
	may := t.Statuses()
	lingers := may.Has(fabric.StatusDead) && c.model.Promised.AttemptsCount != fabric.CountFailures
	if may.AllFinished() && !lingers {
		all.leave(c, t, m)
	}
}

func (all *families) leave(c *Checker, t *task, m *member) {
	if m.left {
		return
	}
	f := all.byName[m.name]
	if i := slices.Index(f.members, t.id); i == 0 {
		// The first is the usual one to leave, and a long group must not be copied each time.
		f.members = f.members[1:]
	} else {
		f.members = slices.Delete(f.members, i, i+1)
	}
	if m.left, f.occupied = true, c.model.Now; len(f.members) > 0 || f.listed {
		return
	}
	f.listed, all.emptied = true, append(all.emptied, m.name)
	if len(all.emptied) <= keptEmpty {
		return
	}
	name := all.emptied[0]
	oldest := all.byName[name]
	if all.emptied, oldest.listed = all.emptied[1:], false; len(oldest.members) == 0 {
		delete(all.byName, name)
		if all.occupied = max(all.occupied, oldest.occupied); oldest.unsure >= oldest.aheadSince {
			all.unsure = max(all.unsure, oldest.unsure)
		}
	}
}

// abandon stops following a member that may be unfinished.
func (all *families) abandon(c *Checker, t *task, m *member) {
	if m != nil && !m.left {
		all.byName[m.name].unsure = c.model.Now
		all.leave(c, t, m)
	}
}

// goAhead takes a call that needs all earlier members to be finished, and returns
// one that cannot be. The others are from now on taken to be finished, and are
// reported by [Checker.provedUnfinished] if they turn out not to have been.
func (all *families) goAhead(c *Checker, t *task, k *model.Call, of side) (unfinished *task) {
	mine := *of(t)
	f := all.byName[mine.name]
	if f == nil {
		return nil
	}
	if mine.start >= f.aheadSince {
		f.ahead, f.aheadSince = t.id, mine.start
	}
	for i := 0; i < len(f.members); i++ {
		other := c.tasks.get(f.members[i])
		m := *of(other)
		if m.start >= mine.start {
			break
		}
		// An unanswered create that can no longer land is earlier too, if it landed at all.
		if m.end >= mine.start && (other.InFlight() || other.changed >= mine.start || !other.Statuses().Has(fabric.StatusMissing)) {
			continue
		}
		if c.mustBeUnfinished(other) {
			return other
		}
		if !c.model.MayDieUnseen(&other.Task) {
			m.passedBy = new(entryOf(k))
			all.leave(c, other, m)
			i--
		}
	}
	return nil
}

// mustBeUnfinished reports whether a task exists and is unfinished now, whatever its calls in flight do.
func (c *Checker) mustBeUnfinished(t *task) bool {
	if !c.model.ExploreAll(&t.Task) {
		c.loseTrack(t)
	}
	return c.model.Unfinished(&t.Task)
}

// provedUnfinished returns the call that went ahead of a member, if this later one
// shows that the member was not finished then.
func (c *Checker) provedUnfinished(e *ending, m *member) *witness.Entry {
	passed, k := m.passedBy, e.call
	if passed == nil || e.impossible() || c.model.Around.GapEnd >= m.start || c.model.Promised.Duplicates != fabric.DuplicatesNever {
		return nil
	}
	// Only a holder of an unfinished task can finish it, or spend its last attempt.
	byHolder := e.kind == success && k.Op.Role() == fabric.RoleHolder && k.Start > passed.Record.End && !c.model.Promised.StaleAccepted &&
		(c.model.Promised.Attempts == 0 || c.model.Promised.AttemptsCount == fabric.CountFailures)
	if !byHolder && !c.mustBeUnfinished(e.task) {
		return nil
	}
	m.passedBy = nil
	return passed
}

// stillLive returns those of the tasks that have not retired.
func (c *Checker) stillLive(ids ...history.TaskID) (tasks []*task) {
	for _, id := range ids {
		if t := c.tasks.get(id); t != nil {
			tasks = append(tasks, t)
		}
	}
	return tasks
}
