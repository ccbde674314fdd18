package result

// Capacity is what a capacity search found.
type Capacity struct {
	// Varied is "agents" or "rate".
	Varied string `json:"varied"`
}
