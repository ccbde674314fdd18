package result

// Hunt is what a hunt tried and found.
type Hunt struct {
	// Repro is the scenario that reproduces the violation, within the run folder.
	Repro string `json:"repro,omitempty"`
}
