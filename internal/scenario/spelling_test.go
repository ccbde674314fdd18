package scenario

import (
	"encoding/binary"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"pgregory.net/rapid"
)

// spellingsOf pairs a clean scenario with others that mean the same.
var spellingsOf = map[string][]string{
	"lease: 90s":                       {"lease: 90", "lease: '90'", "Lease: 1.5M", "lease: 1m30s", "lease: 1 min 30 secs", "LEASE: 90 Seconds", "lease: 9e1", "lease: 90000ms"},
	"duration: 168h":                   {"duration: 7d", "duration: 1 week", "duration: 6d 24h"},
	"work: 0.5 leases":                 {"work: .5 lease", "work: 0.5Leases", "work: 0.25 leases + 0.25 leases"},
	"agents: 1000":                     {"agents: 1_000", "agents: 1e3", "agents: 1000.0", "agents: ' 1000 '", "agents: 01000", "agents: +1000"},
	"max_history: 2000":                {"maxHistory: 2KB", "max-history: 2 kb", "Max History: 2k", "max_history: 2000 bytes"},
	"rate: 50":                         {"rate: 50/s", "rate: 50.0"},
	"rate: max":                        {"rate: MAX"},
	"fail_fast: true":                  {"fail_fast: Yes", "fail_fast: on", "fail_fast: 'TRUE'", "fail_fast: 1"},
	"agents: 5":                        {"---\nagents: 5\n...\n", "agents: 5\n---\n", `{"agents": 5}`, "agents: 5\nmix:\nfaults:\ntarget:\nraces:\n", "<<: {agents: 6}\nagents: 5", "<<: [{agents: 5}, {agents: 6}]"},
	"name: '7'":                        {"name: 7"},
	"target: {url: ['http://h/mcp']}":  {"target: http://h/mcp", "target: {URL: ' HTTP://h/mcp ', driver: MCP}"},
	"on_violation: [a, b c]":           {`on_violation: a "b c"`, `on_violation: a b\ c`},
	"thresholds: [{rule: 'rate > 1'}]": {"thresholds: rate > 1"},

	"faults: [{kind: lost_reply, share: 0.5}]":                 {"faults: {kind: Lost-Reply, share: 50%}"},
	"target: {guarantees: {admission: true, tolerance: 1m0s}}": {"target: {guarantees: {Admission: yes, tolerance: 1 minute}}"},
}

func TestOtherSpellingsMeanTheSame(t *testing.T) {
	for clean, others := range spellingsOf {
		for _, other := range others {
			equal(t, parse(t, other), parse(t, clean))
		}
	}
}

func TestOtherWaysOfSavingMeanTheSame(t *testing.T) {
	text := fixture(t)
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{
		"\ufeff" + text, string(wide), strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"),
		"\n\n" + text + "\n  \n", strings.TrimSpace(text),
	} {
		equal(t, parse(t, saved), parse(t, text))
	}
}

func TestParseDurationRefusesWhatIsUnclear(t *testing.T) {
	for _, text := range []string{"", "s", "1,5s", "1:30", "1m30", "-1", "1 month", "2ss", "1s +", "inf", "1e300", "3651d", "1 lease"} {
		if length, err := ParseDuration(text); err == nil {
			t.Errorf("%q was read as %s", text, length)
		}
	}
}

func TestAnyValuesSurviveBeingStored(t *testing.T) {
	base := parse(t, "target: postgres://h")
	text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.SampledFrom([]rune("a1 \n\t\r:#-'\"~<|>.,[{\\"))),
		rapid.SampledFrom([]string{"null", "~", "true", "1e3", "<<", "---", "2001-01-01", "0o7", "="}))
	rapid.Check(t, func(t *rapid.T) {
		s := base.Clone()
		s.Seed = rapid.Uint64().Draw(t, "seed")
		s.MaxHistory = Size(rapid.Int64Range(1, 1<<53).Draw(t, "size"))
		s.Rate = Rate(rapid.Float64Range(0, maxRate).Draw(t, "rate"))
		s.Work = Span{Fixed: time.Duration(rapid.Int64Range(0, int64(maxSpan/2)).Draw(t, "fixed")), Leases: rapid.Float64Range(0, 1e6).Draw(t, "leases")}
		s.OnViolation = Command{"program", text.Draw(t, "word")}
		s.Target.Options = Options(render(newMapping(newText("claim"), newText(text.Draw(t, "option")))))
		checkRoundTrip(t, s)
	})
}

func FuzzParse(f *testing.F) {
	f.Add(fixture(f), "mix.zombie", "0")
	for _, others := range spellingsOf {
		f.Add(others[0], "faults.0.kind", "reset")
	}
	f.Fuzz(func(t *testing.T, text, key, value string) {
		if s, err := Parse("s.yaml", []byte(text), []Override{{Key: key, Value: value}}, testDrivers); err == nil {
			checkRoundTrip(t, s)
		}
	})
}
