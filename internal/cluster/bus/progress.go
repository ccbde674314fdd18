package bus

import (
	"context"
	"errors"
)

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
	// AnswerIn is about how many seconds a whole search has left, where that is known.
	AnswerIn float64 `json:"answer_in_s,omitempty"`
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

// ServeUsers answers status and stop until the returned function is called.
func (c Channel) ServeUsers(progress func() Progress, stop func()) (func(), error) {
	statuses, statusErr := Serve(c, "status", func(nothing) (Progress, error) { return progress(), nil })
	stops, stopErr := Serve(c, "stop", func(nothing) (nothing, error) {
		stop()
		return nothing{}, nil
	})
	return Subscriptions{statuses, stops}.End, errors.Join(statusErr, stopErr)
}

// Status asks how the run stands.
func (c Channel) Status(ctx context.Context) (Progress, error) {
	return Ask[Progress](ctx, c, "status", nothing{})
}

// Stop asks the run to settle and report.
func (c Channel) Stop(ctx context.Context) error {
	_, err := Ask[nothing](ctx, c, "stop", nothing{})
	return err
}
