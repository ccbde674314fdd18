// Package run is the process that holds a run folder. It starts or rejoins the
// run's workflow and serves its activities: preparing the target, judging,
// striking faults, settling and concluding. It is handed its drivers and
// embedded servers, and prints nothing.
package run

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/leasesoak/leasesoak/internal/cluster"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/load/worker"
	"github.com/leasesoak/leasesoak/internal/report/metrics"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/search"
	"github.com/leasesoak/leasesoak/workflows"
)

// Wiring is what the command provides.
type Wiring struct {
	Drivers []scenario.Driver
	// Reference is the command that serves the built-in target.
	Reference []string
	// StartTemporal and StartNATS start embedded servers.
	StartTemporal func(stateDir, logFile, namespace string) (string, error)
	StartNATS     func(stateDir, logFile string) (string, func(), error)
	// Search is set for a hunt or a capacity search.
	Search  search.Strategy
	Version string
	Log     hclog.Logger
	// Metrics may be nil.
	Metrics *metrics.Metrics
}

// Run is a run being carried out by this process.
type Run struct {
	Wiring
	folder *Folder
	// life ends when the process has no more time for the run.
	life     context.Context
	endLife  context.CancelFunc
	bus      *bus.Bus
	temporal client.Client
	undo     []func()
	workers  placements
	rounds   rounds

	mutex sync.Mutex
	soaks map[workflowapi.SoakID]*soak
	// stopped is why the user ended the run early; hurried that there is no time to settle.
	stopped string
	hurried chan struct{}
	// stuck takes a reason not to wait for the workflow any longer.
	stuck chan error
	// misuse is a fault in the user's setup that showed only once the run was going.
	misuse string
	// round counts a search's rounds, and searchErr is why its result is unwritten.
	round     int
	searchErr error
}

// New readies a run. Nothing starts until Execute.
func New(folder *Folder, wiring Wiring) *Run {
	r := &Run{Wiring: wiring, folder: folder, soaks: map[workflowapi.SoakID]*soak{}, hurried: make(chan struct{}), stuck: make(chan error, 1)}
	r.life, r.endLife = context.WithCancel(context.Background())
	return r
}

// Execute carries the run on from wherever it stands, to its result.
func (r *Run) Execute() (*result.Result, error) {
	if err := r.folder.acquire(); err != nil {
		return nil, err
	}
	defer r.folder.lock.Close()
	defer r.close()

	followed := make(chan error, 1)
	go func() { followed <- r.follow() }()
	var err error
	select {
	case err = <-followed:
	case err = <-r.stuck:
	case <-r.afterHurry():
		err = errors.New("the run was terminated before it could settle")
	}
	if _, done := r.folder.Finished(); !done {
		r.concludeWithout(err)
	}
	found, done := r.folder.Finished()
	if !done {
		return nil, errors.Join(err, r.saveError())
	}
	return found, nil
}

// hurryLimit leaves time to write the result within ten seconds of a SIGTERM.
const hurryLimit = 7 * time.Second

func (r *Run) afterHurry() <-chan struct{} {
	over := make(chan struct{})
	go func() {
		select {
		case <-r.hurried:
			time.Sleep(hurryLimit)
			close(over)
		case <-r.life.Done():
		}
	}()
	return over
}

// follow starts the workflow, or finds it still there, and waits for its end.
func (r *Run) follow() error {
	if err := r.connect(); err != nil {
		return err
	}
	queue := r.queue()
	poller := cluster.NewWorker(r.temporal, queue, true)
	workflows.Register(poller)
	r.registerActivities(poller)
	worker.Register(r.life, poller, r.host(), hclog.NewNullLogger())
	if err := poller.Start(); err != nil {
		return fmt.Errorf("cannot take work from Temporal: %w", err)
	}
	options := client.StartWorkflowOptions{ID: queue, TaskQueue: queue, WorkflowTaskTimeout: 5 * time.Second}
	execution, err := r.temporal.ExecuteWorkflow(r.life, options, r.folder.Workflow, workflowapi.Round{SoakID: workflowapi.SoakID{Run: r.folder.ID}})
	if err != nil {
		return fmt.Errorf("cannot start the workflow: %w", err)
	}
	return r.await(execution)
}

