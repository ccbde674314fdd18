package check

import (
	"cmp"
	"reflect"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/witness"
	"github.com/leasesoak/leasesoak/internal/history"
)

func TestEveryRuleIsDescribed(t *testing.T) {
	for k, rule := range invariants {
		blamed := rule.blames != nil && rule.explain != nil
		if rule.name == "" || rule.promise == "" || rule.advice == "" || rule.notApplicable == nil || blamed == rule.onlyWatched {
			t.Errorf("invariant %d (%q) lacks a part", k, rule.name)
		}
	}
	for k, hazard := range hazards {
		if hazard.name == "" || hazard.explanation == "" {
			t.Errorf("hazard %d (%q) lacks a part", k, hazard.name)
		}
	}
}

// AssertSame fails if two checkers differ in anything but their scratch space, so
// that a new field cannot be left out of the checkpoint, or of the short cut.
func AssertSame(t *testing.T, a, b *Checker) {
	t.Helper()
	a.flush()
	b.flush()
	if diff := gocmp.Diff(a, b,
		gocmp.Exporter(func(reflect.Type) bool { return true }), gocmp.FilterPath(func(p gocmp.Path) bool {
			return p.Last().Type() != reflect.TypeFor[queue[*call]]()
		}, cmpopts.EquateEmpty()),
		gocmp.Comparer((*roaring64.Bitmap).Equals),
		gocmp.Transformer("calls", inOrder), gocmp.Transformer("tasks", queuedTasks),
		cmpopts.IgnoreFields(Checker{}, "spareCalls", "opposite", "ending", "watchers", "batches", "window", "onWait", "answers.masked", "tasks.retirements", "tasks.era", "tasks.savedEra"),
		cmpopts.IgnoreFields(model.Model{}, "reachable", "fitting", "rooms"), cmpopts.IgnoreFields(witness.Notes{}, "Model"),
		cmpopts.IgnoreFields(model.Task{}, "only"), cmpopts.IgnoreFields(facts{}, "era"), gocmp.Transformer("live", liveTasks),
	); diff != "" {
		t.Fatal(diff)
	}
}

func inOrder(q queue[*call]) []entry[*call] {
	return slices.SortedFunc(slices.Values(q), func(a, b entry[*call]) int { return cmp.Compare(a.order, b.order) })
}

func liveTasks(in shard) map[history.TaskID]*task {
	live := map[history.TaskID]*task{}
	for _, l := range in.table {
		if l.task != nil {
			live[l.id] = in.lookUp(l.id)
		}
	}
	return live
}

func queuedTasks(q freeQueue) map[turn]bool {
	queued := map[turn]bool{}
	for _, e := range q.entries {
		if !outdated(e) {
			queued[e.turn] = true
		}
	}
	return queued
}

// Split has a checker use that many cores, on windows and parts of that many records. With a size of zero, every call
// goes through the four steps.
func (c *Checker) Split(cores, size, partSize int) *Checker {
	c.window.cores, c.window.size, c.window.partSize = cores, size, partSize
	return c
}

// StatsAfresh is Stats from a look at every task.
func (c *Checker) StatsAfresh() Stats {
	for l := range c.tasks.listings {
		l.expiry = unlooked
	}
	return c.Stats()
}

// ShortCuts counts the calls of the latest window that took the short cut.
func (c *Checker) ShortCuts() (count int) {
	c.flush()
	for _, done := range c.window.shortCuts {
		if done.task != nil {
			count++
		}
	}
	c.window.shortCuts = nil
	return count
}
