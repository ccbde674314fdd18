package distil

import (
	"slices"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// A read that finds a task claimed is wrong without the admit too, but nothing can claim that task.
func TestNoCutOnPaperLeavesATaskUnadmitted(t *testing.T) {
	const lease = time.Second
	call := func(op fabric.Op, at time.Duration) history.Record {
		return history.Record{Agent: 2, Task: 7, Op: op, Outcome: fabric.OK, Start: at, End: at + time.Millisecond}
	}
	records := []history.Record{call(fabric.OpCreate, 0), call(fabric.OpAdmit, lease/10), call(fabric.OpAdmit, lease/5), call(fabric.OpClaim, lease), call(fabric.OpGet, 3*lease)}
	records[3].Lease, records[4].Status, records[4].Holder = lease, fabric.StatusClaimed, 3
	header := history.Header{Guarantees: fabric.Guarantees{Admission: true}}
	whole, shows := draft{setting: &setting{header: header, lease: lease, breaks: "truthful"}}.from(records, nil)
	var calls []string
	for _, step := range whole.smallest(keepNothing).script() {
		calls = append(calls, step.Call)
	}
	if !shows || !slices.Equal(calls, []string{"create", "admit", "get"}) {
		t.Errorf("shows: %v, and is cut to %v", shows, calls)
	}
}
