package scenario

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/spelling"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// Step is one call of a script, or one fault.
type Step struct {
	// Agent names who makes the call.
	Agent string `yaml:"agent,omitempty"`
	// Call is a kind of call, or disconnect.
	Call string `yaml:"call,omitempty"`
	// Task names the task. Without it, a holder's call is on the agent's latest grant.
	Task string `yaml:"task,omitempty"`
	// Fault is the kind of one of the scenario's faults, which then strikes in place of a call.
	Fault faults.Kind `yaml:"fault,omitempty"`

	// Race sends the step without waiting for the answer to the one before it.
	Race bool `yaml:"race,omitempty"`
	// After is how long after the sending of step Since this one is due.
	After Span `yaml:"after,omitempty"`
	// Since numbers an earlier step, from 1. The default is the one before.
	Since int `yaml:"since,omitempty"`
	// Spread is the most that each try adds to After, at random.
	Spread Duration `yaml:"spread,omitempty"`
	// Optional lets a try count although this call was not accepted. So does a race, and being last.
	Optional bool `yaml:"optional,omitempty"`

	// Delay is that of a created task.
	Delay Span `yaml:"delay,omitempty"`
	// Group names the group of a created task.
	Group string `yaml:"group,omitempty"`
	// Unique names the unique value of a created task.
	Unique string `yaml:"unique,omitempty"`
	// Priority is that of a created task.
	Priority int `yaml:"priority,omitempty"`
	// Max is the most tasks that a claim_next takes.
	Max int `yaml:"max,omitempty"`
	// Wait is how long a claim_next may block.
	Wait Span `yaml:"wait,omitempty"`
}

// Seen is how often a script showed its bug.
type Seen struct {
	// Failed is how many of the tries showed it.
	Failed int `yaml:"failed"`
	// Tries is how many went as written.
	Tries int `yaml:"tries"`
}

// Disconnect is the call with which an agent hangs up.
const Disconnect = "disconnect"

// The limits of a script.
const (
	MaxSteps     = 100
	maxStepsName = 40
)

// Op returns the step's kind of call, unless it is a fault or a disconnect.
func (s Step) Op() (op fabric.Op, isCall bool) {
	err := op.UnmarshalText([]byte(s.Call))
	return op, err == nil
}

// Features returns those that the step asks for.
func (s Step) Features() fabric.Features {
	created := fabric.CreateOptions{Delay: s.Delay.Of(time.Second), Group: s.Group, Unique: s.Unique, Priority: s.Priority}
	return created.Features() | fabric.ClaimOptions{Max: s.Max, Wait: s.Wait.Of(time.Second)}.Features()
}

// Script is the steps that a replay repeats.
type Script []Step

// Agents returns their names, in the order of their first steps.
func (s Script) Agents() (names []string) {
	for _, step := range s {
		if step.Agent != "" && !slices.Contains(names, step.Agent) {
			names = append(names, step.Agent)
		}
	}
	return names
}

// Calls counts the steps that are no fault.
func (s Script) Calls() int {
	return len(slices.DeleteFunc(slices.Clone(s), func(step Step) bool { return step.Fault != "" }))
}

// RaceOf returns the indexes of the first and the last step that are sent together with this one.
func (s Script) RaceOf(index int) (first, last int) {
	first, last = index, index
	for s[first].Race {
		first--
	}
	for last+1 < len(s) && s[last+1].Race {
		last++
	}
	return first, last
}

// Races reports whether the step of that index is sent beside another.
func (s Script) Races(index int) bool {
	first, last := s.RaceOf(index)
	return first < last
}

func stepCalls() []string {
	var names []string
	for op := range fabric.Ops() {
		names = append(names, op.String())
	}
	return append(names, Disconnect)
}

// scriptKeys are those that a script may have. The rest shape a load, which it has none of.
var scriptKeys = []string{"format", "name", "breaks", "seen", "lease", "steps", "faults", "payload", "timeout", "max_outage", "target"}

