// Package series runs a search as rounds of trials. It asks a [Strategy] for each
// round, writes the trials' scenarios, reads their results back, and writes the
// search's own result. After a resume it rebuilds the rounds from the run folder.
package series

import (
	"context"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// Config is what a series needs of the command.
type Config struct {
	Strategy  Strategy
	Drivers   []scenario.Driver
	Reference []string
	Version   string
	Log       hclog.Logger
}

// Soaks is what carries the trials out.
type Soaks interface {
	// Stopped reports whether the user has ended the run early.
	Stopped() bool
	// UntilStopped returns a context that ends when that happens.
	UntilStopped() context.Context
	// UsageProblem is a mistake in the user's setup that every further trial would meet too.
	UsageProblem() string
	// Forget is told of a trial whose result has been read.
	Forget(workflowapi.SoakID)
}

// Series is a search's progress. It is safe for concurrent use.
type Series struct {
	config Config
	folder *runfolder.Folder
	soaks  Soaks
	round  atomic.Int64
	// due is when the answer is expected, if the strategy can tell.
	due atomic.Pointer[time.Time]

	mutex   sync.Mutex
	done    [][]Trial
	saveErr error
}

// New returns the series of the search in a folder.
func New(folder *runfolder.Folder, soaks Soaks, config Config) *Series {
	return &Series{config: config, folder: folder, soaks: soaks}
}

// Round returns the round that is being run, from 1.
func (s *Series) Round() int { return int(s.round.Load()) }

// Left returns about how long it is until the answer, or zero if that is not known.
func (s *Series) Left() time.Duration {
	if due := s.due.Load(); due != nil {
		return max(time.Until(*due), time.Second)
	}
	return 0
}

// SaveError says why a search that has ended has no result on disk.
func (s *Series) SaveError() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.saveErr
}

// NextRound returns the trials of a round, counted from 0, or none once the
// search has its result.
func (s *Series) NextRound(number int) []workflowapi.SoakID {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if _, done := s.folder.Finished(); done {
		return nil
	}
	trials, err := s.plan(number)
	if err != nil || len(trials) == 0 {
		s.saveErr = s.save(true, err)
		return nil
	}
	if len(s.done) > 0 {
		// What cannot be written now is reported at the end, when it matters.
		_ = s.save(false, nil)
	}
	s.round.Store(int64(number) + 1)
	if forecaster, is := s.config.Strategy.(Forecaster); is {
		forecast := forecaster.Forecast(s.done)
		if s.due.Store(new(time.Now().Add(forecast.Left))); forecast.SoFar != "" {
			s.config.Log.Info("so far: "+forecast.SoFar, "answer_in", forecast.Left.Round(time.Second))
		}
	}
	if scripter, is := s.config.Strategy.(Scripter); is && scripter.Scripts(s.done) {
		if err := s.script(scripter, trials[0]); err != nil {
			s.saveErr = s.save(true, err)
			return nil
		}
	}
	return trials
}

// script gives a trial its result, so that its soak has nothing left to do.
func (s *Series) script(scripter Scripter, id workflowapi.SoakID) error {
	dir := s.folder.DirOf(id)
	if _, done := runfolder.FinalResult(dir); done {
		return nil
	}
	planned, err := runfolder.ReadScenario(dir, s.config.Drivers)
	if err != nil {
		return err
	}
	s.config.Log.Info("looking for the few calls that show it")
	found := scripter.Script(s.soaks.UntilStopped(), s.done, Setting{
		Dir: s.folder.Dir, TrialDir: dir, Drivers: s.config.Drivers, Reference: s.config.Reference, TakeOver: s.folder.TakeOver,
	})
	return s.folder.SaveResult(id, s.config.Version, planned, found)
}

// ConcludeNow writes the result of a search that was stopped, from all the trials that it has.
func (s *Series) ConcludeNow() { s.NextRound(math.MaxInt) }

func (s *Series) plan(number int) (trials []workflowapi.SoakID, err error) {
	if err := s.readRounds(number); err != nil || s.soaks.Stopped() || s.soaks.UsageProblem() != "" {
		return nil, err
	}
	for index, planned := range s.config.Strategy.Next(s.done) {
		id := s.folder.TrialID(number, index)
		if err := runfolder.WriteScenario(s.folder.DirOf(id), planned); err != nil {
			return nil, err
		}
		trials = append(trials, id)
	}
	return trials, nil
}

// readRounds reads the results of the rounds before the given one, as far as
// there are any.
func (s *Series) readRounds(before int) error {
	for number := len(s.done); number < before; number++ {
		var round []Trial
		for index := 0; ; index++ {
			id := s.folder.TrialID(number, index)
			dir := s.folder.DirOf(id)
			if _, err := os.Stat(dir); err != nil {
				break
			}
			trial := Trial{Folder: id.Folder}
			var err error
			if trial.Scenario, err = runfolder.ReadScenario(dir, s.config.Drivers); err != nil {
				return err
			}
			if trial.Result, err = result.Read(dir); err != nil {
				return err
			}
			round = append(round, trial)
			s.config.Log.Info("trial done", "trial", id.Folder, "tried", trial.Scenario.Name, "outcome", s.outcome(trial))
			s.soaks.Forget(id)
		}
		if len(round) == 0 {
			break
		}
		s.done = append(s.done, round)
	}
	return nil
}

func (s *Series) outcome(trial Trial) string {
	if forecaster, is := s.config.Strategy.(Forecaster); is {
		return forecaster.Forecast(append(slices.Clip(s.done), []Trial{trial})).Outcome
	}
	return s.config.Strategy.Outcome(trial)
}

// save writes the search's result from the rounds that are done. One that is not
// final is never a pass. Cause is what kept the search from going on, if anything.
func (s *Series) save(final bool, cause error) error {
	stored, err := runfolder.ReadScenario(s.folder.Dir, s.config.Drivers)
	if err != nil {
		return err
	}
	var found *result.Result
	switch {
	case cause != nil:
		found = runfolder.ResultWithoutCalls(cause.Error())
	case len(s.done) == 0:
		found = runfolder.ResultWithoutCalls("the search ended before its first trial")
	default:
		if found, err = s.config.Strategy.Conclude(s.folder.Dir, s.done, !final || s.soaks.Stopped()); err != nil {
			return err
		}
	}
	if !final {
		if found.Run.Unfinished = true; found.Verdict != result.Fail {
			found.Verdict, found.Doubts = result.Inconclusive, []string{"the search has not finished"}
			found.Reasons = found.Doubts
		}
	}
	return s.folder.SaveResult(workflowapi.SoakID{Run: s.folder.ID}, s.config.Version, stored, found)
}
