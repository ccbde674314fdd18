package check

import (
	"fmt"
	"slices"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

// maxUrgent is how many tasks with a priority are followed until their first grant.
const maxUrgent = 64

// priorityWatcher finds a poll that was given a task while one of greater priority was free.
type priorityWatcher struct{ urgent []history.TaskID }

func (*priorityWatcher) forget(*task) {}

func (*priorityWatcher) started(_ *Checker, t *task, k *model.Call) {
	if k.Event == history.NoEvent && k.Op == fabric.OpCreate && !t.judged {
		t.priority = k.Asked().Priority
	}
}

func (w *priorityWatcher) ended(c *Checker, e *ending) {
	t, k := e.task, e.call
	switch {
	case !e.succeeded():
	case k.Op == fabric.OpCreate && t.priority != 0 && len(w.urgent) < maxUrgent && !slices.Contains(w.urgent, t.id):
		w.urgent = append(w.urgent, t.id)
	case isPoll(&k.Record) && !c.optionsUnknown(t):
		w.urgent = slices.DeleteFunc(w.urgent, func(id history.TaskID) bool {
			urgent := c.tasks.get(id)
			if urgent == nil || urgent.granted || c.mayBeGone(urgent) {
				return true
			}
			return urgent.priority > t.priority && judgeOvertaking(c, urgent, t, k)
		})
	}
}

// judgeOvertaking reports the hazard if the urgent task was free throughout the poll.
func judgeOvertaking(c *Checker, urgent, t *task, k *model.Call) bool {
	c.catchUp(urgent)
	if !urgent.Statuses().Only(fabric.StatusOpen) || max(c.freeFrom(urgent), urgent.offer.locked) >= k.Start || urgent.group != nil {
		return false
	}
	c.find(overtaken, t, k, account{from: k.Start, to: k.End, related: []*task{urgent}, spansTasks: true, sentence: fmt.Sprintf(
		"%s was granted %s, of priority %d, between %s and %s, while %s, of priority %d, was free.",
		k.AgentName(), t.name(), t.priority, seconds(k.Start), seconds(k.End), urgent.name(), urgent.priority)})
	return true
}
