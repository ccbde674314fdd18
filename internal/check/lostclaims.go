// A claim_next whose answer was lost may have taken a task, but only one. So
// lost claims are counted: k of them explain at most k tasks that are held by
// nobody we know of, and none once their leases must have lapsed.

package check

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

const (
	// maxLapses is how many lost claims are counted. More explain any number of tasks.
	maxLapses = maxContext
	// maxExcused is how many tasks are held against that count.
	maxExcused = 256
)

// lapses counts the lost claims that may still hold a task at a given time.
type lapses struct {
	// Times has, in order, the last instant at which each claim may hold a task.
	Times []time.Duration
	// Uncounted is the latest time that was dropped from Times.
	Uncounted time.Duration
}

func (l *lapses) add(at time.Duration) {
	index, _ := slices.BinarySearch(l.Times, at)
	if l.Times = slices.Insert(l.Times, index, at); len(l.Times) > maxLapses {
		l.Uncounted, l.Times = max(l.Uncounted, l.Times[0]), l.Times[1:]
	}
}

// holding returns how many claims may hold a task at the given time or later.
func (l *lapses) holding(from time.Duration) int {
	if l.Uncounted >= from {
		return math.MaxInt
	}
	index, _ := slices.BinarySearch(l.Times, from)
	return len(l.Times) - index
}

// last returns when no lost claim can hold a task any more.
func (l *lapses) last() time.Duration {
	if len(l.Times) == 0 {
		return l.Uncounted
	}
	return max(l.Uncounted, l.Times[len(l.Times)-1])
}

// delayLapses allows for a fault, which stops the clock of a request's lifetime
// and may hold up a sweep. A refill may even revive a lease that had lapsed.
func (c *Checker) delayLapses(end, length time.Duration) {
	l, afresh := &c.Ambient.Blind.Lapses, plus(plus(end, c.LongestLease), c.grace)
	delay := func(at time.Duration) time.Duration {
		if at == never || at < c.Now && c.promised.OnRestart != fabric.RestartRefills {
			return at
		}
		return max(plus(at, length), afresh)
	}
	l.Uncounted = delay(l.Uncounted)
	for i, at := range l.Times {
		l.Times[i] = delay(at)
	}
}

// excuse is the latest answer about a task that only a lost claim explains.
type excuse struct {
	// From is a time at or after which that claim must still have held the task.
	From time.Duration
	Call trailEntry
}

// needsLostClaim reports whether an answer shows the task held, and every state
// that fits it is a lease of a lost claim.
func needsLostClaim(fitting []state, k *call) bool {
	showsHeld := k.Op == fabric.OpClaim || k.Op == fabric.OpGet && k.Status == fabric.StatusClaimed
	return showsHeld && !slices.ContainsFunc(fitting, func(s state) bool { return !s.Unnamed })
}

// excuseAnswer charges an answer to a lost claim. It is undecided while there are
// enough of those for all the tasks that need one, and a violation otherwise.
func (c *Checker) excuseAnswer(t *task, k *call) {
	from := slices.MinFunc(t.States, func(a, b state) int { return cmp.Compare(a.Since, b.Since) }).Since
	if k.Op == fabric.OpClaim {
		// A read may show a lease that has lapsed, but a refusal needs a live one.
		from = max(from, k.Start)
	}
	if t.Excuse == nil || from > t.Excuse.From {
		t.Excuse = &excuse{from, k.entry()}
	}
	broken := blameObservation(t, k)
	crowd, claims := c.outnumbering(t)
	if crowd == nil {
		c.Findings.Undecided[broken]++
		return
	}
	others := slices.DeleteFunc(crowd, func(other *task) bool { return other == t })
	found := account{kind: broken, from: k.Start, to: k.End, others: others, sentence: fmt.Sprintf(
		"The %s of %s by %s between %s and %s found it taken, though nobody had been granted it. %s",
		k.Op, t.name(), k.AgentName(), seconds(k.Start), seconds(k.End), tooFewClaims(len(others), claims))}
	c.find(t, k.entry(), found)
	// One fault is one finding, so the lease needs no claim from here on.
	t.Excuse = nil
	for i := range t.States {
		t.States[i].Unnamed = false
	}
}

// outnumbering adds a task to those that need a lost claim. It returns the fewest
// of them that outnumber the claims which could hold them, if any do.
func (c *Checker) outnumbering(t *task) (crowd []*task, claims int) {
	blind := &c.Ambient.Blind
	blind.Excused = slices.DeleteFunc(blind.Excused, func(id history.TaskID) bool {
		other := c.Tasks.Live[id]
		return other == nil || other == t || other.Excuse == nil
	})
	blind.Excused = append(blind.Excused[max(len(blind.Excused)+1-maxExcused, 0):], t.ID)
	for _, id := range blind.Excused {
		crowd = append(crowd, c.Tasks.Live[id])
	}
	slices.SortStableFunc(crowd, func(a, b *task) int { return cmp.Compare(b.Excuse.From, a.Excuse.From) })
	for i := slices.Index(crowd, t); i < len(crowd); i++ {
		if claims = blind.Lapses.holding(crowd[i].Excuse.From); claims <= i {
			return crowd[:i+1], claims
		}
	}
	return nil, 0
}

func tooFewClaims(others, claims int) string {
	if others == 0 {
		return "No claim of unknown outcome can have held it."
	}
	return fmt.Sprintf("The same goes for %s, and only %s of unknown outcome can have held one each.",
		counted(others, "other task"), counted(claims, "claim"))
}
