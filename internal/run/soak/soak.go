package soak

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/run/preflight"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// Soak is one scenario carried out once. Its exported methods are the workflow's
// activities. Preparing, settling and concluding each happen once in a process,
// however often they are asked for, and any step prepares the soak first if need be.
type Soak struct {
	group *Group
	id    workflowapi.SoakID
	dir   string

	// Preparing sets these three in turn, as far as it gets. They are atomic because
	// a run that is terminated concludes without waiting for its preparation.
	stored atomic.Pointer[scenario.Scenario]
	target atomic.Pointer[preflight.Target]
	judge  atomic.Pointer[judge.Judge]
	// database is set before the judge is.
	database *faults.Database
	// whyNoJudge is the first reason for which the soak was aborted before it had a judge.
	whyNoJudge atomic.Pointer[string]

	opening, settling, concluding sync.Once
	// faulting has a lock for each lane of faults, which keeps a heal from overtaking its inject.
	faulting []sync.Mutex
	// saving guards concluded, and keeps an interim result from overwriting the final one.
	saving    sync.Mutex
	concluded bool
	// saveErr is why the final result is not on disk.
	saveErr atomic.Pointer[error]
	// hooks are the on_violation commands that are running.
	hooks sync.WaitGroup
}

// Prepare starts the soak or resumes it, and says what load the workflow is to run.
func (s *Soak) Prepare() workflowapi.Prepared {
	j := s.open()
	if j == nil {
		return workflowapi.Prepared{}
	}
	terms := j.Terms()
	prepared := workflowapi.Prepared{Cohorts: terms.Cohorts}
	for _, lane := range s.live().FaultSchedule(terms.Profile.Lease).Lanes() {
		if lane == 0 {
			prepared.Faults = true
		} else {
			prepared.Overlapping = append(prepared.Overlapping, lane)
		}
	}
	return prepared
}

// open prepares the soak or resumes it, and returns its judge; nil if it has
// already concluded or cannot go on.
func (s *Soak) open() *judge.Judge {
	s.opening.Do(func() {
		if _, done := runfolder.FinalResult(s.dir); done {
			return
		}
		if err := s.start(); err != nil {
			s.abort(s.redact(err.Error()))
			return
		}
		if reason := s.group.whyStopped(); reason != "" {
			s.judge.Load().Stop(reason)
		}
		go s.supervise()
	})
	return s.judge.Load()
}

func (s *Soak) start() error {
	g := s.group
	stored, err := runfolder.ReadScenario(s.dir, g.config.Drivers)
	if err != nil {
		return err
	}
	s.stored.Store(stored)
	s.faulting = make([]sync.Mutex, len(stored.Faults)+1)
	target, err := preflight.StartTarget(g.life, stored, runfolder.TargetDir(s.dir), g.config.Drivers, g.config.Reference)
	if err != nil {
		return err
	}
	s.target.Store(target)
	config := judge.Config{
		Dir: s.dir, Channel: g.host.Bus.Channel(s.id.Run), Scenario: target.Scenario, TakeOver: g.folder.TakeOver,
		Observer: g.config.Metrics, TargetMemory: target.Fleet.Memory, OnViolation: s.onViolation, OnIncident: s.onIncident,
		UpgradeProfile: func(ctx context.Context, stored fabric.Profile) (fabric.Profile, error) {
			return target.UpgradeProfile(ctx, s.id.Run, stored)
		},
	}
	var opened *judge.Judge
	if judge.CanResume(s.dir) {
		opened, err = s.resume(g.life, config)
	} else {
		opened, err = s.begin(g.life, config)
	}
	if err != nil {
		return err
	}
	s.database = target.Database(s.id.Run, opened.Terms().Profile)
	s.judge.Store(opened)
	if terms := opened.Terms(); terms.Header.IsLibrary() {
		if err := s.followLibrary(config.Channel, terms.Profile.Lease); err != nil {
			return err
		}
	}
	// The process before this one may have died with faults in force.
	s.heal(g.life)
	return nil
}

