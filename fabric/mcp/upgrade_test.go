package mcp

import (
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/reference"
)

func TestAnUpgradeLearnsRefusalsAndLeavesTheRunsTasksAlone(t *testing.T) {
	t.Parallel()
	target := serveReference(t, reference.Options{})
	p := prepare(t, target, Options{}, time.Hour)
	holder := p.open(t, "holder", 0)
	held := p.take(t, holder, 1)
	open := must(t)(holder.Create(t.Context(), fabric.Key{Run: p.run.ID, Number: 2}, "open")).Task
	must(t)(holder.Admit(t.Context(), open))

	old := *holder.surface
	old.Refusals, old.Missing = nil, nil
	p.driver, p.profile.Learned = newDriver(t, target, Options{}), old.encode()
	if _, err := p.open(t, "rival", 1).Claim(t.Context(), held.Task, time.Hour); fabric.OutcomeOf(err) != fabric.Unknown {
		t.Fatalf("before the upgrade: %v", err)
	}
	var err error
	if p.profile, err = p.driver.(*driver).UpgradeProfile(t.Context(), p.run, p.profile); err != nil {
		t.Fatal(err)
	}
	rival := p.open(t, "rival", 1)
	if _, err := rival.Claim(t.Context(), held.Task, time.Hour); fabric.OutcomeOf(err) != fabric.Refused {
		t.Errorf("after the upgrade: %v", err)
	}
	must(t)(holder.Complete(t.Context(), fabric.Lease{Task: held.Task, Token: held.Token}))
	if next := must(t)(rival.ClaimNext(t.Context(), time.Hour)); next.Task != open {
		t.Errorf("the next task is %v, and not %v", next.Task, open)
	}
}
