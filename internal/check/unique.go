// Unique: two tasks with one unique value are not unfinished at once, and a create
// is not refused when no task with its value can be unfinished.

package check

import (
	"fmt"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

var uniqueRule = invariant{
	name:    "unique",
	promise: "one unfinished task for each unique value",
	advice:  "create tasks whose value is taken: raise unique in the mix",
	notApplicable: func(h *history.Header) string {
		return unless(!h.Features.Has(fabric.FeatureUnique), "no task has a unique value")
	},
	onlyWatched: true,
}

// valueWatcher follows the unique values.
type valueWatcher struct{ families }

func ofValue(t *task) **member { return &t.value }

// isRefusedDuplicate reports whether a record is a create that was refused for its unique value.
func isRefusedDuplicate(r *history.Record) bool {
	return r.Outcome == fabric.Refused && r.Op == fabric.OpCreate && r.Asked().Unique != ""
}

func (*valueWatcher) forget(*task) {}

func (w *valueWatcher) started(c *Checker, t *task, k *model.Call) {
	if k.Event == history.NoEvent && k.Op == fabric.OpCreate {
		w.join(c, t, k, k.Asked().Unique, ofValue)
	}
}

func (w *valueWatcher) ended(c *Checker, e *ending) {
	t, k := e.task, e.call
	if e.kind == refusedDuplicate {
		w.judgeRefusal(c, k)
	}
	if t == nil {
		return
	}
	isNews := t.value != nil && t.value.end == model.Forever && e.succeeded()
	if w.follow(c, e, ofValue); t.value == nil {
		return
	}
	if passed := c.provedUnfinished(e, t.value); passed != nil {
		r := &passed.Record
		c.find(unique, t, k, account{from: r.Start, to: r.End, related: c.stillLive(r.Task), spansTasks: true, sentence: fmt.Sprintf(
			"%s had been created by %s with the unique value %s, but %s, which had that value before it, was still unfinished at %s.",
			r.TaskName(), seconds(r.End), t.value.name, t.name(), seconds(k.Start))})
	}
	var twin *task
	if isNews {
		twin = w.goAhead(c, t, k, ofValue)
	}
	if twin == nil {
		twin = w.unfinishedBeside(c, t)
	}
	if twin != nil {
		c.find(unique, t, k, account{from: k.Start, to: k.End, related: []*task{twin}, spansTasks: true, sentence: fmt.Sprintf(
			"%s had been created by %s with the unique value %s, but %s had the same value and was not finished.",
			t.name(), seconds(min(t.value.end, k.End)), t.value.name, twin.name())})
		// One fault is one finding.
		w.abandon(c, twin, twin.value)
	}
}

// maxTwins is how many other members a task is compared with after each of its calls.
const maxTwins = 16

// unfinishedBeside returns another member, if both it and the task must be unfinished now.
func (w *valueWatcher) unfinishedBeside(c *Checker, t *task) *task {
	members := w.get(t.value.name).members
	if t.value.left || len(members) < 2 || c.model.Promised.Duplicates != fabric.DuplicatesNever || !c.mustBeUnfinished(t) {
		return nil
	}
	for _, other := range c.stillLive(members[max(len(members)-maxTwins, 0):]...) {
		if other != t && c.mustBeUnfinished(other) {
			return other
		}
	}
	return nil
}

func (w *valueWatcher) judgeRefusal(c *Checker, k *model.Call) {
	f := w.get(k.Options.Unique)
	if len(f.members) > 0 || model.Plus(f.occupied, c.finishLag()) >= k.Start || !w.knowsAll(c, f) || c.model.Promised.Duplicates != fabric.DuplicatesNever {
		taken := false
		for _, t := range c.stillLive(f.members[max(len(f.members)-maxTwins, 0):]...) {
			taken = taken || c.mustBeUnfinished(t)
		}
		c.findings.tally(unique, taken)
		return
	}
	truth := "no task had ever had it"
	if f.occupied != model.Never {
		truth = "every task that had had it was finished by " + seconds(f.occupied)
	}
	refused := c.tasks.newTask(&k.Record, c.model.Now)
	refused.log.Whole = true
	c.find(unique, refused, k, account{from: k.Start, to: k.End, related: c.stillLive(f.ahead), spansTasks: true, sentence: fmt.Sprintf(
		"A create by %s with the unique value %s was sent at %s and refused, but %s.", k.AgentName(), k.Options.Unique, seconds(k.Start), truth)})
}
