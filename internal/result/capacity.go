package result

// Capacity is what a capacity search found. A load is a number of agents or of
// tasks a second, as Varied says.
type Capacity struct {
	// Varied is "agents" or "rate".
	Varied string `json:"varied"`
	// Profile says what one agent does, and Rules what a step had to keep.
	Profile string   `json:"profile"`
	Rules   []string `json:"rules"`
	// Sustained is nil unless the search confirmed where the target's limit lies.
	Sustained *Sustained `json:"sustained,omitempty"`
	// Unsure says why, if Sustained is wider than was asked for or its trials disagreed.
	Unsure string `json:"unsure,omitempty"`
	// AtLeast is a load that was confirmed to hold, where that limit was not found.
	AtLeast float64 `json:"at_least,omitempty"`
	// Limit is what gave way at the lowest load that did not hold.
	Limit *Limit `json:"limit,omitempty"`
	Goal  *Goal  `json:"goal,omitempty"`
	// Knee is the load with the most calls a second for its median latency.
	Knee      float64      `json:"knee,omitempty"`
	Fit       *Scalability `json:"usl,omitempty"`
	SafeLease *SafeLease   `json:"safe_lease,omitempty"`
	// Steps are in the order in which they ran.
	Steps []Step `json:"steps"`
	// Shown is the folder of the trial whose latency and timeline the result holds.
	Shown string `json:"shown"`
}

// Sustained is the highest load that held.
type Sustained struct {
	Agents         Interval `json:"agents"`
	TasksPerSecond Interval `json:"tasks_per_s"`
	CallsPerSecond Interval `json:"calls_per_s"`
}

// Interval is a measured value, from the least that a confirming trial showed
// up to what the lowest load that did not hold would have come to.
type Interval struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// Limit is why a load did not hold.
type Limit struct {
	Load    float64 `json:"load"`
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail"`
}

// Goal answers whether the target takes a given load.
type Goal struct {
	Load float64 `json:"load"`
	// Verdict is a pass for yes and a fail for no.
	Verdict Verdict `json:"verdict"`
	// Headroom is the share by which the highest load that held exceeds the
	// goal. It is negative where that falls short.
	Headroom float64 `json:"headroom"`
}

// Scalability is the Universal Scalability Law, fitted to the steps.
type Scalability struct {
	Lambda float64 `json:"lambda"`
	// Sigma is contention and Kappa coherence.
	Sigma float64 `json:"sigma"`
	Kappa float64 `json:"kappa"`
	R2    float64 `json:"r2"`
	// WorstMiss is the largest error at any load, as a share of what was measured.
	WorstMiss float64 `json:"worst_miss"`
	Good      bool    `json:"good"`
	// Peak is forecast only from a good fit, and only near the loads tried.
	Peak *Peak `json:"peak,omitempty"`
}

// At returns the tasks a second that the law gives for a load.
func (s Scalability) At(load float64) float64 {
	return s.Lambda * load / (1 + s.Sigma*(load-1) + s.Kappa*load*(load-1))
}

// Peak is where throughput is forecast to be highest, whatever the latency.
type Peak struct {
	Load           float64 `json:"load"`
	TasksPerSecond float64 `json:"tasks_per_s"`
}

// SafeLease is the shortest lease that the heartbeats measured would have kept.
type SafeLease struct {
	Seconds float64 `json:"seconds"`
	// OneLost also outlasts one lost heartbeat.
	OneLost float64 `json:"one_lost_s"`
	// Interval is the time between heartbeats, and Slowest the longest that one took.
	Interval   float64 `json:"interval_s"`
	Slowest    float64 `json:"slowest_ms"`
	Heartbeats uint64  `json:"heartbeats"`
}

// Outcome is how a step went.
type Outcome string

// The outcomes of a step.
const (
	StepHeld Outcome = "held"
	// StepThreshold, StepRate and StepBacklog name the rule that it broke.
	StepThreshold Outcome = "threshold"
	StepRate      Outcome = "rate"
	StepBacklog   Outcome = "backlog"
	// StepSaturated kept those rules, but asked for more calls or tasks than the target gets through.
	StepSaturated Outcome = "saturated"
	// StepRamp raised its load until something gave way, to find where to look.
	StepRamp Outcome = "ramp"
	// StepSilent ended with a target that gave no answers.
	StepSilent Outcome = "silent"
	// StepGenerator did not hold, and the generator may be why.
	StepGenerator Outcome = "generator"
	StepViolated  Outcome = "violated"
	// StepVoid did not run as planned, and says nothing of the load.
	StepVoid Outcome = "void"
)

// Step is one trial of the search, measured after its warm-up.
type Step struct {
	Folder  string  `json:"folder"`
	Load    float64 `json:"load"`
	Agents  int     `json:"agents"`
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail,omitempty"`
	// Asked is the tasks a second asked for; zero where the load is not paced.
	Asked          float64 `json:"asked_per_s"`
	TasksPerSecond float64 `json:"tasks_per_s"`
	CallsPerSecond float64 `json:"calls_per_s"`
	// P50 is the mean of each second's median, and P99 that of the trial's slowest kind of call.
	P50 float64 `json:"p50_ms"`
	P99 float64 `json:"p99_ms"`
}
