// Package testjudge stands in for the judge in tests of cohorts and workers. It
// speaks the real protocol over a real NATS, and judges nothing.
package testjudge

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/mcp"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/dev/testnats"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/load/protocol"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// RunID names the run.
const RunID = "test"

// Drivers lets a cohort parse the run's scenario.
var Drivers = []scenario.Driver{scenario.NewDriver("mcp", mcp.New, "http")}

// Judge admits every cohort, and starts the load for each that is ready.
type Judge struct {
	Bus *bus.Bus
	// Stop and Dismiss are passed on in the permits.
	Stop, Dismiss atomic.Bool

	t      testing.TB
	stream *bus.Stream
}

// Start serves a run of the given scenario until the test ends.
func Start(t testing.TB, scenarioYAML string) *Judge {
	t.Helper()
	j := &Judge{Bus: testnats.Connect(t, 0), t: t}
	channel, began := j.Bus.Channel(RunID), time.Now()
	var err error
	if j.stream, err = channel.OpenStream(t.Context(), 0); err != nil {
		t.Fatal(err)
	}
	plan := protocol.Plan{Cohorts: 1, Scenario: []byte(scenarioYAML), Profile: fabric.Profile{Lease: time.Second}}
	admit := func(applicant protocol.Applicant) (history.Source, error) {
		return history.Source{Cohort: applicant.Cohort}, nil
	}
	stop, err := protocol.ServeCohorts(channel, plan, admit, func(_ history.Source, ready bool) protocol.Permit {
		if j.Dismiss.Load() {
			return protocol.Permit{Dismissed: true}
		}
		now := time.Since(began)
		return protocol.Permit{Now: now, Until: now + time.Minute, Started: ready, Stop: j.Stop.Load()}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return j
}

// Batches returns all that the cohorts have shipped.
func (j *Judge) Batches() (batches []protocol.Envelope) {
	j.t.Helper()
	for position := uint64(0); ; {
		message, at, err := j.stream.Next(j.t.Context(), position)
		if errors.Is(err, bus.ErrCaughtUp) {
			return batches
		}
		batch, unpackErr := protocol.Unpack(message, nil)
		if err := errors.Join(err, unpackErr); err != nil {
			j.t.Fatal(err)
		}
		batches, position = append(batches, batch), at
	}
}
