// Package soak takes one scenario from its preparation to its result: a plain run,
// or one trial of a search. A workflow decides when each step is taken, and may
// repeat any of them. This package knows nothing else of Temporal.
package soak

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/report/metrics"
	"github.com/leasesoak/leasesoak/internal/run/placement"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// Config is what all soaks of a run have in common.
type Config struct {
	Drivers []scenario.Driver
	// Reference is the command that serves the built-in target.
	Reference []string
	Version   string
	Log       hclog.Logger
	// Metrics may be nil.
	Metrics *metrics.Metrics
}

// Group is the soaks of one run that this process has open, and what the user has
// asked of them all. It is safe for concurrent use.
type Group struct {
	config Config
	folder *runfolder.Folder
	// life ends when the process has no more time for the run, and hurried when
	// there is no time left to settle in full.
	life, hurried context.Context
	hurry         context.CancelFunc
	// running ends with life, or when the run is stopped.
	running context.Context
	stop    context.CancelFunc
	broken  chan error

	// Connect sets these.
	host         cohort.Host
	placer       *placement.Placer
	checkCohorts CohortCheck

	mutex                    sync.Mutex
	soaks                    map[workflowapi.SoakID]*Soak
	stopReason, usageProblem string
}

// CohortCheck calls abort if the soak's cohorts can never all be started.
type CohortCheck func(id workflowapi.SoakID, abort func(reason string))

// NewGroup returns a group with no soaks. Their work ends when life does.
func NewGroup(life context.Context, folder *runfolder.Folder, config Config) *Group {
	g := &Group{config: config, folder: folder, life: life, broken: make(chan error, 1), soaks: map[workflowapi.SoakID]*Soak{}}
	g.hurried, g.hurry = context.WithCancel(context.Background())
	g.running, g.stop = context.WithCancel(life)
	return g
}

// Connect must come before any step of a soak. Unless the run has workers, every
// cohort is sent to ownQueue, to be run by the host that Connect returns.
func (g *Group) Connect(nats *bus.Bus, ownQueue string, check CohortCheck) cohort.Host {
	access := g.folder.Cluster
	g.host = cohort.Host{Name: "the run's process", Bus: nats, Drivers: g.config.Drivers, AllowCommands: true, FilesChecked: true}
	g.checkCohorts = check
	g.placer = placement.New(func() []bus.Worker {
		if access.Shared() {
			return nats.Workers(access.Namespace)
		}
		return []bus.Worker{{Queue: ownQueue}}
	}, g.config.Log)
	return g.host
}

// Get returns the soak of that id, adding it if it is new.
func (g *Group) Get(id workflowapi.SoakID) *Soak {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.soaks[id] == nil {
		g.soaks[id] = &Soak{group: g, id: id, dir: g.folder.DirOf(id)}
	}
	return g.soaks[id]
}

// AddUnlessResumable adds a soak so that ConcludeAll writes a result for it, unless
// it has a checkpoint from which it can still be resumed.
func (g *Group) AddUnlessResumable(id workflowapi.SoakID) {
	if !judge.CanResume(g.folder.DirOf(id)) {
		g.Get(id)
	}
}

// Forget frees the memory of a soak that has concluded.
func (g *Group) Forget(id workflowapi.SoakID) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	delete(g.soaks, id)
}

func (g *Group) all() []*Soak {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return slices.Collect(maps.Values(g.soaks))
}

// Stop ends the load early. The soaks still settle and come to a verdict.
func (g *Group) Stop(reason string) {
	g.mutex.Lock()
	g.stopReason = reason
	g.mutex.Unlock()
	g.stop()
	for _, s := range g.all() {
		if j := s.judge.Load(); j != nil {
			j.Stop(reason)
			// The workflow heals only once the cohorts have closed, which the fault may delay.
			go s.heal(g.life)
		}
	}
}

func (g *Group) whyStopped() string {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.stopReason
}

// Stopped reports whether Stop or Hurry has been called.
func (g *Group) Stopped() bool { return g.whyStopped() != "" }

// UntilStopped returns a context that ends when Stop or Hurry is called.
func (g *Group) UntilStopped() context.Context { return g.running }

// Hurry is Stop with only seconds left for settling. No result is then a pass.
func (g *Group) Hurry() {
	g.hurry()
	g.Stop("terminated")
}

// Hurried reports whether Hurry has been called.
func (g *Group) Hurried() bool { return g.hurried.Err() != nil }

// AfterHurry arranges for do to be called a while after Hurry is. Calling the
// function that it returns before Hurry undoes that.
func (g *Group) AfterHurry(while time.Duration, do func()) (cancel func() bool) {
	return context.AfterFunc(g.hurried, func() { time.AfterFunc(while, do) })
}

// abandonLimit bounds the healing that an abandoned run still attempts.
const abandonLimit = 3 * time.Second

// Abandon heals the faults in force and stops the targets' processes, for as long
// as a user who is leaving will wait.
func (g *Group) Abandon() {
	within(context.Background(), abandonLimit, func(ctx context.Context) {
		for _, s := range g.all() {
			if s.judge.Load() != nil {
				s.heal(ctx)
				s.target.Load().Fleet.Stop()
			}
		}
	})
}

// within waits for do to return, but no longer than the limit.
func within(ctx context.Context, limit time.Duration, do func(context.Context)) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	go func() {
		defer cancel()
		do(ctx)
	}()
	<-ctx.Done()
}

// Broken delivers a reason not to wait for the workflow any longer.
func (g *Group) Broken() <-chan error { return g.broken }

// ConcludeAll aborts every soak as it stands, even one that is still being
// prepared, and writes its result.
func (g *Group) ConcludeAll(reason string) {
	for _, s := range g.all() {
		s.abort(reason)
		s.conclude()
	}
}

// SaveError says why soaks that concluded have no result on disk.
func (g *Group) SaveError() error {
	var errs []error
	for _, s := range g.all() {
		if err := s.saveErr.Load(); err != nil {
			errs = append(errs, *err)
		}
	}
	return errors.Join(errs...)
}

func (g *Group) noteUsageProblem(text string) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.usageProblem = text
}

// UsageProblem returns a mistake in the user's setup that showed only once the
// run was going, if there was one.
func (g *Group) UsageProblem() string {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.usageProblem
}

// Progress says how one of the soaks that are being judged stands.
func (g *Group) Progress() bus.Progress {
	for _, s := range g.all() {
		if progress, judged := s.progress(); judged {
			return progress
		}
	}
	return bus.Progress{Stage: bus.Preparing}
}

// ProgressOf says how a soak stands, if it is being judged.
func (g *Group) ProgressOf(id workflowapi.SoakID) (_ bus.Progress, judged bool) {
	for _, s := range g.all() {
		if s.id == id {
			return s.progress()
		}
	}
	return bus.Progress{}, false
}
