package scenario

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestAScriptOfFormat1StillReadsAndIsWrittenBackAsItWas(t *testing.T) {
	s, err := Load("testdata/calls1.yaml", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	want := Step{Agent: "A", Call: "heartbeat", Task: "t1", After: Span{Leases: 0.9985}, Since: 3, Spread: Duration(2 * time.Millisecond)}
	if s.Steps[4] != want || s.Steps.Calls() != 6 || len(s.Steps.Agents()) != 2 || s.Seen != (Seen{12, 40}) || s.Breaks != "exclusive" {
		t.Errorf("%+v", s)
	}
	// A target's words go into the comments.
	remark := `refused: "}" # lease: 9s`
	written := s.ScriptYAML([]string{"lease: 8s"}, strings.Split(strings.Repeat(remark+"\n", len(s.Steps)), "\n"))
	again, err := Parse("testdata/calls1.yaml", written, nil, nil)
	if s.places = nil; err != nil || !reflect.DeepEqual(again, s) {
		t.Errorf("%v, reading\n%s", err, written)
	}
}

func TestAScriptMayBeSpelledFreely(t *testing.T) {
	s, err := Parse("s.yaml", []byte("\ufeffSTEPS:\r\n\r\n  - {Agent: A, Call: Create, Task: 1}\r\n  - {agent: A, call: Claim-Next, after: 2}\r\n"), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	if want := (Script{{Agent: "A", Call: "create", Task: "1"}, {Agent: "A", Call: "claim_next", After: Span{Fixed: 2 * time.Second}}}); !reflect.DeepEqual(s.Steps, want) {
		t.Errorf("%+v", s.Steps)
	}
}

func TestAMistakeInAScriptHasItsLine(t *testing.T) {
	for third, cause := range map[string]string{
		"  - {agent: A, call: clam, task: t}":              `did you mean "claim"`,
		"  - {call: claim, task: t}":                       "needs an agent and a call",
		"  - {agent: A, call: claim}":                      "needs a task",
		"  - {agent: A, call: claim, task: u}":             `no earlier step creates "u"`,
		"  - {agent: A, call: create, task: t}":            "created before",
		"  - {agent: A, call: claim_next, task: t}":        "takes no task",
		"  - {agent: A, call: claim_next, since: 2}":       "this is step 2",
		"  - {agent: A, call: claim_next, delay: 1s}":      "belong to create",
		"  - {agent: A, call: claim, task: t, max: 2}":     "belong to claim_next",
		"  - {agent: A, call: claim_next, max: 99}":        "from 1 to 5",
		"  - {agent: A, call: claim_next, after: 99999 w}": "length of time",
		"  - {agent: \"A\\nB\", call: claim_next}":         "one line",
		"  - {fault: kill}":                                "lists none of kind",
		"faults: [{kind: kill}]":                           "no step has it strike",
		"agents: 3":                                        "shapes a load",
		"seen: {failed: 3, tries: 2}":                      "from 1 to tries",
	} {
		_, err := Parse("s.yaml", []byte("steps:\n  - {agent: A, call: create, task: t}\n"+third), nil, nil)
		if err == nil || !strings.HasPrefix(err.Error(), "s.yaml:3: ") || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", third, err)
		}
	}
}

func TestFaultsThatAScriptCouldNotTellApartAreRefused(t *testing.T) {
	for text, cause := range map[string]string{
		"{fault: kill}], faults: [{kind: kill}, {kind: kill, for: 1s}]":                                                  "only one of kind kill",
		"{fault: reset}, {agent: A, call: claim_next, race: true}, {fault: reset, race: true}], faults: [{kind: reset}]": "one race",
	} {
		if _, err := Parse("s.yaml", []byte("{steps: [{agent: A, call: create, task: t}, "+text+"}"), nil, nil); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
