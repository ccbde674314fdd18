package distil

import (
	"slices"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

func TestARaceAtADeadlineIsAlsoTriedInTurnAndWellClearOfIt(t *testing.T) {
	call := func(agent history.AgentID, op fabric.Op, at time.Duration) move {
		return move{agent: agent, task: 7, at: at, saw: []history.Record{{Agent: agent, Task: 7, Op: op, Outcome: fabric.OK, Start: at, End: at + time.Millisecond}}}
	}
	const claimed = 10 * time.Millisecond
	raced := draft{&setting{lease: time.Second}, []move{
		call(2, fabric.OpCreate, 0), call(2, fabric.OpClaim, claimed),
		call(2, fabric.OpHeartbeat, claimed+999*time.Millisecond), call(3, fabric.OpClaim, claimed+999500*time.Microsecond),
	}}.regrouped()
	want := scenario.Script{
		{Agent: "A", Call: "create", Task: "t1"}, {Agent: "A", Call: "claim", Task: "t1"},
		{Agent: "A", Call: "heartbeat", Task: "t1", After: scenario.Span{Leases: 0.9}},
		{Agent: "B", Call: "claim", Task: "t1", After: scenario.Span{Leases: 0.2}},
	}
	for _, d := range append(raced.swept(), raced) {
		calmer := d.calmer()
		if !slices.ContainsFunc(calmer, func(d draft) bool { return slices.Equal(d.script(), want) }) ||
			slices.ContainsFunc(calmer, func(d draft) bool { return len(d.closeCalls()) > 0 }) {
			for _, d := range calmer {
				t.Errorf("%v", d.script())
			}
		}
	}
}
