package result

// Hunt is what a hunt tried and found.
type Hunt struct {
	// Budget is the time that it had to look, and Searched what it took of that.
	Budget   float64     `json:"budget_s"`
	Searched float64     `json:"searched_s"`
	Trials   []HuntTrial `json:"trials"`
	// Untried are the tactics that a hunt which found nothing had no time for.
	Untried []string `json:"untried,omitempty"`
	// Shown is the trial whose witnesses and latency the result has. Its counts
	// are those of all the trials that searched.
	Shown string `json:"shown,omitempty"`
	// Found is the invariant that was broken. It may also be amnesia, or a hazard
	// that a threshold forbids.
	Found string `json:"found,omitempty"`
	Repro *Repro `json:"repro,omitempty"`
	// Script is the finding as a few calls, and Replay how those fared. NoScript says why there is none.
	Script   *Script `json:"script,omitempty"`
	Replay   *Replay `json:"replay,omitempty"`
	NoScript string  `json:"no_script,omitempty"`
}

// HuntStage is what a trial was for.
type HuntStage string

// The stages of a hunt, in their order.
const (
	HuntSearch  HuntStage = "search"
	HuntScript  HuntStage = "script"
	HuntShrink  HuntStage = "shrink"
	HuntMeasure HuntStage = "measure"
)

// HuntTrial is one of a hunt's soaks.
type HuntTrial struct {
	Folder string    `json:"folder"`
	Stage  HuntStage `json:"stage"`
	Tried  string    `json:"tried"`
	Calls  uint64    `json:"calls"`
	// Failures counts what went wrong, by the names that Found can have.
	Failures map[string]uint64 `json:"failures,omitempty"`
	// Doubt is why a trial without failures counts for nothing.
	Doubt string `json:"doubt,omitempty"`
}

// Repro is a scenario that shows a hunt's finding again.
type Repro struct {
	// File is its place within the run folder, and Command runs it.
	File    string   `json:"file"`
	Command []string `json:"command"`
	// Summary says what is left in it.
	Summary string `json:"summary"`
	// Of its Runs, Reproduced failed, each on one of FailedOn.
	Runs       int      `json:"runs"`
	Reproduced int      `json:"reproduced"`
	FailedOn   []string `json:"failed_on,omitempty"`
}