// temporalPatience is how long Temporal may be out of reach.
const temporalPatience = 5 * time.Minute

func (r *Run) await(execution client.WorkflowRun) error {
	for reached := time.Now(); ; time.Sleep(time.Second) {
		// The SDK retries a broken wait for as long as its context lasts.
		ctx, cancel := context.WithTimeout(r.life, time.Minute)
		err := execution.Get(ctx, nil)
		cancel()
		if _, ended := errors.AsType[*temporal.WorkflowExecutionError](err); ended || err == nil || r.life.Err() != nil {
			return err
		}
		if _, err := r.temporal.DescribeWorkflowExecution(r.life, execution.GetID(), ""); err == nil {
			reached = time.Now()
		} else if time.Since(reached) > temporalPatience {
			return fmt.Errorf("lost the workflow on Temporal: %w", err)
		}
	}
}

func (r *Run) queue() string { return "leasesoak-" + r.folder.ID }

func (r *Run) host() cohort.Host {
	return cohort.Host{Name: "the run's process", Bus: r.bus, Drivers: r.Drivers, AllowCommands: true}
}

func (r *Run) connect() (err error) {
	dir, access := r.folder.Dir, r.folder.Cluster
	if err := os.MkdirAll(filepath.Join(dir, logsName), 0o755); err != nil {
		return err
	}
	if access.NATS == "" {
		var stop func()
		if access.NATS, stop, err = r.StartNATS(filepath.Join(dir, serversName, "nats"), filepath.Join(dir, logsName, "nats.log")); err != nil {
			return err
		}
		r.onClose(stop)
		r.folder.EmbeddedNATS = access.NATS
		if err := r.folder.save(); err != nil {
			return err
		}
	}
	if r.bus, err = access.ConnectNATS(); err != nil {
		return err
	}
	r.onClose(r.bus.Close)
	if _, err := r.bus.Run(r.folder.ID).ServeUsers(r.Progress, func() { go r.Stop("asked to stop") }); err != nil {
		return err
	}
	if access.Temporal == "" {
		access.Temporal, err = r.StartTemporal(filepath.Join(dir, serversName, "temporal"), filepath.Join(dir, logsName, "temporal.log"), access.Namespace)
		if err != nil {
			return err
		}
	}
	log, err := openLog(dir, "workflow.log")
	if err != nil {
		return err
	}
	r.temporal, err = access.ConnectTemporal(r.life, slog.NewTextHandler(log, nil))
	return err
}

func (r *Run) onClose(undo func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.undo = append(r.undo, undo)
}

func (r *Run) close() {
	r.endLife()
	r.mutex.Lock()
	undo := r.undo
	r.mutex.Unlock()
	for i := len(undo) - 1; i >= 0; i-- {
		undo[i]()
	}
	if _, done := r.folder.Finished(); done {
		// What cannot be removed is only clutter.
		_ = os.RemoveAll(filepath.Join(r.folder.Dir, serversName))
	}
}

// concludeWithout writes an inconclusive result when the workflow could not.
// A run that could only not reach its servers is left as it was, to be resumed.
func (r *Run) concludeWithout(cause error) {
	if cause == nil {
		return
	}
	if r.Search == nil && !judge.CanResume(r.folder.Dir) {
		// The workflow may not have got as far as opening it.
		r.soak(workflowapi.SoakID{Run: r.folder.ID})
	}
	for _, s := range r.openSoaks() {
		s.abort(cause.Error())
		s.conclude()
	}
	if r.Search != nil && r.isHurried() {
		r.nextRound(math.MaxInt)
	}
}

func (r *Run) saveError() error {
	r.mutex.Lock()
	errs := []error{r.searchErr}
	r.mutex.Unlock()
	for _, s := range r.openSoaks() {
		errs = append(errs, s.saveErr)
	}
	return errors.Join(errs...)
}

func (r *Run) noteMisuse(text string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.misuse = text
}

// Misuse says what is wrong with the user's setup, if that ended the run.
func (r *Run) Misuse() string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.misuse
}