// fillInScript spells the steps' words as they are listed, and refuses a key that would do nothing.
func (d *document) fillInScript(s *Scenario) error {
	if len(s.Steps) == 0 {
		return nil
	}
	for _, f := range fieldsOf(reflect.TypeFor[Scenario]()) {
		if d.has(f.name) && !slices.Contains(scriptKeys, f.name) {
			return d.locate(wrong(f.name, "shapes a load, and a file with steps has none: remove it"))
		}
	}
	// A step says when its fault strikes, so any fault fits.
	s.Duration = Span{Fixed: maxSpan}
	for i := range s.Steps {
		step := &s.Steps[i]
		if name, err := spelling.Choose("call", step.Call, stepCalls()); err == nil {
			step.Call = name
		}
		if kind, err := spelling.Choose("kind", string(step.Fault), faultKinds); err == nil {
			step.Fault = faults.Kind(kind)
		}
	}
	return nil
}

func checkScript(s *Scenario) *KeyError {
	switch {
	case len(s.Steps) == 0 && (s.Breaks != "" || s.Seen != Seen{}):
		return wrong("steps", "breaks and seen belong to a script, which needs steps").given("breaks", "seen")
	case len(s.Steps) == 0:
		return nil
	case s.Target.IsLibrary():
		return wrong("steps", "a job library makes its own calls, so they cannot be scripted").given("target.driver")
	case len(s.Steps) > MaxSteps:
		return wrong("steps", "%d are past the limit of %d", len(s.Steps), MaxSteps)
	case s.Steps.Calls() == 0:
		return wrong("steps", "there is no call among them")
	case s.Seen != Seen{} && (s.Seen.Failed < 1 || s.Seen.Tries < s.Seen.Failed):
		return wrong("seen", "failed must be from 1 to tries")
	}
	for i, fault := range s.Faults {
		if !slices.ContainsFunc(s.Steps, func(step Step) bool { return step.Fault == fault.Kind }) {
			return wrong(join("faults", i), "no step has it strike: add the step {fault: %s}, or remove it", fault.Kind)
		}
		if slices.ContainsFunc(s.Faults[:i], func(earlier Fault) bool { return earlier.Kind == fault.Kind }) {
			return wrong(join("faults", i), "a step names a fault by its kind, so there can be only one of kind %s", fault.Kind)
		}
		if fault.At != (Span{}) || fault.Every != (Span{}) {
			return wrong(join("faults", i), "its step says when it strikes: remove at and every")
		}
	}
	for i := range s.Steps {
		if mistake := cmp.Or(checkStepTime(s.Steps, i), checkStepAction(s, i)); mistake != nil {
			return mistake
		}
	}
	return nil
}

func checkStepTime(steps Script, i int) *KeyError {
	switch step, key := steps[i], join("steps", i); {
	case i == 0 && (step.Race || step.After != Span{} || step.Spread != 0):
		return wrong(key, "the first step has none before it to race or to wait for")
	case step.Since < 0 || step.Since > i:
		return wrong(key+".since", "must number an earlier step, and this is step %d", i+1)
	}
	if first, _ := steps.RaceOf(i); steps[i].Fault != "" && slices.ContainsFunc(steps[first:i], func(step Step) bool { return step.Fault != "" }) {
		return wrong(join("steps", i), "two faults cannot be in one race")
	}
	return nil
}

