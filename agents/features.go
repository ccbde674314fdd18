package agents

import (
	"cmp"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// Amount is a weight or a share, or Auto.
type Amount float64

// Auto is spelled "auto". It is the usual amount where the target has the feature, and 0 elsewhere.
const Auto Amount = -1

func (a Amount) String() string {
	if a == Auto {
		return "auto"
	}
	return strconv.FormatFloat(float64(a), 'f', -1, 64)
}

// Use is one of the mix's keys that only some targets allow.
type Use struct {
	Key    string
	Amount *Amount
	// Feature is zero for fail and poison.
	Feature fabric.Features
	usual   Amount
}

// Uses lists those keys.
func (m *Mix) Uses() []Use {
	holding := m.Finish + m.FinishLate + m.Release + m.Abandon + m.Disconnect + m.Zombie
	return []Use{
		{"fail", &m.Fail, 0, Amount(holding / 12)}, {"poison", &m.Poison, 0, 0.03},
		{"delay", &m.Delay, fabric.FeatureDelay, 0.1}, {"group", &m.Group, fabric.FeatureGroup, 0.1},
		{"unique", &m.Unique, fabric.FeatureUnique, 0.06}, {"priority", &m.Priority, fabric.FeaturePriority, 0.1},
		{"batch", &m.Batch, fabric.FeatureBatch, 0.25}, {"wait", &m.Wait, fabric.FeatureWait, 0.2},
	}
}

// WithAuto returns the mix with every feature on wherever the target has it.
func (m Mix) WithAuto() Mix {
	for _, use := range m.Uses() {
		*use.Amount = Auto
	}
	return m
}

// Possible reports whether a target allows the use.
func (u Use) Possible(features fabric.Features, canFail bool, promised fabric.Guarantees) bool {
	switch u.Key {
	case "fail":
		return canFail
	case "poison":
		return promised.Attempts > 0 && (canFail || promised.AttemptsCount == fabric.CountGrants)
	}
	return features.Has(u.Feature)
}

// attemptsOnPoison bounds the usual share of poisoned tasks, in attempts for each task created.
const attemptsOnPoison = 0.15

// resolve returns the mix with no Auto, and with nothing that the target lacks.
func (m Mix) resolve(features fabric.Features, canFail bool, promised fabric.Guarantees) Mix {
	for _, use := range m.Uses() {
		switch {
		case !use.Possible(features, canFail, promised):
			*use.Amount = 0
		case *use.Amount == Auto && use.Amount == &m.Poison:
			*use.Amount = min(use.usual, attemptsOnPoison/Amount(promised.Attempts))
		case *use.Amount == Auto:
			*use.Amount = use.usual
		}
	}
	return m
}

// DyingShare returns the most that the mix leaves of the tasks to spend all their attempts.
func (m Mix) DyingShare(canFail bool, promised fabric.Guarantees) float64 {
	m = m.resolve(0, canFail, promised)
	spending := float64(m.Fail)
	if promised.AttemptsCount != fabric.CountFailures {
		spending += m.Release + m.Abandon + m.Disconnect + m.Zombie
	}
	if promised.Attempts == 0 || spending == 0 {
		return float64(m.Poison)
	}
	unlucky := math.Pow(spending/(spending+m.Finish+m.FinishLate), float64(promised.Attempts))
	return float64(m.Poison) + float64(1-m.Poison)*unlucky
}

// WithoutFails returns the mix with a release for each fail, and no poison.
func (m Mix) WithoutFails() Mix {
	m.Release += float64(m.resolve(0, true, fabric.Guarantees{}).Fail)
	m.Fail, m.Poison = 0, 0
	return m
}

// FailingShare returns how many of the tasks the mix fails at least once.
func (m Mix) FailingShare(canFail bool, promised fabric.Guarantees) float64 {
	if m = m.resolve(0, canFail, promised); m.Fail == 0 {
		return float64(m.Poison)
	}
	return float64(m.Poison) + float64((1-m.Poison)*m.Fail)/(float64(m.Fail)+m.Finish+m.FinishLate)
}

// chance draws nothing for a share of 0, so that a seed gives the same choices
// on a target without the feature as it always has.
func chance(random *rand.Rand, share Amount) bool {
	return share > 0 && random.Float64() < float64(share)
}

// order is a task to be created.
type order struct {
	fabric.CreateOptions
	// followers is how many more are to join its group.
	followers int
	// twin says that another agent creates a task with the same unique value at the same time.
	twin bool
}

// meanGroup is the mean size of a group. Groups are small, since each takes one task at a time.
const meanGroup = 3

// nextOrder gives a task one option at most, since queues differ in how those combine.
func (c *Cohort) nextOrder(random *rand.Rand) (next order) {
	m := &c.config.Load.Mix
	optioned := float64(m.Delay + m.Group + m.Unique + m.Priority)
	if optioned == 0 {
		return next
	}
	select {
	case next = <-c.followers:
		return next
	default:
	}
	switch pick(random, 1-optioned, float64(m.Delay), float64(m.Group)/meanGroup, float64(m.Unique), float64(m.Priority)) {
	case 1:
		next.Delay = c.inSteps(time.Duration((0.5 + random.Float64()) * float64(c.config.Profile.Lease)))
	case 2:
		next.Group, next.followers = c.freshName("g"), 1+random.IntN(2*meanGroup-3)
	case 3:
		if next.twin = random.IntN(2) == 0; next.twin {
			next.Unique = c.freshName("t")
			break
		}
		next.Unique = c.sharedValue(random)
	case 4:
		next.Priority = 1 + random.IntN(fabric.MaxPriority)
	}
	return next
}

// sharedValue draws one of the unique values that are used again and again. About half are taken at any time.
func (c *Cohort) sharedValue(random *rand.Rand) string {
	values := max(int(float64(c.config.Load.PeakAgents())*float64(c.config.Load.Mix.Unique)/2), 1)
	return c.config.Keys.Run + "-u" + strconv.Itoa(random.IntN(values))
}

func (c *Cohort) freshName(kind string) string {
	return c.config.Keys.Run + "-" + kind + strconv.FormatUint(c.config.Keys.Number+uint64(c.named.Add(1)), 36)
}

// inSteps rounds a length up to what the target can be told.
func (c *Cohort) inSteps(length time.Duration) time.Duration {
	step := cmp.Or(c.config.Profile.TimeStep, time.Millisecond)
	return (length + step - 1) / step * step
}

// uniqueOnPoison is the share of poisoned tasks that are given a shared value. It is small, since those that are refused are lost.
const uniqueOnPoison = 0.25

// fill carries out an order, and returns the task if it is claimable.
func (a *agent) fill(next order, due time.Duration) (fabric.Task, bool) {
	key := a.newKey()
	// Too few tasks would otherwise die with a unique value, which must then be free again.
	if next == (order{}) && a.config.Load.Mix.Unique > 0 && a.isPoisoned(fabric.Task{Key: key}) && chance(a.random, uniqueOnPoison) {
		next.Unique = a.sharedValue(a.random)
	}
	task, published := a.publishAs(key, next.CreateOptions, due)
	if published && next.Delay > 0 {
		a.background.promoter.expect(task, a.answered+next.Delay)
	}
	// Nobody can admit a task whose create got no answer, so it would hold up its group for good.
	stuck := task.ID == "" && a.needsAdmit()
	if next.followers > 0 && !stuck {
		// The next of the group starts after this one has ended, so their order is known.
		next.followers--
		select {
		case a.followers <- next:
		default:
		}
	}
	if !next.twin && next.Unique != "" && fabric.OutcomeOf(a.call.Err) == fabric.Refused {
		// The rate of tasks stays what the scenario asked for.
		return a.publish(fabric.CreateOptions{}, a.answered)
	}
	return task, published
}

// longestWait keeps a blocked claim from holding up the checker, which judges calls in order.
const longestWait = time.Second

// pollOptions draws what a poller's claim asks for.
func (a *agent) pollOptions() (options fabric.ClaimOptions) {
	load := &a.config.Load
	if chance(a.random, load.Mix.Batch) {
		options.Max = 2 + a.random.IntN(fabric.MaxBatch-1)
	}
	if chance(a.random, load.Mix.Wait) {
		options.Wait = a.inSteps(min(load.Poll, load.Timeout, longestWait))
	}
	return options
}

// workOff deals at once with all but one of the tasks of a batch, as a consumer
// that takes them in turn would.
func (a *agent) workOff(rest []lease) {
	m := &a.config.Load.Mix
	for i := range rest {
		held := &rest[i]
		if a.settling {
			a.finishOff(held)
			continue
		}
		switch choice := pick(a.random, m.Finish+m.FinishLate, float64(m.Fail), m.Release, m.lapses()); {
		case choice == 1 || a.isPoisoned(held.Task):
			a.giveBack(a.failingOp(), held, a.answered)
		case choice == 2:
			a.giveBack(fabric.OpRelease, held, a.answered)
		case choice == 3:
			a.abandon(held)
		default:
			a.complete(held, a.answered)
		}
	}
}
