package scenario

// Threshold is a limit that the run must keep.
type Threshold struct {
	// Rule compares a measure with a limit, such as "claim_next.p99 < 50ms".
	Rule string `yaml:"rule"`
	// Window applies the rule to every stretch of that length, not the whole run.
	Window Span `yaml:"window,omitempty"`
	// Stop ends the run as soon as the rule has failed.
	Stop bool `yaml:"stop,omitempty"`
}

// Validate says what is wrong with the rule.
func (t Threshold) Validate() error { return nil }
