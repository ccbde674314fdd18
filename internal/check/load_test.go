package check_test

import (
	"slices"
	"strconv"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// load generates a correct history of any length at 50,000 calls a second, with
// a constant number of live tasks. A task is created, claimed and completed;
// every other one is renewed, and every tenth refused to a rival. Fifty calls
// are in flight at any time.
type load struct {
	lanes   []lane
	turn    int
	now     time.Duration
	created uint64
	// queue gives the tasks options with ever new names, and has some fail until they are dead.
	queue bool
}

type lane struct {
	task  uint64
	steps []fabric.Op
}

var lifecycles = [][]fabric.Op{
	{fabric.OpCreate, fabric.OpClaimNext, fabric.OpComplete},
	{fabric.OpCreate, fabric.OpClaimNext, fabric.OpHeartbeat, fabric.OpComplete},
	{fabric.OpCreate, fabric.OpClaimNext, fabric.OpClaim, fabric.OpComplete},
}

var poisoned = []fabric.Op{fabric.OpCreate, fabric.OpClaimNext, fabric.OpFail, fabric.OpClaimNext, fabric.OpFail}

func (l *load) header() history.Header {
	if !l.queue {
		return history.Header{Complete: true}
	}
	return history.Header{
		Complete: true, Offers: slices.Collect(fabric.Ops()), Guarantees: fabric.Guarantees{Attempts: 2, Backoff: time.Millisecond, OpaqueTokens: true},
		Features: fabric.FeatureDelay | fabric.FeatureGroup | fabric.FeatureUnique | fabric.FeaturePriority | fabric.FeatureBatch | fabric.FeatureWait,
	}
}

func queueOptions(op fabric.Op, task uint64) *history.Options {
	var o history.Options
	switch op {
	case fabric.OpCreate:
		name := strconv.FormatUint(task, 10)
		o.CreateOptions = []fabric.CreateOptions{{Delay: 5 * time.Millisecond}, {Group: name}, {Unique: name}}[task%3]
		o.Priority = 1
	case fabric.OpClaimNext:
		o.Max, o.Wait = 2, time.Second
	default:
	}
	return o.OrNil()
}

func newLoad(live int) *load { return &load{lanes: make([]lane, live)} }

// id deals tasks out to four cohorts.
func (*load) id(n uint64) history.TaskID { return history.Source{Cohort: 1 + int(n%4)}.Task(n / 4) }

func (l *load) run(calls int, add func(*history.Record)) {
	const spacing = 20 * time.Microsecond
	// A lease outlasts the turns of all the other tasks.
	lease := max(10*time.Second, 3*spacing*time.Duration(len(l.lanes)))
	var r history.Record
	for range calls {
		l.turn = (l.turn + 1) % len(l.lanes)
		lane := &l.lanes[l.turn]
		if len(lane.steps) == 0 {
			l.created++
			if lane.task, lane.steps = l.created, lifecycles[l.created%2]; l.created%10 == 0 {
				lane.steps = lifecycles[2]
			} else if l.queue && l.created%7 == 0 {
				lane.steps = poisoned
			}
		}
		r = history.Record{
			Start: l.now, End: l.now + time.Millisecond, Op: lane.steps[0], Outcome: fabric.OK,
			Agent: history.AgentID(l.turn + 1), Task: l.id(lane.task),
		}
		switch r.Op {
		case fabric.OpClaim:
			r.Agent, r.Outcome, r.Lease = r.Agent+1, fabric.Refused, lease
		case fabric.OpClaimNext, fabric.OpHeartbeat:
			r.Lease, r.Token, r.HasToken = lease, lane.task, true
		case fabric.OpComplete, fabric.OpFail:
			r.Token, r.HasToken = lane.task, true
		default:
		}
		if l.queue {
			r.Options = queueOptions(r.Op, lane.task)
		}
		add(&r)
		lane.steps, l.now = lane.steps[1:], l.now+spacing
	}
}
