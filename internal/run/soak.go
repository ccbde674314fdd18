package run

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/cluster"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// soak is one scenario carried out once: a plain run, or a trial of a search.
// Each of its steps happens once in a process, however often it is asked for.
type soak struct {
	run *Run
	id  string
	dir string
	// written is the scenario as stored, and live the one with its target started.
	written, live *scenario.Scenario
	fleet         *faults.Fleet
	driver        fabric.Driver
	judge         atomic.Pointer[judge.Judge]
	// unprepared is why there is no judge.
	unprepared atomic.Pointer[string]

	opening, settling, concluding sync.Once
	// striking keeps a heal from overtaking its inject.
	striking sync.Mutex
	// saving keeps an interim result from overwriting the final one.
	saving    sync.Mutex
	concluded bool
	saveErr   error
	hooks     sync.WaitGroup
}

func (r *Run) soak(order workflowapi.SoakID) *soak {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.soaks[order] == nil {
		r.soaks[order] = &soak{run: r, id: order.Run, dir: filepath.Join(r.folder.Dir, order.Folder)}
	}
	return r.soaks[order]
}

// open prepares the soak or resumes it, and returns its judge; nil if it has
// already concluded or cannot go on.
func (s *soak) open() *judge.Judge {
	s.opening.Do(func() {
		if _, done := finished(s.dir); done {
			return
		}
		if err := s.start(); err != nil {
			s.abort(s.redact(err.Error()))
			return
		}
		if reason := s.run.stopReason(); reason != "" {
			s.judge.Load().Stop(reason)
		}
		go s.supervise()
	})
	return s.judge.Load()
}

func (s *soak) start() (err error) {
	ctx := s.run.life
	if s.written, err = scenario.Load(filepath.Join(s.dir, scenarioName), nil, s.run.Drivers); err != nil {
		return err
	}
	if s.live, s.fleet, err = startTarget(ctx, s.written, s.dir, s.run.Reference); err != nil {
		return err
	}
	if s.driver, err = s.live.Target.NewDriver(s.run.Drivers, nil); err != nil {
		return err
	}
	config := judge.Config{
		Dir: s.dir, Run: s.run.bus.Run(s.id), Scenario: s.live, TakeOver: s.run.folder.TakeOver,
		Metrics: s.run.Metrics, TargetMemory: s.fleet.Memory, OnViolation: s.onViolation, OnIncident: s.onIncident,
	}
	var opened *judge.Judge
	if judge.CanResume(s.dir) {
		opened, err = judge.Resume(ctx, config, len(s.live.Target.Start) > 0)
	} else {
		opened, err = s.begin(ctx, config)
	}
	if err != nil {
		return err
	}
	s.judge.Store(opened)
	// The process before this one may have died with a fault in force.
	s.heal(ctx)
	return nil
}

func (s *soak) begin(ctx context.Context, config judge.Config) (*judge.Judge, error) {
	workers, err := s.run.awaitWorkers(ctx, s.live.Workers)
	if err != nil {
		return nil, err
	}
	terms, err := prepare(ctx, s.driver, s.live, s.id)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot prepare %v: %w", s.written.Target, err), s.fleet.Exited())
	}
	unfit := checkMemoryTest(s.live, terms.Header)
	// Workers check their own limits, as they join.
	if unfit == nil && !s.run.folder.Cluster.Shared() {
		unfit = cohort.FilesFor(s.live, terms.Profile, 1).Check()
	}
	if unfit != nil {
		s.run.noteMisuse(unfit.Error())
		return nil, errors.Join(unfit, s.driver.Cleanup(ctx, fabric.Run{ID: s.id, Lease: terms.Profile.Lease}, terms.Profile))
	}
	if terms.Cohorts = s.live.Cohorts; terms.Cohorts == 0 {
		terms.Cohorts = min(len(workers), s.live.Agents, scenario.MaxCohorts)
	}
	terms.Workers = min(len(workers), terms.Cohorts)
	terms.Load = cohort.LoadOf(s.live, terms.Profile.Lease)
	if asked := time.Duration(s.live.Lease); terms.Profile.Lease != asked {
		s.run.Log.Warn("the target grants another lease, so the run's times follow that", "asked", asked, "granted", terms.Profile.Lease)
	}
	return judge.Start(ctx, config, terms)
}

