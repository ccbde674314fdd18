package judge

import (
	"encoding/json"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge/health"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// This file is the schema of the checkpoint, and convert.go moves the judge's parts
// in and out of it. A field may be added if its zero value means what its absence
// did; any other change needs a new format, a migration and a fixture. Format 1
// shares several of these types, and goes by their fields' names in Go.

// Format 3 left the checker's state out of the evidence's, so it reads format 2 as it is.
const checkpointFormat = 3

// storedJudge is the first line of a checkpoint. The state of the evidence follows it.
type storedJudge struct {
	Format int `json:"format"`
	// Taken is the run clock's reading, and Position the last stream sequence taken in.
	Taken     time.Duration   `json:"taken_ns"`
	Position  uint64          `json:"position"`
	Terms     storedTerms     `json:"terms"`
	Roster    storedRoster    `json:"roster"`
	Merger    storedMerger    `json:"merger"`
	Meter     storedMeter     `json:"meter"`
	Incidents storedIncidents `json:"incidents"`
	Health    health.Stored   `json:"health"`
	Warned    []fabric.Op     `json:"warned,omitempty"`
	Alerted   bool            `json:"alerted,omitempty"`
	Doubts    []string        `json:"doubts,omitempty"`
	Notes     []string        `json:"notes,omitempty"`
	Aborted   bool            `json:"aborted,omitempty"`
	Settling  *storedSettling `json:"settling,omitempty"`
	Amnesia   *storedAmnesia  `json:"amnesia,omitempty"`
}

// storedTerms holds the header and the profile in their own JSON forms.
type storedTerms struct {
	Header  history.Header `json:"header"`
	Profile fabric.Profile `json:"profile"`
	Load    storedLoad     `json:"load"`
	Cohorts int            `json:"cohorts"`
	Workers int            `json:"workers"`
}

type storedLoad struct {
	Phases    []storedPhase `json:"phases"`
	Work      time.Duration `json:"work_ns"`
	Heartbeat time.Duration `json:"heartbeat_ns"`
	Poll      time.Duration `json:"poll_ns"`
	Timeout   time.Duration `json:"timeout_ns"`
	Payload   int           `json:"payload"`
	Mix       storedMix     `json:"mix"`
	Races     storedRaces   `json:"races,omitzero"`
}

type storedPhase struct {
	Name     string        `json:"name,omitempty"`
	Duration time.Duration `json:"duration_ns"`
	Agents   int           `json:"agents"`
	Rate     float64       `json:"rate"`
	Flood    bool          `json:"flood,omitempty"`
	Ramp     bool          `json:"ramp,omitempty"`
}

type storedMix struct {
	Finish     float64       `json:"finish,omitempty"`
	FinishLate float64       `json:"finish_late,omitempty"`
	Release    float64       `json:"release,omitempty"`
	Abandon    float64       `json:"abandon,omitempty"`
	Disconnect float64       `json:"disconnect,omitempty"`
	Zombie     float64       `json:"zombie,omitempty"`
	Reclaim    float64       `json:"reclaim,omitempty"`
	Audit      float64       `json:"audit,omitempty"`
	Fail       agents.Amount `json:"fail,omitempty"`
	Poison     agents.Amount `json:"poison,omitempty"`
	Delay      agents.Amount `json:"delay,omitempty"`
	Group      agents.Amount `json:"group,omitempty"`
	Unique     agents.Amount `json:"unique,omitempty"`
	Priority   agents.Amount `json:"priority,omitempty"`
	Batch      agents.Amount `json:"batch,omitempty"`
	Wait       agents.Amount `json:"wait,omitempty"`
}

type storedRaces struct {
	Rate               float64 `json:"rate,omitempty"`
	Rivals             int     `json:"rivals,omitempty"`
	Stampede           float64 `json:"stampede,omitempty"`
	Ambush             float64 `json:"ambush,omitempty"`
	ReleaseClaim       float64 `json:"release_claim,omitempty"`
	InvalidateComplete float64 `json:"invalidate_complete,omitempty"`
	AdmitClaim         float64 `json:"admit_claim,omitempty"`
}

type storedRoster struct {
	Members   []storedMember `json:"members,omitempty"`
	Joined    map[int]int    `json:"joined,omitempty"`
	Started   bool           `json:"started"`
	LoadStart time.Duration  `json:"load_start_ns"`
	Reached   time.Duration  `json:"reached_ns"`
	Stopping  bool           `json:"stopping,omitempty"`
}

type storedMember struct {
	Cohort      int           `json:"cohort"`
	Incarnation int           `json:"incarnation"`
	Worker      string        `json:"worker,omitempty"`
	Next        uint64        `json:"next_batch"`
	Watermark   time.Duration `json:"watermark_ns"`
	GapEnd      time.Duration `json:"gap_end_ns,omitempty"`
}

type storedMerger struct {
	// Waiting has the records not yet released, in history's compact form.
	Waiting    []byte        `json:"waiting,omitempty"`
	Released   time.Duration `json:"released_ns"`
	OpenEvent  string        `json:"open_event,omitempty"`
	OpenFrom   time.Duration `json:"open_from_ns,omitempty"`
	Skews      []storedSkew  `json:"open_skews,omitempty"`
	GapEnd     time.Duration `json:"gap_end_ns,omitempty"`
	Unresolved time.Duration `json:"unresolved_ns,omitempty"`
	Superseded uint64        `json:"superseded,omitempty"`
}

type storedSkew struct {
	By   time.Duration `json:"by_ns"`
	From time.Duration `json:"from_ns"`
}

type storedMeter struct {
	Open       map[int]storedSecond `json:"open_seconds,omitempty"`
	Next       int                  `json:"next_second"`
	Total      latency.StoredTally  `json:"total"`
	CPUSeconds float64              `json:"cpu_s"`
	Errors     map[string]uint64    `json:"errors,omitempty"`
	WireFaults map[string]uint64    `json:"wire_faults,omitempty"`
	LastError  string               `json:"last_error,omitempty"`
	ClockError time.Duration        `json:"clock_error_ns"`
	Loaded     time.Duration        `json:"loaded_ns,omitempty"`
	Ended      bool                 `json:"ended,omitempty"`
	Log        storedLog            `json:"log"`
	// The gate and the timeline have formats of their own.
	Gate     json.RawMessage `json:"gate"`
	Timeline json.RawMessage `json:"timeline"`
}

type storedSecond struct {
	Tally        latency.StoredTally `json:"tally"`
	GeneratorCPU float64             `json:"generator_cpu"`
}

type storedLog struct {
	Offset  int64               `json:"offset"`
	Pending latency.StoredTally `json:"pending"`
	From    time.Duration       `json:"from_ns"`
	To      time.Duration       `json:"to_ns"`
}

type storedIncidents struct {
	Listed []storedIncident  `json:"listed,omitempty"`
	Totals map[string]uint64 `json:"totals,omitempty"`
	Fault  *storedInjection  `json:"latest_fault,omitempty"`
	// Overlapping has the latest fault of each lane but the first.
	Overlapping []storedInjection `json:"overlapping_faults,omitempty"`
}

type storedIncident struct {
	Kind     string   `json:"kind"`
	Detail   string   `json:"detail,omitempty"`
	Start    float64  `json:"start_s"`
	End      float64  `json:"end_s"`
	Recovery *float64 `json:"recovery_s,omitempty"`
}

type storedInjection struct {
	Fault    storedFault   `json:"fault"`
	Incident int           `json:"incident"`
	Healing  time.Duration `json:"healing_ns,omitempty"`
	Healed   bool          `json:"healed,omitempty"`
	Working  time.Duration `json:"working_ns,omitempty"`
}

type storedFault struct {
	Lane      int              `json:"lane,omitempty"`
	Index     int              `json:"index"`
	Kind      faults.Kind      `json:"kind"`
	At        time.Duration    `json:"at_ns"`
	For       time.Duration    `json:"for_ns"`
	Delay     time.Duration    `json:"delay_ns,omitempty"`
	Share     float64          `json:"share,omitempty"`
	Process   string           `json:"process,omitempty"`
	OnLeader  bool             `json:"on_leader,omitempty"`
	Direction faults.Direction `json:"direction,omitempty"`
	By        time.Duration    `json:"by_ns,omitempty"`
	Drift     bool             `json:"drift,omitempty"`
	Spec      int              `json:"spec"`
	Restarts  bool             `json:"restarts,omitempty"`
	OfLibrary bool             `json:"of_library,omitempty"`
	Served    []time.Duration  `json:"served_ns,omitempty"`
}

type storedSettling struct {
	Seconds     float64 `json:"seconds"`
	Drained     uint64  `json:"drained"`
	ReadBack    uint64  `json:"read_back"`
	Unaccounted uint64  `json:"unaccounted"`
	Undecided   uint64  `json:"undecided"`
	BackingOff  uint64  `json:"backing_off,omitempty"`
	OutOfTime   bool    `json:"out_of_time,omitempty"`
}

type storedAmnesia struct {
	Compared uint64   `json:"compared"`
	Changed  uint64   `json:"changed"`
	Examples []string `json:"examples,omitempty"`
}
