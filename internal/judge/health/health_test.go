package health

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/latency"
)

// spell is a number of like seconds, in which 100 creates a second are asked for.
type spell struct {
	length                      time.Duration
	created, failed, turnedAway uint64
	faulted, inGap              bool
}

func TestThinLoadCannotPass(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		spells []spell
		doubt  string
	}{
		"steady":                 {[]spell{{length: time.Minute, created: 100}}, ""},
		"a short outage":         {[]spell{{length: time.Minute, created: 100}, {length: 9 * time.Second, failed: 100}}, ""},
		"mostly overloaded":      {[]spell{{length: time.Minute, created: 100}, {length: time.Minute, created: 40}}, "60 of 120 seconds"},
		"mostly silent":          {[]spell{{length: time.Minute, created: 100}, {length: time.Minute}}, "60 of 120 seconds"},
		"hours of 429 in a week": {[]spell{{length: 7 * day, created: 100}, {length: 2 * time.Hour, created: 80, failed: 20, turnedAway: 20}}, "throttled"},
		"faults half the time":   {[]spell{{length: time.Minute, created: 100}, {length: time.Minute, failed: 100, faulted: true}}, ""},
		"little but gaps":        {[]spell{{length: time.Second, created: 100}, {length: time.Minute, created: 100, inGap: true}}, "outside faults and gaps"},
		"little but faults":      {[]spell{{length: time.Second, created: 100}, {length: time.Minute, failed: 100, faulted: true}}, "between the faults"},
	} {
		h := Health{Window: time.Second, Paced: true}
		second := latency.Second{Rate: 100}
		for _, spell := range c.spells {
			end := second.At + spell.length
			if spell.faulted {
				h.Excuse(second.At, end)
			}
			outcomes := &second.Calls[fabric.OpCreate].Outcomes
			outcomes[fabric.OK], outcomes[fabric.Failed], second.Throttled = spell.created, spell.failed, spell.turnedAway
			for ; second.At < end; second.At += time.Second {
				h.Observe(&second, spell.inGap)
			}
		}
		if doubt := strings.Join(h.Doubts(nil), "; "); !strings.Contains(doubt, c.doubt) || (doubt == "") != (c.doubt == "") {
			t.Errorf("%s: %q", name, doubt)
		}
	}
}

func TestAKindOfCallThatMostlyFailsCannotPass(t *testing.T) {
	answers := []check.Answer{
		{Call: fabric.OpHeartbeat, Outcome: fabric.Refused, Text: "lease lost", Count: 900},
		{Call: fabric.OpHeartbeat, Outcome: fabric.Failed, Text: "HTTP 404", Count: 200},
		{Call: fabric.OpHeartbeat, Outcome: fabric.Unknown, Text: "timeout", Count: 1},
	}
	for name, c := range map[string]struct {
		// beats gives the heartbeats that worked and failed in each of a minute's seconds.
		beats    func(second int) (ok, failed uint64)
		faulted  bool
		doubt    string
		brokenAt int
	}{
		"never works":     {func(int) (uint64, uint64) { return 0, 5 }, false, "heartbeat did not work in 300 of 300 calls: HTTP 404", 3},
		"seldom works":    {func(int) (uint64, uint64) { return 2, 3 }, false, "heartbeat did not work in 180 of 300 calls", 0},
		"mostly works":    {func(int) (uint64, uint64) { return 19, 1 }, false, "", 0},
		"one, and lost":   {func(s int) (uint64, uint64) { return 0, uint64(s / 59) }, false, "", 0},
		"stops halfway":   {func(s int) (uint64, uint64) { return uint64(1-s/36) * 9, uint64(s/36) * 9 }, false, "24 of 60 seconds", 0},
		"fails in faults": {func(s int) (uint64, uint64) { return uint64(s / 40), uint64(1-s/40) * 9 }, true, "", 0},
	} {
		h, brokenAt := Health{Window: time.Second}, 0
		if c.faulted {
			h.Excuse(0, 40*time.Second)
		}
		for at := range 60 {
			second := latency.Second{At: time.Duration(at) * time.Second}
			second.Calls[fabric.OpClaimNext].Outcomes[fabric.OK] = 100
			beats := &second.Calls[fabric.OpHeartbeat].Outcomes
			beats[fabric.OK], beats[fabric.Failed] = c.beats(at)
			if h.Observe(&second, false); brokenAt == 0 && slices.Contains(h.Broken(), fabric.OpHeartbeat) {
				brokenAt = at + 1
			}
		}
		doubt := strings.Join(h.Doubts(answers), "; ")
		if !strings.Contains(doubt, c.doubt) || (doubt == "") != (c.doubt == "") || brokenAt != c.brokenAt {
			t.Errorf("%s: broken after %d s, and %q", name, brokenAt, doubt)
		}
	}
}
