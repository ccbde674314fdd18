// Package run carries out the run in a run folder. It connects to Temporal and
// NATS, starts or rejoins the run's workflow, and serves its activities by handing
// them to the subpackages, none of which talks to Temporal's workflows:
//
//   - runfolder is the files,
//   - preflight starts the target and learns what it promises,
//   - placement chooses a worker for each cohort,
//   - soak takes one scenario from its preparation to its result, and
//   - series runs the rounds of trials that a search asks for.
//
// It is given its drivers and embedded servers, and prints nothing.
package run

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/run/soak"
)

// Config is what the command provides.
type Config struct {
	soak.Config
	// StartTemporal and StartNATS start embedded servers.
	StartTemporal func(stateDir, logFile, namespace string) (address string, err error)
	StartNATS     func(stateDir, logFile string) (url string, stop func(), err error)
	// Search is set for a hunt or a capacity search.
	Search series.Strategy
}

// Runner carries out one run in this process. It is safe for concurrent use.
type Runner struct {
	config Config
	folder *runfolder.Folder
	// life ends when the process has no more time for the run.
	life    context.Context
	endLife context.CancelFunc
	soaks   *soak.Group
	// series is nil for a plain run.
	series *series.Series

	mutex    sync.Mutex
	cleanups []func()
}

// New readies a run. Nothing starts until Execute.
func New(folder *runfolder.Folder, config Config) *Runner {
	r := &Runner{config: config, folder: folder}
	r.life, r.endLife = context.WithCancel(context.Background())
	r.soaks = soak.NewGroup(r.life, folder, config.Config)
	if config.Search != nil {
		r.series = series.New(folder, r.soaks, series.Config{Strategy: config.Search, Drivers: config.Drivers, Reference: config.Reference, Version: config.Version, Log: config.Log})
	}
	return r
}

// Execute carries the run on from wherever it stands, to its result.
func (r *Runner) Execute() (*result.Result, error) {
	unlock, err := r.folder.Lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	defer r.close()

	ended := make(chan error, 1)
	go func() { ended <- r.runWorkflow() }()
	select {
	case err = <-ended:
	case err = <-r.soaks.Broken():
	case <-r.hurryExpired():
		err = errors.New("the run was terminated before it could settle")
	}
	if _, done := r.folder.Finished(); !done && err != nil {
		r.concludeWithoutWorkflow(err)
	}
	if found, done := r.folder.Finished(); done {
		return found, nil
	}
	if r.series != nil {
		err = errors.Join(err, r.series.SaveError())
	}
	return nil, errors.Join(err, r.soaks.SaveError())
}

// hurryLimit leaves time to write the result within ten seconds of a SIGTERM.
const hurryLimit = 7 * time.Second

func (r *Runner) hurryExpired() <-chan struct{} {
	expired := make(chan struct{})
	r.soaks.AfterHurry(hurryLimit, func() { close(expired) })
	return expired
}

// concludeWithoutWorkflow writes an inconclusive result when the workflow could
// not. A run with a checkpoint that merely failed to resume is left as it was.
func (r *Runner) concludeWithoutWorkflow(cause error) {
	if r.series == nil {
		// The workflow may not have got as far as opening the soak.
		r.soaks.AddUnlessResumable(r.id())
	}
	r.soaks.ConcludeAll(cause.Error())
	if r.series != nil && r.soaks.Hurried() {
		r.series.ConcludeNow()
	}
}

func (r *Runner) id() workflowapi.SoakID { return workflowapi.SoakID{Run: r.folder.ID} }

func (r *Runner) onClose(cleanup func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.cleanups = append(r.cleanups, cleanup)
}

func (r *Runner) close() {
	r.endLife()
	r.mutex.Lock()
	cleanups := r.cleanups
	r.mutex.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	if _, done := r.folder.Finished(); done {
		// What cannot be removed is only clutter.
		_ = os.RemoveAll(filepath.Join(r.folder.Dir, runfolder.ServersDir))
	}
}

// Stop ends the load early. The run still settles and comes to a verdict.
func (r *Runner) Stop(reason string) { r.soaks.Stop(reason) }

// Hurry ends the run within seconds, with a result that cannot be a pass.
func (r *Runner) Hurry() { r.soaks.Hurry() }

// Abandon heals the fault in force and stops the processes that the run started.
// Call it just before this process exits. The run can be resumed.
func (r *Runner) Abandon() { r.soaks.Abandon() }

// UsageProblem says what is wrong with the user's setup, if that ended the run.
func (r *Runner) UsageProblem() string { return r.soaks.UsageProblem() }

// Progress says how the run stands.
func (r *Runner) Progress() bus.Progress {
	progress := r.soaks.Progress()
	if progress.Run = r.folder.ID; r.series != nil {
		progress.Round, progress.AnswerIn = r.series.Round(), r.series.Left().Seconds()
	}
	return progress
}
