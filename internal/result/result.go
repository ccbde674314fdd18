// Package result is what a run found, as result.json holds it, and the rules
// that turn findings into a verdict. It does not know how they are shown.
package result

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
)

// Format is the version of result.json.
const Format = 1

// Result is result.json. A check of a history file fills in only the verdict,
// the guarantees and the checker's report.
type Result struct {
	Format  int     `json:"format"`
	Verdict Verdict `json:"verdict"`
	// Reasons say why, the weightiest first.
	Reasons []string `json:"reasons"`
	// Doubts are what kept the run itself from earning a pass.
	Doubts []string `json:"doubts,omitempty"`
	check.Report
	Guarantees fabric.Guarantees `json:"guarantees"`
	// Assumptions are what the verdict rests on, beyond the guarantees.
	Assumptions []string `json:"assumptions,omitempty"`
	// Latency is keyed by the kind of call.
	Latency map[string]CallLatency `json:"latency"`

	Run        *RunInfo    `json:"run,omitempty"`
	Load       *Load       `json:"load,omitempty"`
	Settling   *Settling   `json:"settling,omitempty"`
	Amnesia    *Amnesia    `json:"amnesia,omitempty"`
	History    *History    `json:"history,omitempty"`
	Thresholds []Threshold `json:"thresholds,omitempty"`
	Trends     []Trend     `json:"trends,omitempty"`
	// Incidents are the first faults, gaps and outages, and IncidentTotals
	// counts all of them by kind.
	Incidents      []Incident        `json:"incidents,omitempty"`
	IncidentTotals map[string]uint64 `json:"incident_totals,omitempty"`
	// Errors are the commonest causes of failed and unknown calls, and
	// WireFaults the protocol rules that replies broke.
	Errors     []Counted `json:"errors,omitempty"`
	WireFaults []Counted `json:"wire_faults,omitempty"`
	Timeline   []Point   `json:"timeline,omitempty"`
	// Capacity, Hunt and Replay are set by those commands.
	Capacity *Capacity `json:"capacity,omitempty"`
	Hunt     *Hunt     `json:"hunt,omitempty"`
	Replay   *Replay   `json:"replay,omitempty"`
}

// RunInfo says what was run.
type RunInfo struct {
	ID       string    `json:"id"`
	Scenario string    `json:"scenario"`
	Driver   string    `json:"driver"`
	Target   string    `json:"target"`
	Seed     uint64    `json:"seed"`
	Started  time.Time `json:"started"`
	// Unfinished marks a result written while the run was still going.
	Unfinished bool    `json:"unfinished,omitempty"`
	Agents     int     `json:"agents"`
	Cohorts    int     `json:"cohorts"`
	Workers    int     `json:"workers"`
	Lease      float64 `json:"lease_s"`
	// ClockError is the largest error bound that any call was widened by.
	ClockError float64 `json:"clock_error_ms"`
	// Command repeats the run.
	Command []string `json:"command"`
	Version string   `json:"version"`
}

// Load is what the agents achieved, settling aside.
type Load struct {
	Seconds        float64 `json:"seconds"`
	CallsPerSecond float64 `json:"calls_per_s"`
	// CreatedPerSecond and CompletedPerSecond count tasks.
	CreatedPerSecond   float64 `json:"created_per_s"`
	CompletedPerSecond float64 `json:"completed_per_s"`
	ErrorRate          float64 `json:"error_rate"`
	// LateCalls started noticeably after they were due.
	LateCalls uint64 `json:"late_calls"`
	// ThinSeconds carried too little load to count.
	ThinSeconds  uint64  `json:"thin_seconds"`
	GeneratorCPU float64 `json:"generator_cpu"`
	StartLag     Summary `json:"start_lag"`
	Reclaim      Summary `json:"reclaim"`
	Pickup       Summary `json:"pickup,omitzero"`
	PoolWait     Summary `json:"pool_wait,omitzero"`
	RaceSkew     Summary `json:"race_skew,omitzero"`
}

// Settling is how much the end of the run accounted for.
type Settling struct {
	Seconds float64 `json:"seconds"`
	// Drained tasks were claimed and finished, and ReadBack ones read.
	Drained  uint64 `json:"drained"`
	ReadBack uint64 `json:"read_back"`
	// Unaccounted tasks were still unfinished at the deadline.
	Unaccounted uint64 `json:"unaccounted"`
	// Undecided is how many of those may have been finished, going by the history.
	Undecided uint64 `json:"undecided,omitempty"`
	// BackingOff is how many of the others had failed, on a target with no max_backoff.
	BackingOff uint64 `json:"backing_off,omitempty"`
	// OutOfTime says that the deadline came while there were still tasks to wait for.
	OutOfTime bool `json:"out_of_time,omitempty"`
}

// Amnesia compares what every task read before and after a disturbance.
type Amnesia struct {
	Compared uint64 `json:"compared"`
	Changed  uint64 `json:"changed"`
	// Examples describe the first few that changed.
	Examples []string `json:"examples,omitempty"`
}

// History describes the stored record.
type History struct {
	Bytes int64 `json:"bytes"`
	// DroppedCalls were judged, then removed to stay under the size cap.
	DroppedCalls uint64 `json:"dropped_calls"`
	// Digest identifies the evidence.
	Digest string `json:"digest"`
}

// Threshold is one of the scenario's thresholds and how it fared.
type Threshold struct {
	// Rule is the threshold in words, such as "claim_next p99 under 50ms".
	Rule    string  `json:"rule"`
	Verdict Verdict `json:"verdict"`
	// Observed is the worst value, with its unit, or why there is none.
	Observed string `json:"observed"`
	Samples  uint64 `json:"samples"`
}

// Trend is a measure's drift over the run.
type Trend struct {
	Name    string `json:"name"`
	Growing bool   `json:"growing"`
	Detail  string `json:"detail"`
}

// The kinds of incident, beside those of the faults.
const (
	IncidentGap    = "gap"
	IncidentOutage = "outage"
)

// Incident is a fault, a gap in the record or an outage, in seconds under load.
type Incident struct {
	Kind   string  `json:"kind"`
	Detail string  `json:"detail,omitempty"`
	Start  float64 `json:"start_s"`
	End    float64 `json:"end_s"`
	// Recovery is the time from a fault's end until calls worked again; nil if
	// they never did.
	Recovery *float64 `json:"recovery_s,omitempty"`
}

// Counted is a text and how often it came up.
type Counted struct {
	Text  string `json:"text"`
	Count uint64 `json:"count"`
}

// Point is one stretch of the timeline. Long runs have longer stretches.
type Point struct {
	At                 float64 `json:"at_s"`
	Seconds            float64 `json:"seconds"`
	Phase              string  `json:"phase,omitempty"`
	CallsPerSecond     float64 `json:"calls_per_s"`
	CompletedPerSecond float64 `json:"completed_per_s"`
	ErrorsPerSecond    float64 `json:"errors_per_s"`
	P50                float64 `json:"p50_ms"`
	P99                float64 `json:"p99_ms"`
	Max                float64 `json:"max_ms"`
	Backlog            float64 `json:"backlog"`
	Held               float64 `json:"held"`
	TargetMemory       uint64  `json:"target_memory,omitempty"`
}
