package hunt

import (
	"slices"
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

func common(s *scenario.Scenario) float64 { return float64(s.Agents) / 10 }

func TestAHuntWithAScriptEndsWithinAMinuteOfItsFinding(t *testing.T) {
	for _, text := range []string{"{agents: 40, lease: 1s}", "{agents: 40, lease: 1s, target: http://127.0.0.1/mcp}"} {
		base, target := parse(t, text), newTarget(1, common)
		target.scriptTakes = 10
		rounds := target.play(t, base, DefaultBudget)
		r, repro := conclude(t, base, rounds, false)
		if took := target.now.Sub(rounds[1][0].Result.Run.Started).Seconds(); took > 55 || r.Hunt.Repro.Runs < 5 || target.failsOf100(repro) < 90 {
			t.Errorf("%s: %v s, %+v", text, took, r.Hunt.Repro)
		}
		if want := (result.Script{File: "repro.calls.yaml", Calls: 4, Agents: 2}); *r.Hunt.Script != want || r.Hunt.NoScript != "" {
			t.Errorf("%+v", r.Hunt)
		}
	}
}

func TestAHuntWithoutAScriptSaysWhyAndMeasuresInFull(t *testing.T) {
	r, _ := newTarget(1, common).hunt(t, parse(t, "{agents: 40, lease: 1s, target: http://127.0.0.1/mcp}"))
	if r.Hunt.Script != nil || !strings.Contains(r.Hunt.NoScript, "did not show") || r.Hunt.Repro.Runs != measuredRuns {
		t.Errorf("%+v", r.Hunt)
	}
}

func TestAHuntThatWasBegunWithoutAScriptStageGoesOn(t *testing.T) {
	base := parse(t, "{agents: 40, lease: 1s}")
	rounds := newTarget(1, common).play(t, base, DefaultBudget)
	want, _ := conclude(t, base, rounds, false)
	older := slices.DeleteFunc(rounds, func(round []series.Trial) bool { return round[0].Scenario.Name == scriptTrial })
	got, _ := conclude(t, base, older, false)
	if strategy := New(base, DefaultBudget); got.Hunt.Repro.Summary != want.Hunt.Repro.Summary || strategy.Scripts(older[:2]) || len(strategy.Next(older)) > 0 {
		t.Errorf("%+v, want %+v", got.Hunt.Repro, want.Hunt.Repro)
	}
}
