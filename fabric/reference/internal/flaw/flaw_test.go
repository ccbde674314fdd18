package flaw

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	rates, err := Parse(" Racy_Claim = 0.001", "expiry-race")
	if want := (Rates{RacyClaim: 0.001, ExpiryRace: 1}); err != nil || rates != want {
		t.Errorf("got %v, %v", rates, err)
	}
	for spec, want := range map[string]string{
		"racy-clam": `did you mean "racy-claim"?`, "x": "use one of racy-claim, ", "": "use one of",
		"slow-leak=0": "above 0", "slow-leak=2": "at most 1", "slow-leak=NaN": "the rate", "slow-leak=": "the rate",
	} {
		if _, err := Parse(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", spec, err, want)
		}
	}
}

func TestAFlawStrikesAtItsRate(t *testing.T) {
	rates, strikes := Rates{BlindReap: 0.1}, 0
	for range 100_000 {
		if rates.Triggers(RacyClaim) {
			t.Fatal("a flaw that is off struck")
		}
		if rates.Triggers(BlindReap) {
			strikes++
		}
	}
	// The bounds are ten standard deviations out.
	if strikes < 9000 || strikes > 11000 {
		t.Errorf("%d strikes in 100,000", strikes)
	}
}
