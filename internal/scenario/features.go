package scenario

import (
	"fmt"
	"strings"

	"github.com/leasesoak/leasesoak/agents"
)

func checkUses(mix Mix) *KeyError {
	for _, use := range mix.Uses() {
		switch key := join("mix", use.Key); {
		case use.Key == "fail" && *use.Amount > maxWeight:
			return wrong(key, "a weight is from 0 to %.0f", maxWeight)
		case use.Key != "fail" && *use.Amount > 1:
			return wrong(key, "is a share, from 0 to 100%%: did you mean %v%%?", *use.Amount)
		}
	}
	if max(mix.Delay, 0)+max(mix.Group, 0)+max(mix.Unique, 0)+max(mix.Priority, 0) > 1.000001 {
		return wrong("mix", "delay, group, unique and priority add up to more than 100%%, and a task has only one of them").
			given("mix.delay", "mix.group", "mix.unique", "mix.priority")
	}
	return nil
}

// noteUses remembers where the mix asks for a feature, and where each fault is. Whether
// the target allows them shows only later.
func (d *document) noteUses(s *Scenario) {
	for i := range s.Faults {
		key := join("faults", i)
		s.places = append(s.places, key+": ", d.locate(wrong(key, "")).Error())
	}
	for _, use := range s.Mix.Uses() {
		if key := join("mix", use.Key); *use.Amount > 0 {
			s.places = append(s.places, key+": ", d.locate(wrong(key, "")).Error())
		}
	}
}

// noteSteps remembers where each step is, for the same reason.
func (d *document) noteSteps(s *Scenario) {
	for i := range s.Steps {
		key := join("steps", i)
		s.places = append(s.places, key+": ", d.locate(wrong(key, "")).Error())
	}
}

// Lacking is the refusal of a use that the target does not allow.
func (s *Scenario) Lacking(use agents.Use) error {
	lack := "has no " + use.Key
	if use.Key == "poison" {
		lack = "declares no limit on attempts, or has no call that spends one"
	}
	if s.Target.IsReference() {
		return fmt.Errorf("mix.%s: the reference server, as it is set up, %s: set it to auto or 0, or set target.reference.features", use.Key, lack)
	}
	return fmt.Errorf("mix.%s: the %s driver, as it is set up, %s: set it to auto or 0, or see what `leasesoak init %[2]s -` turns on", use.Key, s.Target.Driver, lack)
}

// Locate puts the file and line, or the flag, before each error about a use or a
// step in a text. A run gives those from its stored scenario, whose lines are not the user's.
func (s *Scenario) Locate(text string) string { return strings.NewReplacer(s.places...).Replace(text) }
