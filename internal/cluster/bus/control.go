package bus

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// Format is the version of the messages. A run's processes must agree on it.
const Format = 2

// Run is one run's share of the bus. Runs have no subject in common.
type Run struct {
	bus *Bus
	id  string
}

// Run returns the share of the run with the given id.
func (b *Bus) Run(id string) Run { return Run{b, id} }

func (r Run) subject(topic string) string { return "leasesoak.run." + r.id + "." + topic }

// Renewal asks for the time and a fresh permit.
type Renewal struct {
	Source history.Source
	// Ready says that the cohort is waiting at the barrier, or past it.
	Ready bool
}

// Permit is the judge's word to a cohort. Times are on the run clock.
type Permit struct {
	// Dismissed says that the judge has given the cohort up. Nothing else is set.
	Dismissed bool
	Now       time.Duration
	// Until is when the cohort must stop sending, unless it renews.
	Until time.Duration
	// Started says that the barrier is open, and the load counts from LoadStart.
	Started   bool
	LoadStart time.Duration
	// Stop asks the cohort to finish what it holds and close.
	Stop bool
	// Fault is the network fault in force.
	Fault *faults.Planned
}

// Stage is how far a run has come.
type Stage string

// The stages, in their order. A run that no process holds is Interrupted.
const (
	Preparing   Stage = "preparing"
	Starting    Stage = "starting"
	Loading     Stage = "load"
	Settling    Stage = "settling"
	Finished    Stage = "finished"
	Interrupted Stage = "interrupted"
)

// Progress is how a run stands; in a search, how a current trial does.
type Progress struct {
	Run   string `json:"run"`
	Stage Stage  `json:"stage"`
	// Round counts a search's rounds, and Phase is the scenario's name for this part of the load.
	Round int    `json:"round,omitempty"`
	Phase string `json:"phase,omitempty"`
	// Verdict is set once the run has finished.
	Verdict string `json:"verdict,omitempty"`

	Elapsed        float64 `json:"elapsed_s"`
	Left           float64 `json:"left_s"`
	Calls          uint64  `json:"calls"`
	CallsPerSecond uint64  `json:"calls_per_s"`
	P99            float64 `json:"p99_ms"`
	Errors         uint64  `json:"errors"`
	Held           int     `json:"held"`
	Backlog        int     `json:"backlog"`
	Violations     uint64  `json:"violations"`
}

type nothing struct{}

// ServeCohorts answers the cohorts until the returned function is called.
func (r Run) ServeCohorts(plan Plan, admit func(Join) (history.Source, error), renew func(Renewal) Permit) (func(), error) {
	renewals, renewErr := serve(r.bus, r.subject("permit"), func(renewal Renewal) (Permit, error) {
		permit := renew(renewal)
		if permit.Fault != nil {
			// Served grows with the scenario, and only the scheduler reads it.
			permit.Fault = new(*permit.Fault)
			permit.Fault.Served = nil
		}
		return permit, nil
	})
	joins, joinErr := r.servePlan(plan, admit)
	return append(joins, renewals).end, errors.Join(renewErr, joinErr)
}

// Renew asks the judge for a permit.
func (r Run) Renew(ctx context.Context, renewal Renewal) (Permit, error) {
	return ask[Permit](ctx, r.bus, r.subject("permit"), renewal)
}

// ServeUsers answers status and stop until the returned function is called.
func (r Run) ServeUsers(progress func() Progress, stop func()) (func(), error) {
	statuses, statusErr := serve(r.bus, r.subject("status"), func(nothing) (Progress, error) { return progress(), nil })
	stops, stopErr := serve(r.bus, r.subject("stop"), func(nothing) (nothing, error) {
		stop()
		return nothing{}, nil
	})
	return subscriptions{statuses, stops}.end, errors.Join(statusErr, stopErr)
}

// Status asks how the run stands.
func (r Run) Status(ctx context.Context) (Progress, error) {
	return ask[Progress](ctx, r.bus, r.subject("status"), nothing{})
}

// Stop asks the run to settle and report.
func (r Run) Stop(ctx context.Context) error {
	_, err := ask[nothing](ctx, r.bus, r.subject("stop"), nothing{})
	return err
}

// Nudge asks every cohort to renew now. One that misses it renews soon anyway.
func (r Run) Nudge() { _ = r.bus.conn.Publish(r.subject("nudge"), nil) }

// Listener receives what is sent to all of a run's cohorts. It is an [agents.Cues].
type Listener struct {
	run           Run
	nudges        chan *nats.Msg
	cues          chan agents.Cue
	subscriptions subscriptions
}

// Listen starts receiving.
func (r Run) Listen() (*Listener, error) {
	l := &Listener{run: r, nudges: make(chan *nats.Msg, 1), cues: make(chan agents.Cue, 1024)}
	nudges, nudgeErr := r.bus.conn.ChanSubscribe(r.subject("nudge"), l.nudges)
	cues, cueErr := r.bus.conn.Subscribe(r.subject("cue"), func(message *nats.Msg) {
		var cue agents.Cue
		if json.Unmarshal(message.Data, &cue) != nil {
			return
		}
		select {
		case l.cues <- cue:
		default:
		}
	})
	l.subscriptions = subscriptions{nudges, cues}
	return l, errors.Join(nudgeErr, cueErr)
}

// Nudges delivers the judge's nudges.
func (l *Listener) Nudges() <-chan *nats.Msg { return l.nudges }

// Received implements [agents.Cues].
func (l *Listener) Received() <-chan agents.Cue { return l.cues }

// Send implements [agents.Cues].
func (l *Listener) Send(cue agents.Cue) {
	if data, err := json.Marshal(cue); err == nil {
		_ = l.run.bus.conn.Publish(l.run.subject("cue"), data)
	}
}

// Close stops receiving.
func (l *Listener) Close() { l.subscriptions.end() }