func checkStepAction(s *Scenario, i int) *KeyError {
	step, key := s.Steps[i], join("steps", i)
	if step.Fault != "" {
		if step.Agent+step.Call+step.Task != "" || step.Features() != 0 {
			return wrong(key, "is a fault or a call, not both")
		}
		if !slices.ContainsFunc(s.Faults, func(f Fault) bool { return f.Kind == step.Fault }) {
			return wrong(key+".fault", "faults lists none of kind %q", step.Fault)
		}
		return nil
	}
	if step.Call == "" || step.Agent == "" {
		return wrong(key, "needs an agent and a call, or else a fault")
	}
	if _, err := spelling.Choose("call", step.Call, stepCalls()); err != nil {
		return &KeyError{Key: key + ".call", Err: err}
	}
	for _, name := range []string{step.Agent, step.Task, step.Group, step.Unique} {
		if len(name) > maxStepsName || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
			return wrong(key, "a name is one line of at most %d bytes", maxStepsName)
		}
	}
	op, isCall := step.Op()
	creates, polls := isCall && op == fabric.OpCreate, isCall && op == fabric.OpClaimNext
	created := slices.ContainsFunc(s.Steps[:i], func(earlier Step) bool { return earlier.Call == fabric.OpCreate.String() && earlier.Task == step.Task })
	switch ofClaims := fabric.FeatureBatch | fabric.FeatureWait; {
	case step.Features().Has(^ofClaims) && !creates:
		return wrong(key, "delay, group, unique and priority belong to create")
	case (step.Max != 0 || step.Features().Has(ofClaims)) && !polls:
		return wrong(key, "max and wait belong to claim_next")
	case step.Max < 0 || step.Max > fabric.MaxBatch:
		return wrong(key+".max", "must be from 1 to %d", fabric.MaxBatch)
	case step.Priority < 0 || step.Priority > fabric.MaxPriority:
		return wrong(key+".priority", "must be from 0 to %d", fabric.MaxPriority)
	case !isCall || polls:
		if step.Task != "" {
			return wrong(key+".task", "%s takes no task: remove it", step.Call)
		}
	case step.Task == "" && op.Role() != fabric.RoleHolder:
		return wrong(key, "%s needs a task", op)
	case creates && created:
		return wrong(key+".task", "%q has been created before", step.Task)
	case !creates && !created && step.Task != "":
		return wrong(key+".task", "no earlier step creates %q", step.Task)
	}
	return nil
}

// AsScript returns what a script keeps of a scenario, with no steps yet.
func (s *Scenario) AsScript() *Scenario {
	own, script := s.Clone(), defaultScenario()
	script.Name, script.Duration, script.typed = "script", Span{Fixed: maxSpan}, own.typed
	script.Target, script.Lease, script.Payload, script.Timeout, script.MaxOutage = own.Target, own.Lease, own.Payload, own.Timeout, own.MaxOutage
	for _, fault := range own.Faults {
		fault.At, fault.Every, fault.Share, fault.Overlap = Span{}, Span{}, 1, false
		if !slices.ContainsFunc(script.Faults, func(kept Fault) bool { return kept.Kind == fault.Kind }) {
			script.Faults = append(script.Faults, fault)
		}
	}
	return script
}

// ScriptYAML returns the script with what it needs of the scenario. The opening
// and a remark for each step become comments, and must hold no line break.
func (s *Scenario) ScriptYAML(opening, remarks []string) []byte {
	written := *s
	if written.Target.Driver == defaultDriver {
		// Another target's URL can then choose its own driver.
		written.Target.Driver = ""
	}
	all, usual, root := encode(reflect.ValueOf(written)), encode(reflect.ValueOf(*defaultScenario())), newMapping()
	for _, key := range scriptKeys {
		value, unchanged := find(all, key), find(usual, key)
		always := key == "format" || key == "lease"
		if value != nil && key != "name" && (always || unchanged == nil || string(render(value)) != string(render(unchanged))) {
			root.Content = append(root.Content, newText(key), value)
		}
	}
	root.HeadComment = strings.Join(opening, "\n")
	for i, step := range find(root, "steps").Content {
		step.Style, step.HeadComment = yaml.FlowStyle, remarks[i]
	}
	if seen := find(root, "seen"); seen != nil {
		seen.Style = yaml.FlowStyle
	}
	return render(root)
}
