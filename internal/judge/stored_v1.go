package judge

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge/health"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/sys/versioned"
)

// checkpointV1 is a checkpoint in format 1. That was gob, which matches fields by
// name and silently skips the rest, so none of these names may change.
type checkpointV1 struct {
	Taken                             time.Duration
	State                             stateV1
	Pending, Evidence, Gate, Timeline []byte
}

type stateV1 struct {
	Terms struct {
		Header           history.HeaderV1
		Profile          profileV1
		Load             storedLoad
		Cohorts, Workers int
	}
	Roll struct {
		Members            map[struct{ Cohort, Incarnation int }]storedMember
		Joined             map[int]int
		Started, Stopping  bool
		LoadStart, Reached time.Duration
	}
	Open *struct {
		Event history.Event
		From  time.Duration
	}
	Seconds map[int]struct {
		Tally        latency.TallyV1
		GeneratorCPU float64
	}
	Log struct {
		Offset   int64
		Pending  latency.TallyV1
		From, To time.Duration
	}
	Strike                                           *storedInjection
	Total                                            latency.TallyV1
	Health                                           health.Stored
	Incidents                                        []storedIncident
	Settling                                         *storedSettling
	Amnesia                                          *storedAmnesia
	Position, Superseded                             uint64
	NextSecond                                       int
	CPUSeconds                                       float64
	Errors, WireFaults, IncidentTotals               map[string]uint64
	LastError                                        string
	Doubts, Notes                                    []string
	Released, ClockError, Unresolved, Loaded, GapEnd time.Duration
	LoadClosed, Aborted, Alerted                     bool
}

type profileV1 struct {
	Guarantees                                   history.GuaranteesV1
	Lease                                        time.Duration
	Lacks                                        []fabric.Op
	Tokens, HolderPerClient, ConnectionPerClient bool
	Items, Notes                                 []string
	Learned                                      map[string]string
}

// decodeV1 returns a checkpoint of format 1 in today's form, and the state of its evidence.
func decodeV1(data []byte) (storedJudge, []byte, error) {
	var old checkpointV1
	if err := versioned.DecodeGob(data, &old); err != nil {
		return storedJudge{}, nil, err
	}
	s, p := &old.State, old.State.Terms.Profile
	profile := fabric.Profile{
		Guarantees: p.Guarantees.Guarantees(), Lease: p.Lease, Lacks: p.Lacks, Tokens: p.Tokens, HolderPerClient: p.HolderPerClient,
		ConnectionPerClient: p.ConnectionPerClient, Items: p.Items, Notes: p.Notes, Learned: p.Learned,
	}
	saved := storedJudge{
		Format: checkpointFormat, Taken: old.Taken, Position: s.Position,
		Terms:  storedTerms{s.Terms.Header.Header(), profile, s.Terms.Load, s.Terms.Cohorts, s.Terms.Workers},
		Roster: storedRoster{Joined: s.Roll.Joined, Started: s.Roll.Started, LoadStart: s.Roll.LoadStart, Reached: s.Roll.Reached, Stopping: s.Roll.Stopping},
		Merger: storedMerger{Waiting: old.Pending, Released: s.Released, GapEnd: s.GapEnd, Unresolved: s.Unresolved, Superseded: s.Superseded},
		Meter: storedMeter{
			Open: map[int]storedSecond{}, Next: s.NextSecond, Total: s.Total.Upgrade(), CPUSeconds: s.CPUSeconds,
			Errors: s.Errors, WireFaults: s.WireFaults, LastError: s.LastError, ClockError: s.ClockError, Loaded: s.Loaded, Ended: s.LoadClosed,
			Log: storedLog{s.Log.Offset, s.Log.Pending.Upgrade(), s.Log.From, s.Log.To}, Gate: old.Gate, Timeline: old.Timeline,
		},
		Incidents: storedIncidents{Listed: s.Incidents, Totals: s.IncidentTotals, Fault: s.Strike},
		Health:    s.Health, Alerted: s.Alerted, Doubts: s.Doubts, Notes: s.Notes, Aborted: s.Aborted, Settling: s.Settling, Amnesia: s.Amnesia,
	}
	for source, m := range s.Roll.Members {
		m.Cohort, m.Incarnation = source.Cohort, source.Incarnation
		saved.Roster.Members = append(saved.Roster.Members, m)
	}
	if s.Open != nil {
		saved.Merger.OpenEvent, saved.Merger.OpenFrom = s.Open.Event.String(), s.Open.From
	}
	for index, second := range s.Seconds {
		saved.Meter.Open[index] = storedSecond{second.Tally.Upgrade(), second.GeneratorCPU}
	}
	return saved, old.Evidence, nil
}
