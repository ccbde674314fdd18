package series

import (
	"context"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// Trial is a soak that has come to its result.
type Trial struct {
	// Folder is its run folder, within the search's.
	Folder   string
	Scenario *scenario.Scenario
	Result   *result.Result
}

// Scripter is a [Strategy] that has a round of one trial which is no soak, and carries that out itself.
type Scripter interface {
	// Scripts reports whether the next round is such a one.
	Scripts(rounds [][]Trial) bool
	// Script returns its result. It soon gives up once ctx has ended.
	Script(ctx context.Context, rounds [][]Trial, setting Setting) *result.Result
}

// Forecaster is a [Strategy] whose rounds have one trial, and that can say how far it has come.
type Forecaster interface {
	Forecast(rounds [][]Trial) Forecast
}

// Forecast is how a search stands after some rounds.
type Forecast struct {
	// Outcome is that of the latest trial, in the light of all the others.
	Outcome string
	// SoFar is what is known of the answer, and Left about how long the rest will take.
	SoFar string
	Left  time.Duration
}

// Setting is what a [Scripter] needs to reach the target.
type Setting struct {
	// Dir is the search's folder, and TrialDir that of the trial.
	Dir, TrialDir string
	Drivers       []scenario.Driver
	// Reference is the command that serves the built-in target.
	Reference []string
	TakeOver  bool
}

// Strategy must depend on nothing but its settings and the rounds that it is
// given, so that a resumed search goes on as the first would have.
type Strategy interface {
	// Next returns the next round's trials, which run side by side; none ends
	// the search. A scenario's name says, for the log, what it tries.
	Next(rounds [][]Trial) []*scenario.Scenario
	// Outcome says, for the log, what a trial means to the search. That may differ
	// from its own verdict.
	Outcome(trial Trial) string
	// Conclude returns the search's result, and may write files into its folder.
	// There is at least one round. Stopped says that the search has not run its course.
	Conclude(dir string, rounds [][]Trial, stopped bool) (*result.Result, error)
}