func (s *soak) redact(text string) string {
	if s.written == nil {
		return text
	}
	return s.written.Redactor()(text)
}

func (s *soak) abort(reason string) {
	if judge := s.judge.Load(); judge != nil {
		judge.Abort(reason)
		return
	}
	s.unprepared.CompareAndSwap(nil, &reason)
}

func (s *soak) shape() workflowapi.Prepared {
	judge := s.open()
	if judge == nil {
		return workflowapi.Prepared{}
	}
	terms := judge.Terms()
	return workflowapi.Prepared{Cohorts: terms.Cohorts, Duration: terms.Load.Duration(), Faults: len(s.live.Faults) > 0}
}

// over reports whether there is no more load to apply.
func (s *soak) over() bool {
	judge := s.open()
	if judge == nil {
		return true
	}
	_, _, over := judge.Elapsed()
	return over
}

func (s *soak) watch(ctx context.Context, length time.Duration) (workflowapi.ProgressReply, error) {
	began := time.Now()
	err := waitUntil(ctx, func() bool { return s.over() || time.Since(began) > length })
	watched := workflowapi.ProgressReply{Over: s.over()}
	if judge := s.judge.Load(); judge != nil {
		watched.Progress = judge.Progress()
	}
	watched.Progress.Run = s.id
	return watched, err
}

const (
	// saveEvery is how often the result so far is written.
	saveEvery = 10 * time.Second
	// barrierPatience is how long the cohorts may take to gather.
	barrierPatience = 5 * time.Minute
	// overrunEvery is how often, until then, Temporal is asked if it has refused them.
	overrunEvery = 3 * time.Second
	// brokenPatience is how long the workflow gets to end a run that cannot record.
	brokenPatience = 5 * time.Second
)

// supervise keeps the result so far on disk, and ends a run that cannot go on.
func (s *soak) supervise() {
	judge := s.judge.Load()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for began, asked, saved := time.Now(), time.Now(), (time.Time{}); s.run.life.Err() == nil; <-ticker.C {
		if time.Since(saved) > saveEvery {
			if saved = time.Now(); !s.saveInterim() {
				return
			}
		}
		if _, started, over := judge.Elapsed(); !started && time.Since(asked) > overrunEvery {
			asked = time.Now()
			cluster.EndIfOverrun(s.run.life, s.run.temporal, s.run.folder.Cluster.Namespace, "leasesoak-"+s.id, judge.Abort)
			if !over && time.Since(began) > barrierPatience {
				judge.Abort(fmt.Sprintf("the %d cohorts did not all start within %v: see the workers' logs, or use fewer cohorts", judge.Terms().Cohorts, barrierPatience))
			}
		}
		if err := judge.Broken(); err != nil {
			// The full disk that stopped the history may stop an embedded Temporal too.
			time.Sleep(brokenPatience)
			select {
			case s.run.stuck <- fmt.Errorf("the history could not be recorded: %w", err):
			default:
			}
			return
		}
		s.saving.Lock()
		if err := s.fleet.Exited(); err != nil && !s.concluded {
			judge.Abort("the target died: " + s.redact(err.Error()))
		}
		s.saving.Unlock()
	}
}

func (s *soak) onIncident(kind, detail string) {
	if s.run.Search == nil {
		s.run.Log.Warn(kind, "detail", detail)
	}
}

func (s *soak) onViolation(witness check.Witness) {
	if s.run.Search == nil {
		s.run.Log.Error("violation", "invariant", witness.Invariant, "witness", witness.Sentence)
	}
	if len(s.live.OnViolation) == 0 {
		return
	}
	s.hooks.Go(func() {
		err := s.command(s.live.OnViolation, "on_violation.log",
			"LEASESOAK_RUN_DIR="+s.dir, "LEASESOAK_INVARIANT="+witness.Invariant, "LEASESOAK_TASK="+witness.TargetTask,
			"LEASESOAK_WITNESS="+filepath.Join(s.dir, witness.File), "LEASESOAK_SENTENCE="+witness.Sentence)
		if err != nil {
			s.run.Log.Warn("on_violation failed", "cause", s.redact(err.Error()))
		}
	})
}
