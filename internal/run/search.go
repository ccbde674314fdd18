package run

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/search"
)

// rounds is a search's progress. After a resume it is rebuilt from the trials
// in the run folder, since a search depends on nothing else.
type rounds struct {
	mutex sync.Mutex
	done  [][]search.Trial
}

// nextRound returns the trials of a round, or none once the search has its result.
func (r *Run) nextRound(number int) []workflowapi.SoakID {
	r.rounds.mutex.Lock()
	defer r.rounds.mutex.Unlock()
	if _, done := r.folder.Finished(); done {
		return nil
	}
	err := r.readRounds(number)
	var planned []*scenario.Scenario
	if err == nil && r.stopReason() == "" && r.Misuse() == "" {
		planned = r.Search.Next(r.rounds.done)
	}
	var trials []workflowapi.SoakID
	for index, trial := range planned {
		order := r.trialOrder(number, index)
		trials = append(trials, order)
		if err == nil {
			err = writeScenario(filepath.Join(r.folder.Dir, order.Folder), trial)
		}
	}
	if err != nil || len(trials) == 0 {
		r.concludeSearch(err)
		return nil
	}
	if len(r.rounds.done) > 0 {
		// What cannot be written now is reported at the end, when it matters.
		_ = r.saveSearchSoFar()
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.round = number + 1
	return trials
}

// saveSearchSoFar writes an unfinished result, which is never a pass.
func (r *Run) saveSearchSoFar() error {
	written, err := r.folder.Scenario(r.Drivers)
	if err != nil {
		return err
	}
	found, err := r.Search.Conclude(r.folder.Dir, r.rounds.done, true)
	if err != nil {
		return err
	}
	if found.Run.Unfinished = true; found.Verdict != result.Fail {
		found.Verdict, found.Doubts = result.Inconclusive, []string{"the search has not finished"}
		found.Reasons = found.Doubts
	}
	return r.save(r.folder.Dir, r.folder.ID, written, found)
}

func (r *Run) trialOrder(round, index int) workflowapi.SoakID {
	return workflowapi.SoakID{
		Run:    fmt.Sprintf("%sx%dx%d", r.folder.ID, round+1, index+1),
		Folder: filepath.Join(trialsName, fmt.Sprintf("%03d-%d", round+1, index+1)),
	}
}

// readRounds reads the results of the rounds before the given one, as far as
// there are any.
func (r *Run) readRounds(before int) error {
	for number := len(r.rounds.done); number < before; number++ {
		var round []search.Trial
		for index := 0; ; index++ {
			order := r.trialOrder(number, index)
			dir := filepath.Join(r.folder.Dir, order.Folder)
			if _, err := os.Stat(dir); err != nil {
				break
			}
			trial := search.Trial{Folder: order.Folder}
			var err error
			if trial.Scenario, err = scenario.Load(filepath.Join(dir, scenarioName), nil, r.Drivers); err != nil {
				return err
			}
			if trial.Result, err = result.Read(dir); err != nil {
				return err
			}
			round = append(round, trial)
			r.Log.Info("trial done", "trial", order.Folder, "tried", trial.Scenario.Name, "outcome", r.Search.Outcome(trial))
			r.mutex.Lock()
			delete(r.soaks, order)
			r.mutex.Unlock()
		}
		if len(round) == 0 {
			break
		}
		r.rounds.done = append(r.rounds.done, round)
	}
	return nil
}

func (r *Run) concludeSearch(cause error) {
	written, err := r.folder.Scenario(r.Drivers)
	var found *result.Result
	switch {
	case cause != nil:
		found = unearned(cause.Error())
	case len(r.rounds.done) == 0:
		found = unearned("the search ended before its first trial")
	case err == nil:
		found, err = r.Search.Conclude(r.folder.Dir, r.rounds.done, r.stopReason() != "")
	}
	if err == nil {
		err = r.save(r.folder.Dir, r.folder.ID, written, found)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.searchErr = err
}
