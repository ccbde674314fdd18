package soak

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/leasesoak/leasesoak/internal/check"
)

const (
	// saveEvery is how often the result so far is written.
	saveEvery = 10 * time.Second
	// startPatience is how long it may take for all cohorts to start.
	startPatience = 5 * time.Minute
	// checkCohortsEvery is how often, until then, the CohortCheck is made.
	checkCohortsEvery = 3 * time.Second
	// brokenPatience is how long the workflow gets to end a run that cannot record.
	brokenPatience = 5 * time.Second
)

// supervise keeps the result so far on disk, and ends a soak that cannot go on.
func (s *Soak) supervise() {
	g, j := s.group, s.judge.Load()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for began, checked, saved := time.Now(), time.Now(), (time.Time{}); g.life.Err() == nil; <-ticker.C {
		if time.Since(saved) > saveEvery {
			if saved = time.Now(); !s.saveInterim() {
				return
			}
		}
		if _, started, over := j.Elapsed(); !started && time.Since(checked) > checkCohortsEvery {
			checked = time.Now()
			g.checkCohorts(s.id, j.Abort)
			if !over && time.Since(began) > startPatience {
				j.Abort(fmt.Sprintf("the %d cohorts did not all start within %v: see the workers' logs, or use fewer cohorts", j.Terms().Cohorts, startPatience))
			}
		}
		if err := j.Broken(); err != nil {
			// The full disk that stopped the history may stop an embedded Temporal too.
			time.Sleep(brokenPatience)
			select {
			case g.broken <- fmt.Errorf("the history could not be recorded: %w", err):
			default:
			}
			return
		}
		// Concluding stops the target, which must not be taken for its death.
		s.saving.Lock()
		if err := s.target.Load().Fleet.Exited(); err != nil && !s.concluded {
			j.Abort("the target died: " + s.redact(err.Error()))
		}
		s.saving.Unlock()
	}
}

// isTrial reports whether the soak is part of a search, which logs only each trial's outcome.
func (s *Soak) isTrial() bool { return s.id.Folder != "" }

func (s *Soak) onIncident(kind, detail string) {
	if !s.isTrial() {
		s.group.config.Log.Warn(kind, "detail", detail)
	}
}

func (s *Soak) onViolation(witness check.Witness) {
	log, hook := s.group.config.Log, s.live().OnViolation
	if !s.isTrial() {
		log.Error("violation", "invariant", witness.Invariant, "witness", witness.Sentence)
	}
	if len(hook) == 0 {
		return
	}
	s.hooks.Go(func() {
		err := s.command(hook, "on_violation.log",
			"LEASESOAK_RUN_DIR="+s.dir, "LEASESOAK_INVARIANT="+witness.Invariant, "LEASESOAK_TASK="+witness.TargetTask,
			"LEASESOAK_WITNESS="+filepath.Join(s.dir, witness.File), "LEASESOAK_SENTENCE="+witness.Sentence)
		if err != nil {
			log.Warn("on_violation failed", "cause", s.redact(err.Error()))
		}
	})
}
