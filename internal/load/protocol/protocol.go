// Package protocol is what the judge and the cohorts say to each other over the
// bus: plans, permits, cues and batches of history. It decides nothing.
package protocol

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/load/clock"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// wireSource is a [history.Source] in a message.
type wireSource struct {
	Cohort      int `json:"cohort"`
	Incarnation int `json:"incarnation"`
}

// renewal asks for the time and a fresh permit.
type renewal struct {
	Source wireSource `json:"source"`
	Ready  bool       `json:"ready"`
}

// Permit is the judge's answer to a renewal. Times are on the run clock.
type Permit struct {
	// Dismissed says that the judge has given the cohort up. Nothing else is set.
	Dismissed bool          `json:"dismissed,omitempty"`
	Now       time.Duration `json:"now_ns"`
	Clock     clock.Home    `json:"clock"`
	// Until is when the cohort must stop sending, unless it renews.
	Until time.Duration `json:"until_ns"`
	// Started says that the barrier is open, and the load counts from LoadStart.
	Started   bool          `json:"started"`
	LoadStart time.Duration `json:"load_start_ns"`
	// Stop asks the cohort to finish what it holds and close.
	Stop bool `json:"stop,omitempty"`
	// Faults are those in force that the cohorts carry out.
	Faults []faults.Planned `json:"faults,omitempty"`
}

// ServeCohorts answers [Join] and [Renew] until the returned function is called.
func ServeCohorts(channel bus.Channel, plan Plan, admit func(Applicant) (history.Source, error), renew func(source history.Source, ready bool) Permit) (func(), error) {
	renewals, renewErr := bus.Serve(channel, "permit", func(asked renewal) (Permit, error) {
		permit := renew(history.Source(asked.Source), asked.Ready)
		permit.Faults = slices.Clone(permit.Faults)
		for i := range permit.Faults {
			// Served grows with the scenario, and only the scheduler reads it.
			permit.Faults[i].Served = nil
		}
		return permit, nil
	})
	joins, joinErr := servePlan(channel, plan, admit)
	return append(joins, renewals).End, errors.Join(renewErr, joinErr)
}

// Renew asks the judge for a permit. Ready says that the cohort is waiting at
// the barrier, or past it.
func Renew(ctx context.Context, channel bus.Channel, source history.Source, ready bool) (Permit, error) {
	return bus.Ask[Permit](ctx, channel, "permit", renewal{wireSource(source), ready})
}
