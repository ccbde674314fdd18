package report

import (
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/internal/result"
)

func hunted(t *testing.T, repro result.Repro) *result.Result {
	r := example(t)
	r.Hunt = &result.Hunt{Budget: 120, Searched: 12, Shown: "trials/002-1", Found: "fenced", Repro: &repro, Trials: []result.HuntTrial{
		{Folder: "trials/001-1", Stage: result.HuntSearch, Tried: "ambushes", Calls: 700, Doubt: hostileText},
		{Folder: "trials/002-1", Stage: result.HuntSearch, Tried: "ambushes", Calls: 534, Failures: map[string]uint64{"fenced": 3}},
		{Folder: "trials/003-1", Stage: result.HuntShrink, Tried: "no zombie", Calls: 800},
	}}
	return r
}

func TestAHuntSaysWhatItTriedAndHowToReproduce(t *testing.T) {
	r := hunted(t, result.Repro{File: "repro.yaml", Command: []string{"leasesoak", "run", "out/repro.yaml"}, Summary: "5 agents", Runs: 10, Reproduced: 9, FailedOn: []string{"exclusive", "fenced"}})
	for name, own := range map[string]string{"text": "1,234", "markdown": "1,234", "html": "no zombie"} {
		page := render(t, formats[name], r)
		for _, want := range []string{own, "in 9 of 10 runs, on exclusive or fenced.", "leasesoak run out/repro.yaml", "12s of 2m, in 2 trials", "3 fenced"} {
			if !strings.Contains(page, want) {
				t.Errorf("the %s report lacks %q", name, want)
			}
		}
		if strings.Contains(page, "<script>alert") {
			t.Errorf("the %s report lets a trial's text through", name)
		}
	}
}

func TestAnUnmeasuredReproducerClaimsNoRate(t *testing.T) {
	if text := render(t, plainText, hunted(t, result.Repro{File: "repro.yaml"})); !strings.Contains(text, "before it could measure") {
		t.Error(text)
	}
}