// begin starts the judge of a soak that has no checkpoint.
func (s *Soak) begin(ctx context.Context, config judge.Config) (*judge.Judge, error) {
	g, target, live := s.group, s.target.Load(), s.live()
	workers, err := g.placer.Await(ctx, live.Workers, g.Stopped)
	if err != nil {
		return nil, err
	}
	terms, err := target.Prepare(ctx, s.id.Run)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot prepare %v: %w", s.stored.Load().Target, err), target.Fleet.Exited())
	}
	unfit := s.checkFitness(terms)
	if unfit == nil {
		if unfit = target.CheckDatabase(ctx, s.id.Run, terms.Profile); unfit != nil {
			g.noteUsageProblem(s.redact(unfit.Error()))
		}
	}
	if unfit != nil {
		return nil, errors.Join(unfit, target.Cleanup(ctx, s.id.Run, terms.Profile))
	}
	if terms.Cohorts = live.Cohorts; terms.Cohorts == 0 {
		terms.Cohorts = min(len(workers), live.Agents, scenario.MaxCohorts)
	}
	terms.Workers = min(len(workers), terms.Cohorts)
	terms.Load = cohort.LoadOf(live, terms.Profile.Lease)
	if asked := time.Duration(live.Lease); terms.Profile.Lease != asked {
		g.config.Log.Warn("the target grants another lease, so the run's times follow that", "asked", asked, "granted", terms.Profile.Lease)
	}
	return judge.Start(ctx, config, terms)
}

// resume starts the judge from its checkpoint. This process may have lower limits than the last.
func (s *Soak) resume(ctx context.Context, config judge.Config) (*judge.Judge, error) {
	j, err := judge.Resume(ctx, config, len(s.live().Target.Start) > 0)
	if err != nil {
		return nil, err
	}
	if _, _, over := j.Elapsed(); !over {
		if unfit := s.checkFitness(j.Terms()); unfit != nil {
			j.Abort(unfit.Error())
		}
	}
	return j, nil
}

func (s *Soak) checkFitness(terms judge.Terms) error {
	processes := 1
	if s.group.folder.Cluster.Shared() {
		processes = 0
	}
	unfit := preflight.CheckFitness(s.live(), terms, processes)
	if unfit != nil {
		s.group.noteUsageProblem(unfit.Error())
	}
	return unfit
}

// live returns the scenario with the address of its started target.
func (s *Soak) live() *scenario.Scenario { return s.target.Load().Scenario }

func (s *Soak) redact(text string) string {
	if stored := s.stored.Load(); stored != nil {
		return stored.Redactor()(text)
	}
	return text
}

// Abort ends the soak without a pass.
func (s *Soak) Abort(reason workflowapi.AbortReason) {
	if reason.Usage {
		s.group.noteUsageProblem(reason.Text)
	}
	s.open()
	s.abort(reason.Text)
}

func (s *Soak) abort(reason string) {
	if j := s.judge.Load(); j != nil {
		j.Abort(reason)
		return
	}
	s.whyNoJudge.CompareAndSwap(nil, &reason)
}

// over reports whether there is no more load to apply.
func (s *Soak) over() bool {
	j := s.open()
	if j == nil {
		return true
	}
	_, _, over := j.Elapsed()
	return over
}

// Place chooses the worker for a cohort, or none if the load is over.
func (s *Soak) Place(ctx context.Context, cohort workflowapi.Cohort) (workflowapi.Placement, error) {
	if s.over() {
		return workflowapi.Placement{}, nil
	}
	workers, err := s.group.placer.Await(ctx, 1, s.group.Stopped)
	if err != nil {
		if ctx.Err() == nil && !s.over() {
			s.abort(err.Error())
		}
		return workflowapi.Placement{}, ctx.Err()
	}
	return workflowapi.Placement{Queue: s.group.placer.Choose(cohort, workers)}, nil
}

// AwaitEnd says how the soak stands once its load is over.
func (s *Soak) AwaitEnd(ctx context.Context) (workflowapi.ProgressReply, error) {
	err := waitUntil(ctx, s.over)
	progress, _ := s.progress()
	return workflowapi.ProgressReply{Progress: progress, Over: s.over()}, err
}

func (s *Soak) progress() (progress bus.Progress, judged bool) {
	j := s.judge.Load()
	if j != nil {
		progress = j.Progress()
	}
	progress.Run = s.id.Run
	return progress, j != nil
}

// pollEvery is how often a step looks at the judge while it waits.
const pollEvery = 50 * time.Millisecond

func waitUntil(ctx context.Context, reached func() bool) error {
	for !reached() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollEvery):
		}
	}
	return nil
}
