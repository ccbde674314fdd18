package inprocess_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// table is a job table whose holders count until they are reaped. Background
// passes move its rows on. It is a driver, and every agent's client.
type table struct {
	passes []pass
	// lacks are calls that it does not offer.
	lacks []fabric.Op
	// attempts, if set, is how many grants a task has.
	attempts int
	delays   bool
	// takesOverdue are the claims that need not wait for a pass to open a task.
	takesOverdue []fabric.Op
	// ignoresToken are the calls that any caller may make on a claimed task.
	ignoresToken []fabric.Op
	// overlooks has, for a call, a status that it takes for claimed.
	overlooks map[fabric.Op]fabric.Status
	// margins, if set, has it refuse a holder's call from that long before the deadline.
	margins map[fabric.Op]time.Duration
	// renewal, if set, is how a heartbeat moves the deadline.
	renewal func(deadline time.Time, lease time.Duration) time.Time
	// withholds is for how long a task stays away, beyond what is promised, after the call that last changed it.
	withholds map[fabric.Op]time.Duration
	// stretch, if set, is what a claim by id multiplies the lease by.
	stretch float64
	// invalidates, if set, has the statuses that an invalidate succeeds on, and those that it leaves.
	invalidates map[fabric.Status]fabric.Status
	// countsFails has only a fail spend an attempt, and forgives are the calls that give them all back. A claim does so after a lapse.
	countsFails bool
	forgives    []fabric.Op
	// revives has a claim by id take a task that has been dead for a moment.
	revives bool
	// holdValues, if set, are the statuses in which a task keeps its unique value from others.
	holdValues []fabric.Status
	// starved has it stand still half of the time, for tens of milliseconds.
	starved bool

	mutex sync.Mutex
	rows  []*tableRow
	// live are the rows that may be unfinished, in the order of their ids.
	live   []*tableRow
	random *rand.Rand
	stop   func()
}

type tableRow struct {
	task   fabric.Task
	status fabric.Status
	// spent counts its attempts.
	grants, spent int
	value         string
	// until is the lease's deadline, or when a scheduled task is due.
	until     time.Time
	scheduled bool
	// changed is the last call that set until.
	changed fabric.Op
}

// pass reads the rows that meet a condition, waits, and writes them by id.
type pass struct {
	period, wait time.Duration
	// jitter is the share of the period by which each rest may be longer or shorter.
	jitter float64
	// reads is the condition, and repeats what the write looks at again.
	reads, repeats condition
	sets           fabric.Status
}

type condition func(*table, *tableRow) bool

func anyRow(*table, *tableRow) bool        { return true }
func isClaimed(_ *table, r *tableRow) bool { return r.status == fabric.StatusClaimed }
func isPast(_ *table, r *tableRow) bool    { return r.until.Before(time.Now()) }
func isSpent(t *table, r *tableRow) bool   { return t.attempts > 0 && r.spent >= t.attempts }
func isLapsed(t *table, r *tableRow) bool  { return isClaimed(t, r) && isPast(t, r) && !isSpent(t, r) }
func isDeadLetter(t *table, r *tableRow) bool {
	return isClaimed(t, r) && isPast(t, r) && isSpent(t, r)
}
func isDue(t *table, r *tableRow) bool { return r.scheduled && isPast(t, r) }

