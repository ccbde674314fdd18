package judge

import (
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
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
		h := health{Window: time.Second, Paced: true}
		second := latency.Second{Rate: 100}
		for _, spell := range c.spells {
			end := second.At + spell.length
			if spell.faulted {
				h.excuse(second.At, end)
			}
			outcomes := &second.Calls[fabric.OpCreate].Outcomes
			outcomes[fabric.OK], outcomes[fabric.Failed], second.Throttled = spell.created, spell.failed, spell.turnedAway
			for ; second.At < end; second.At += time.Second {
				h.observe(&second, spell.inGap)
			}
		}
		if doubt := h.doubt(); !strings.Contains(doubt, c.doubt) || (doubt == "") != (c.doubt == "") {
			t.Errorf("%s: %q", name, doubt)
		}
	}
}
