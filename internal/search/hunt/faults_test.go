package hunt

import (
	"slices"
	"testing"

	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

func TestAClusterGetsValidTacticsThatAimAtItsLeader(t *testing.T) {
	const cluster = "target:\n  url: http://h\n  start: [{command: go, ready: 'h:1'}, {command: sleep, ready: 'h:2'}]\n"
	for _, leader := range []string{
		"  leader: who\nfaults: [{kind: reset, at: 2s}, {kind: kill, every: 9s, overlap: true}]",
		"faults: [{kind: restart, leader: who}, {kind: command, inject: promote, overlap: true}]",
	} {
		base := parse(t, cluster+leader)
		want := []string{"all faults", "pause leader", "kill leader", "pause leader and kill"}
		if faults.Possible(scenario.Fault{Kind: faults.Isolate}, nil) == nil {
			want = append(want, "isolate leader", "isolate in leader", "isolate out leader", "isolate leader and kill")
		}
		if faults.Possible(scenario.Fault{Kind: faults.Clock}, base.Target.Start[1:]) == nil {
			want = append(want, "clock", "clock back")
		}
		for _, tactic := range faultTactics(base) {
			trial := asTrial(base)
			tactic.apply(trial)
			parse(t, string(trial.YAML()))
			if err := trial.CheckMachine(); err != nil || tactic.name == "command" {
				t.Errorf("%s: %v", tactic.name, err)
			}
			want = slices.DeleteFunc(want, func(name string) bool { return name == tactic.name })
		}
		if len(want) > 0 {
			t.Errorf("%s: there is no tactic %q", leader, want)
		}
	}
}