func (t *table) Prepare(context.Context, fabric.Run) (fabric.Profile, error) {
	profile := fabric.Profile{Tokens: true, Lacks: t.lacks}
	if t.invalidates == nil {
		profile.Lacks = append(slices.Clip(t.lacks), fabric.OpInvalidate)
	}
	g := &profile.Guarantees
	g.LateAccepted, g.Tolerance, g.MaxBackoff = t.margins == nil, time.Millisecond, time.Nanosecond
	if g.Attempts = t.attempts; t.attempts > 0 && !t.countsFails {
		g.AttemptsCount = fabric.CountGrants
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.stop = func() { cancel(); running.Wait() }
	for _, p := range t.passes {
		g.ExpirySlack = max(g.ExpirySlack, 2*(p.period+p.wait)+500*time.Millisecond)
		running.Go(func() { t.repeat(ctx, p) })
	}
	if t.delays {
		profile.Features, g.OfferWithin = fabric.FeatureDelay, g.ExpirySlack
	}
	if t.holdValues != nil {
		profile.Features |= fabric.FeatureUnique
	}
	return profile, nil
}

func (t *table) repeat(ctx context.Context, p pass) {
	time.Sleep(t.draw(func(r *rand.Rand) float64 { return r.Float64() }, p.period))
	for ctx.Err() == nil {
		var read []*tableRow
		t.step(func() {
			t.live = slices.DeleteFunc(t.live, func(r *tableRow) bool { return r.status.Finished() })
			read = slices.DeleteFunc(slices.Clone(t.live), func(r *tableRow) bool { return !p.reads(t, r) })
		})
		time.Sleep(p.wait)
		t.locked(func() {
			for _, r := range read {
				if p.repeats(t, r) {
					if r.status, r.scheduled = p.sets, false; !slices.Contains(t.live, r) {
						t.live = append(t.live, r)
					}
				}
			}
		})
		time.Sleep(t.draw(func(r *rand.Rand) float64 { return 1 + p.jitter*(2*r.Float64()-1) }, p.period))
	}
}

func (t *table) locked(do func()) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	do()
}

func (t *table) draw(times func(*rand.Rand) float64, length time.Duration) time.Duration {
	t.locked(func() { length = time.Duration(times(t.random) * float64(length)) })
	return length
}

// step takes about a millisecond, and takes effect somewhere within it.
func (t *table) step(do func()) {
	t.travel()
	t.locked(do)
	t.travel()
}

func (t *table) travel() {
	const slice = 12 * time.Millisecond
	for t.starved && rand.NewPCG(uint64(time.Now().UnixNano()/int64(slice)), 1).Uint64()%2 == 0 {
		time.Sleep(time.Until(time.Now().Truncate(slice).Add(slice)))
	}
	time.Sleep(t.draw((*rand.Rand).ExpFloat64, 500*time.Microsecond))
}

func (t *table) Open(context.Context, fabric.Run, fabric.Profile, fabric.Agent) (fabric.Client, error) {
	return t, nil
}

func (t *table) Cleanup(context.Context, fabric.Run, fabric.Profile) error {
	t.stop()
	return nil
}

func (t *table) Close() error { return nil }

func (t *table) Create(ctx context.Context, key fabric.Key, payload string) (fabric.Answer, error) {
	return t.CreateWith(ctx, key, payload, fabric.CreateOptions{})
}

func (t *table) CreateWith(_ context.Context, key fabric.Key, _ string, options fabric.CreateOptions) (answer fabric.Answer, err error) {
	t.step(func() {
		holdsValue := func(r *tableRow) bool { return r.value == options.Unique && slices.Contains(t.holdValues, r.status) }
		if options.Unique != "" && slices.ContainsFunc(t.rows, holdsValue) {
			err = fabric.ErrRefused
			return
		}
		answer.Task = fabric.Task{ID: strconv.Itoa(len(t.rows)), Key: key}
		r := &tableRow{task: answer.Task, status: fabric.StatusOpen, until: time.Now().Add(options.Delay), scheduled: options.Delay > 0, value: options.Unique}
		if r.scheduled {
			r.changed = fabric.OpCreate
		}
		t.rows, t.live = append(t.rows, r), append(t.live, r)
	})
	return answer, err
}

func (t *table) row(task fabric.Task) *tableRow {
	index, _ := strconv.Atoi(task.ID)
	return t.rows[index]
}

