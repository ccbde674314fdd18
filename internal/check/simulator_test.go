package check_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// Generated histories count in whole ticks, so that times often coincide.
const tick = 100 * time.Millisecond

func ticks(n int) time.Duration { return time.Duration(n) * tick }
func inTicks(d time.Duration) int {
	if d == fabric.Unbounded {
		return 1 << 20
	}
	return int(d / tick)
}

// size bounds a generated history.
type size struct {
	tasks, agents, calls int
	extras               extras
	// whole keeps every call on the record, without which the oracle is slow on two tasks.
	whole bool
}

// simulation runs agents against a correct fabric that uses all the freedom its
// guarantees give it, and records what they saw.
type simulation struct {
	random  *rand.Rand
	size    size
	extras  extras
	header  history.Header
	fabric  *simulatedFabric
	agents  []*simulatedAgent
	pending []*request
	records []history.Record
	now     int
	sent    int
	// Per cent of calls that are slow, and that lose their answer.
	slow, lossy int
	// skew is the most by which a record is widened for clock error.
	skew        int
	sameLease   bool
	pausedUntil int
	// gap is the record that covers a lost cohort, once there is one.
	gap     *history.Record
	created int
}

type simulatedAgent struct {
	id        history.AgentID
	busyUntil int
	// task and token are those of its last grant.
	task  history.TaskID
	token uint64
	// lostUntil is when it falls silent for good, if its cohort is lost.
	lostUntil int
}

type request struct {
	history.Record
	agent *simulatedAgent
	sent  int
	// wait is the unpaused time until it lands; below zero it never does.
	wait                 int
	answered, unrecorded bool
}

// simulate takes clock events that the fabric's clock then follows.
func simulate(seed uint64, s size, skews ...history.Record) (history.Header, []history.Record) {
	random := rand.New(rand.NewPCG(seed, 1))
	sim := &simulation{
		random: random, size: s, header: history.Header{Guarantees: randomGuarantees(random), Complete: random.IntN(2) == 0},
		slow: random.IntN(3) * 20, lossy: random.IntN(3) * 12, skew: random.IntN(4) / 3, sameLease: random.IntN(2) == 0,
	}
	sim.header.Complete = sim.header.Complete || s.whole
	sim.addExtras()
	sim.fabric = newSimulatedFabric(random, sim.header.Guarantees)
	sim.fabric.skews, sim.records = skews, slices.Clone(skews)
	for i := range 2 + random.IntN(s.agents-1) {
		sim.agents = append(sim.agents, &simulatedAgent{id: history.AgentID(i + 1)})
	}
	if !sim.header.Complete && sim.chance(30) {
		sim.created++
		sim.fabric.inherit(1, sim.agents[0])
	}
	eagerness, troubled := 8+random.IntN(50), sim.chance(40)
	for ; sim.sent < s.calls || len(sim.pending) > 0; sim.now++ {
		if troubled && sim.sent < s.calls {
			sim.disturb()
		}
		for _, agent := range sim.agents {
			if sim.sent < s.calls && agent.busyUntil <= sim.now && sim.chance(eagerness) {
				sim.send(agent)
			}
		}
		sim.land()
	}
	if sim.gap != nil {
		sim.records = append(sim.records, *sim.gap)
	}
	random.Shuffle(len(sim.records), func(i, j int) { sim.records[i], sim.records[j] = sim.records[j], sim.records[i] })
	slices.SortStableFunc(sim.records, func(a, b history.Record) int { return cmp.Compare(a.Start, b.Start) })
	return sim.header, sim.records
}

func randomGuarantees(random *rand.Rand) fabric.Guarantees {
	sometimes := func() bool { return random.IntN(5) == 0 }
	pick := func(values ...time.Duration) time.Duration { return values[random.IntN(len(values))] }
	return fabric.Guarantees{
		StaleAccepted: sometimes(), LateAccepted: sometimes(), RenewalExtends: sometimes(), Admission: sometimes(),
		OpaqueTokens: sometimes(), StaleReads: sometimes(), DisconnectDrops: sometimes(), SharedHolders: sometimes(),
		ExpirySlack:     pick(0, 0, 0, 0, ticks(1), ticks(4), fabric.Unbounded),
		OfferWithin:     pick(0, 0, ticks(3), fabric.Unbounded),
		Tolerance:       pick(0, 0, 0, ticks(1)),
		RequestLifetime: pick(ticks(3), ticks(8), ticks(20)),
		OnRestart:       fabric.Restart(random.IntN(3)),
	}
}

func (s *simulation) chance(percent int) bool { return s.random.IntN(100) < percent }

func (s *simulation) event(kind history.Event, agent history.AgentID, length int) {
	s.records = append(s.records, history.Record{Event: kind, Agent: agent, Start: ticks(s.now), End: ticks(s.now + length)})
}

