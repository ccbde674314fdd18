package check_test

import (
	"math/rand/v2"
	"slices"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// extras is a set of what real queues add to a lease, for a simulation to use.
type extras uint8

const (
	withDelays extras = 1 << iota
	withAttempts
	withGroups
	withValues
	withBatches
	withDuplicates
	// someExtras stands for a random choice of the others.
	someExtras
)

func (e extras) has(some extras) bool { return e&some != 0 }

// addExtras declares the simulation's extras in its header.
func (s *simulation) addExtras() {
	if s.extras = s.size.extras; s.extras == someExtras {
		s.extras = extras(1 + s.random.IntN(int(withDuplicates)-1))
		if s.chance(15) {
			s.extras = s.extras&^(withGroups|withValues) | withDuplicates
		}
	}
	h, g := &s.header, &s.header.Guarantees
	if s.extras.has(withDelays | withAttempts) {
		h.Offers = slices.Collect(fabric.Ops())
		g.Backoff = ticks(s.random.IntN(3) * 3)
		if s.chance(70) {
			g.MaxBackoff = g.Backoff + ticks(1+s.random.IntN(4))
		}
	}
	if s.extras.has(withAttempts) {
		g.Attempts, g.AttemptsCount = 1+s.random.IntN(3), fabric.Counting(s.random.IntN(3))
	}
	if s.extras.has(withDuplicates) {
		g.Duplicates = fabric.Duplication(1 + s.random.IntN(2))
	}
	for extra, features := range map[extras]fabric.Features{
		withDelays: fabric.FeatureDelay, withGroups: fabric.FeatureGroup, withValues: fabric.FeatureUnique,
		withBatches: fabric.FeatureBatch | fabric.FeatureWait | fabric.FeaturePriority,
	} {
		if s.extras.has(extra) {
			h.Features |= features
		}
	}
}

// useExtras gives a call its options, and turns some of a holder's calls into a fail.
func (s *simulation) useExtras(r *history.Record) {
	var o history.Options
	name := func() string { return []string{"x", "x", "y"}[s.random.IntN(min(s.size.tasks, 3))] }
	switch r.Op {
	case fabric.OpCreate:
		if s.extras.has(withDelays) && s.chance(60) {
			o.Delay = ticks(2 + s.random.IntN(12))
		}
		if s.extras.has(withGroups) && s.chance(90) {
			o.Group = name()
		}
		if s.extras.has(withValues) && s.chance(90) {
			o.Unique = name()
		}
		if s.extras.has(withBatches) {
			o.Priority = s.random.IntN(3)
		}
	case fabric.OpClaimNext:
		if s.extras.has(withBatches) {
			o.Max, o.Wait = 1+s.random.IntN(2), ticks(s.random.IntN(2)*9)
			// Clock error can give two claims the same times, and they must not read as one batch.
			r.Request = uint32(s.sent)
		}
	case fabric.OpHeartbeat, fabric.OpRelease:
		if s.header.Has(fabric.OpFail) && s.chance(50) {
			r.Op, r.Lease = fabric.OpFail, 0
		} else if s.extras.has(withGroups|withValues) && s.chance(30) {
			r.Op, r.Lease = fabric.OpComplete, 0
		}
	default:
	}
	r.Options = o.OrNil()
}

// queueState is what the extras add to a simulated task.
type queueState struct {
	group, value string
	// rank is its place in its group, which was settled at some time before it could be seen.
	rank int
	// due is when it may be granted, and waits says that it has had to wait for that.
	due   int
	waits bool
	spent int
	// charged says that the current lease has spent an attempt.
	charged, delivered bool
	// revivable says that a fault has undone its complete.
	revivable bool
}

func (f *simulatedFabric) isSpent(t *simulatedTask) bool {
	return f.promised.Attempts > 0 && t.spent >= f.promised.Attempts
}

// sweep kills the tasks whose last lease has lapsed, sooner or later within the slack.
func (f *simulatedFabric) sweep(now, clock int) {
	for _, t := range f.tasks {
		lapsed := t.status == fabric.StatusClaimed && f.isSpent(t) && clock > t.deadline
		if lapsed && (f.coin() || clock > t.deadline+inTicks(f.promised.ExpirySlack)) {
			t.move(fabric.StatusDead, now)
		}
	}
}

func (f *simulatedFabric) giveBack(t *simulatedTask, now int) {
	if t.due, t.waits = -1<<20, false; f.isSpent(t) {
		t.move(fabric.StatusDead, now)
	} else {
		t.move(fabric.StatusOpen, now)
	}
}

func (f *simulatedFabric) fail(t *simulatedTask, at instants) {
	if t.status != fabric.StatusClaimed || !t.charged {
		if f.promised.AttemptsCount != fabric.CountGrants {
			t.spent++
		}
	}
	f.giveBack(t, at.now)
	least := inTicks(f.promised.Backoff)
	t.due, t.waits = f.read(at.sent, at.end)+f.between(least, min(inTicks(f.promised.LongestBackoff()), least+25)), true
}

func (f *simulatedFabric) taken(value string) bool {
	return value != "" && slices.ContainsFunc(f.tasks, func(t *simulatedTask) bool { return t.value == value && !t.finished() })
}

// withheld reports whether a free task is not due, or waits behind its group.
func (f *simulatedFabric) withheld(t *simulatedTask, at instants) bool {
	tolerance := inTicks(f.promised.Tolerance)
	if t.status == fabric.StatusOpen && t.waits && f.read(at.sent, at.end)+f.between(-tolerance, tolerance) < t.due {
		return true
	}
	return t.group != "" && slices.ContainsFunc(f.tasks, func(other *simulatedTask) bool {
		return other.group == t.group && other.rank < t.rank && !other.finished()
	})
}

func (f *simulatedFabric) charge(t *simulatedTask) {
	count := f.promised.AttemptsCount
	if t.charged = count == fabric.CountGrants || count == fabric.CountMixed && f.coin(); t.charged {
		t.spent++
	}
}

// duplicates reports whether an answered claim is given a copy of a task that is not free.
func (f *simulatedFabric) duplicates(t *simulatedTask, r *history.Record, at instants) bool {
	allowed := f.promised.Duplicates == fabric.DuplicatesAllowed && t.delivered || t.revivable && t.status == fabric.StatusCompleted
	if !allowed || t.finished() && !at.answered || f.random.IntN(4) > 0 {
		return false
	}
	holder := f.newHolding(r.Agent)
	if r.Token, r.HasToken = holder.token, f.tokens; f.coin() {
		t.past = append(t.past, holder)
		return true
	}
	t.move(fabric.StatusClaimed, at.now)
	t.holder, t.deadline, t.revivable, t.charged = holder, -1, false, false
	t.spent = min(t.spent, max(f.promised.Attempts-1, 0))
	f.setDeadline(t, r, at)
	return true
}

// flipExtra changes one answer in a way that the extras' rules may forbid.
func flipExtra(seed uint64, tasks int, records []history.Record) {
	random := rand.New(rand.NewPCG(seed, 5))
	for _, i := range random.Perm(len(records)) {
		r := &records[i]
		asked := r.Asked()
		switch {
		case r.Event != history.NoEvent:
			continue
		case r.Outcome == fabric.Empty:
			r.Outcome, r.Task = fabric.OK, history.TaskID(1+random.IntN(tasks))
		case r.Outcome == fabric.Refused && (r.Op == fabric.OpCreate || r.Op == fabric.OpClaim):
			r.Outcome = fabric.OK
		case r.Outcome == fabric.OK && asked.Unique != "":
			r.Outcome = fabric.Refused
		case r.Outcome == fabric.OK && asked.Max > 1:
			asked.Max--
			for j := range records {
				if line := &records[j]; j != i && line.Options == r.Options {
					line.Options = &asked
				}
			}
			r.Options = &asked
		case r.Outcome == fabric.OK && r.Op == fabric.OpGet && r.Status != fabric.StatusDead:
			r.Status, r.Holder, r.DeadlineStep = fabric.StatusDead, 0, 0
		case r.Outcome == fabric.OK && r.Op == fabric.OpRelease:
			r.Op = fabric.OpFail
		default:
			continue
		}
		return
	}
}