func (t *table) grant(op fabric.Op, rows []*tableRow, lease time.Duration, otherwise error) (fabric.Answer, error) {
	for _, r := range rows {
		if wait := t.withholds[r.changed]; wait > 0 && time.Since(r.until) < wait {
			continue
		}
		revived := t.revives && op == fabric.OpClaim && r.status == fabric.StatusDead && time.Since(r.until) > 20*ms
		if r.status == fabric.StatusOpen && !r.scheduled || revived || slices.Contains(t.takesOverdue, op) && (isLapsed(t, r) || isDue(t, r)) {
			if isClaimed(t, r) {
				t.forgive(fabric.OpClaim, r)
			}
			r.status, r.scheduled, r.until, r.changed = fabric.StatusClaimed, false, time.Now().Add(lease), fabric.OpClaim
			if r.grants++; !t.countsFails {
				r.spent++
			}
			return fabric.Answer{Task: r.task, Token: strconv.Itoa(r.grants)}, nil
		}
	}
	return fabric.Answer{}, otherwise
}

func (t *table) ClaimNext(_ context.Context, lease time.Duration) (answer fabric.Answer, err error) {
	t.step(func() { answer, err = t.grant(fabric.OpClaimNext, t.live, lease, fabric.ErrEmpty) })
	return answer, err
}

func (t *table) Claim(_ context.Context, task fabric.Task, lease time.Duration) (answer fabric.Answer, err error) {
	lease = time.Duration(float64(lease) * cmp.Or(t.stretch, 1))
	t.step(func() { answer, err = t.grant(fabric.OpClaim, []*tableRow{t.row(task)}, lease, fabric.ErrRefused) })
	return answer, err
}

func (t *table) asHolder(op fabric.Op, held fabric.Lease, change func(*tableRow)) (_ fabric.Answer, err error) {
	t.step(func() {
		r := t.row(held.Task)
		inTime := t.margins == nil || time.Until(r.until) > t.margins[op]
		if (isClaimed(t, r) || r.status == t.overlooks[op]) && inTime && (strconv.Itoa(r.grants) == held.Token || slices.Contains(t.ignoresToken, op)) {
			r.changed = op
			t.forgive(op, r)
			change(r)
		} else {
			err = fabric.ErrRefused
		}
	})
	return fabric.Answer{}, err
}

func (t *table) Heartbeat(_ context.Context, held fabric.Lease, lease time.Duration) (fabric.Answer, error) {
	return t.asHolder(fabric.OpHeartbeat, held, func(r *tableRow) {
		if t.renewal == nil {
			r.until = time.Now().Add(lease)
		} else {
			r.until = t.renewal(r.until, lease)
		}
	})
}

func (t *table) Complete(_ context.Context, held fabric.Lease) (fabric.Answer, error) {
	return t.asHolder(fabric.OpComplete, held, func(r *tableRow) { r.status = fabric.StatusCompleted })
}

func (t *table) Release(_ context.Context, held fabric.Lease) (fabric.Answer, error) {
	return t.asHolder(fabric.OpRelease, held, t.giveBack)
}

func (t *table) Fail(_ context.Context, held fabric.Lease) (fabric.Answer, error) {
	return t.asHolder(fabric.OpFail, held, func(r *tableRow) {
		if t.countsFails {
			r.spent++
		}
		t.giveBack(r)
	})
}

func (t *table) forgive(op fabric.Op, r *tableRow) {
	if slices.Contains(t.forgives, op) {
		r.spent = 0
	}
}

func (t *table) Invalidate(_ context.Context, task fabric.Task) (_ fabric.Answer, err error) {
	t.step(func() {
		r := t.row(task)
		if left, may := t.invalidates[r.status]; may {
			r.status, r.scheduled = left, false
		} else {
			err = fabric.ErrRefused
		}
	})
	return fabric.Answer{}, err
}

func (t *table) giveBack(r *tableRow) {
	if r.status, r.until = fabric.StatusOpen, time.Now(); isSpent(t, r) {
		r.status = fabric.StatusDead
	}
}

func (t *table) Get(_ context.Context, task fabric.Task) (answer fabric.Answer, _ error) {
	t.step(func() { answer.Status = t.row(task).status })
	return answer, nil
}
