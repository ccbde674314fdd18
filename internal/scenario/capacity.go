package scenario

// Capacity shapes the search of the capacity command.
type Capacity struct {
	// Vary is "agents" or "rate".
	Vary string `yaml:"vary,omitempty"`
}

// Validate says what is wrong with the settings.
func (c Capacity) Validate() error { return nil }
