package result

// Script is the few timed calls that show a hunt's finding.
type Script struct {
	// File is its place within the run folder.
	File   string `json:"file"`
	Calls  int    `json:"calls"`
	Agents int    `json:"agents"`
}

// Replay is how a script fared.
type Replay struct {
	Seconds float64 `json:"seconds"`
	// Calls counts the steps that are no fault.
	Calls int `json:"calls"`
	// Tries went as written, and Failed is how many of those broke something. Void ones tested nothing.
	Tries  int `json:"tries"`
	Failed int `json:"failed"`
	Void   int `json:"void"`
	// Broke is what the first failure broke, and Because says how.
	Broke   string `json:"broke,omitempty"`
	Because string `json:"because,omitempty"`
	// Certainty is, at a pass, the chance that the script's bug would have shown if it were there.
	Certainty float64 `json:"certainty,omitempty"`
	// Steps have the answers of that failure, or else of the last try.
	Steps []ScriptStep `json:"steps"`
	// Command replays a hunt's script.
	Command []string `json:"command,omitempty"`
}

// ScriptStep is one of a script's, in words.
type ScriptStep struct {
	Does   string `json:"does"`
	Answer string `json:"answer,omitempty"`
}
