package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/witness"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

// maxExcused is how many tasks are held against the number of lost claims.
const maxExcused = 256

// excuseWatcher counts the tasks that are found under a lease which nobody was
// granted. A claim whose answer was lost may have taken a task, but only one. So k
// lost claims explain at most k such tasks, and none once their leases must have lapsed.
type excuseWatcher struct {
	// excused lists the latest tasks that needed a lost claim.
	excused []history.TaskID
}

// excuse is the latest answer about a task that only a lost claim explains.
type excuse struct {
	// from is a time at or after which that claim must still have held the task.
	from time.Duration
	call witness.Entry
}

func (*excuseWatcher) started(*Checker, *task, *model.Call) {}
func (*excuseWatcher) forget(t *task)                       { t.excuse = nil }

// ended charges an answer to a lost claim. It is undecided while there are enough
// of those for all the tasks that need one, and a violation otherwise.
func (w *excuseWatcher) ended(c *Checker, e *ending) {
	if !e.NeedsLostClaim {
		return
	}
	t, k := e.task, e.call
	from := k.Start
	if k.Op.Role() == fabric.RoleRead {
		// A read may show a lease that has lapsed. Any other answer needs a live one.
		from = slices.MinFunc(t.States, func(a, b model.State) int { return cmp.Compare(a.Since, b.Since) }).Since
	}
	if t.excuse == nil || from > t.excuse.from {
		t.excuse = &excuse{from, entryOf(k)}
	}
	broken, what := fenced, "was accepted, though nobody was known to hold the task"
	switch {
	case e.kind == observation:
		broken, _ = c.brokenBy(t, k)
		what = "found it taken, though nobody had been granted it"
	case e.hadLease:
		broken, what = expires, "was accepted, though the last lease granted had lapsed"
	}
	crowd, claims := w.outnumbering(c, t)
	if crowd == nil {
		c.findings.tally(broken, false)
		return
	}
	others := slices.DeleteFunc(crowd, func(other *task) bool { return other == t })
	c.find(broken, t, k, account{from: k.Start, to: k.End, others: others, sentence: fmt.Sprintf(
		"The %s of %s by %s between %s and %s %s. %s",
		k.Op, t.name(), k.AgentName(), seconds(k.Start), seconds(k.End), what, tooFewClaims(len(others), claims))})
	// One fault is one finding, so the lease needs no claim from here on.
	w.forget(t)
	for i := range t.States {
		t.States[i].OfLostClaim = false
	}
}

// outnumbering adds a task to those that need a lost claim. It returns the fewest
// of them that outnumber the claims which could hold them, if any do.
func (w *excuseWatcher) outnumbering(c *Checker, t *task) (crowd []*task, claims int) {
	w.excused = slices.DeleteFunc(w.excused, func(id history.TaskID) bool {
		other := c.tasks.get(id)
		return other == nil || other == t || other.excuse == nil
	})
	w.excused = append(w.excused[max(len(w.excused)+1-maxExcused, 0):], t.id)
	for _, id := range w.excused {
		crowd = append(crowd, c.tasks.get(id))
	}
	slices.SortStableFunc(crowd, func(a, b *task) int { return cmp.Compare(b.excuse.from, a.excuse.from) })
	for i := slices.Index(crowd, t); i < len(crowd); i++ {
		if claims = c.model.LostHolding(crowd[i].excuse.from); claims <= i {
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
		phrase.Count(others, "other task"), phrase.Count(claims, "claim"))
}