func (s *simulation) disturb() {
	agent, length := s.agents[s.random.IntN(len(s.agents))], 1+s.random.IntN(8)
	switch trouble := s.random.IntN(80); {
	case trouble < 3 && s.now >= s.pausedUntil:
		kind := []history.Event{history.Fault, history.Restart}[trouble%2]
		s.event(kind, 0, length)
		s.pausedUntil = s.now + length
		s.fabric.interrupt(kind, s.now, s.pausedUntil)
	case trouble == 3:
		s.event(history.Disconnect, agent.id, 0)
		s.fabric.disconnect(agent.id)
	case trouble == 4 && !s.size.whole && s.gap == nil && agent != s.agents[0]:
		agent.lostUntil = s.now + length
		s.gap = &history.Record{Event: history.Gap, Start: ticks(s.now), End: ticks(agent.lostUntil)}
	}
}

func (s *simulation) send(agent *simulatedAgent) {
	if agent.lostUntil > 0 && s.now > agent.lostUntil {
		return
	}
	s.sent++
	r := &request{Record: s.choose(agent), agent: agent, sent: s.now, answered: !s.chance(s.lossy), unrecorded: agent.lostUntil > 0}
	early := s.random.IntN(s.skew + 1)
	r.Start, r.wait = ticks(s.now-early), s.delay()
	agent.busyUntil = 1 << 30
	if !r.answered {
		agent.busyUntil = s.now + 1 + s.random.IntN(3)
		r.End, r.wait = ticks(agent.busyUntil), s.random.IntN(inTicks(s.header.Guarantees.Lifetime())-early+1)
		if s.chance(30) {
			r.wait = -1
			r.Outcome = []fabric.Outcome{fabric.Unknown, fabric.Failed}[s.random.IntN(2)]
		}
		s.record(r, r.Record)
	}
	if r.wait >= 0 {
		s.pending = append(s.pending, r)
	}
}

func (s *simulation) delay() int {
	if s.chance(s.slow) {
		return s.random.IntN(9)
	}
	return s.random.IntN(2)
}

// choose picks a call: often the one that a sensible agent would make next.
func (s *simulation) choose(agent *simulatedAgent) history.Record {
	r := history.Record{Agent: agent.id, Task: history.TaskID(1 + s.random.IntN(s.size.tasks))}
	switch dice := s.random.IntN(100); {
	case s.created < s.size.tasks && s.chance(s.createsAtOnce()):
		s.created++
		r.Op, r.Task = fabric.OpCreate, history.TaskID(s.created)
	case s.header.Guarantees.Admission && s.chance(15+60/s.sent):
		r.Op = fabric.OpAdmit
	case agent.task != 0 && dice < 55 || dice < 4:
		r.Op = []fabric.Op{fabric.OpHeartbeat, fabric.OpHeartbeat, fabric.OpHeartbeat, fabric.OpRelease, fabric.OpRelease, fabric.OpComplete}[s.random.IntN(6)]
		r.Task, r.Token, r.HasToken = cmp.Or(agent.task, r.Task), agent.token, agent.token != 0
	case dice < 68:
		r.Op = fabric.OpClaim
	case dice < 86:
		r.Op, r.Task = fabric.OpClaimNext, 0
	case dice < 99:
		r.Op = fabric.OpGet
	default:
		r.Op = fabric.OpInvalidate
	}
	if r.Op == fabric.OpClaim || r.Op == fabric.OpClaimNext || r.Op == fabric.OpHeartbeat {
		if r.Lease = ticks(7); !s.sameLease {
			r.Lease = ticks(2 + s.random.IntN(12))
		}
	}
	if s.extras != 0 {
		s.useExtras(&r)
	}
	return r
}

// createsAtOnce is the per cent of calls that create. Unique values must also
// meet finished tasks, and a group's creates must not all overlap.
func (s *simulation) createsAtOnce() int {
	if s.extras.has(withValues) && s.created > 0 {
		return 15
	}
	if s.extras.has(withGroups) && s.created > 0 {
		return 50
	}
	return 80
}

func (s *simulation) land() {
	if s.now < s.pausedUntil {
		return
	}
	s.random.Shuffle(len(s.pending), func(i, j int) { s.pending[i], s.pending[j] = s.pending[j], s.pending[i] })
	s.pending = slices.DeleteFunc(s.pending, func(r *request) bool {
		if r.wait--; r.wait >= 0 {
			return false
		}
		s.serve(r)
		return true
	})
}

func (s *simulation) serve(r *request) {
	end := s.now
	if r.answered {
		end += s.delay()
	}
	lines := s.fabric.serve(r.Record, instants{r.sent, s.now, end, r.answered && !r.unrecorded})
	answer := lines[len(lines)-1]
	if r.unrecorded {
		s.gap.End = max(s.gap.End, ticks(end))
	}
	if !r.answered {
		return
	}
	r.agent.busyUntil = end + 1
	if answer.Outcome == fabric.OK && (r.Op == fabric.OpClaim || r.Op == fabric.OpClaimNext) {
		r.agent.task, r.agent.token = answer.Task, answer.Token
	}
	end += s.random.IntN(s.skew + 1)
	for _, line := range lines {
		line.End = ticks(end)
		s.record(r, line)
	}
}

func (s *simulation) record(r *request, seen history.Record) {
	if !r.unrecorded {
		s.records = append(s.records, seen)
	}
}
