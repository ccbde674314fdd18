package soak

import (
	"context"
	"errors"
	"time"

	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/preflight"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
)

// cleanupLimit bounds the removal of the run's namespace from the target.
const cleanupLimit = 10 * time.Second

// Conclude writes the result, and then clears away what the soak no longer needs.
func (s *Soak) Conclude() result.Verdict {
	s.open()
	return s.conclude()
}

func (s *Soak) conclude() result.Verdict {
	s.concluding.Do(func() {
		if _, done := runfolder.FinalResult(s.dir); done {
			return
		}
		j := s.judge.Load()
		err := s.saveFinal(j)
		if err != nil {
			s.saveErr.Store(&err)
		}
		s.cleanUp(j, err == nil)
	})
	found, done := runfolder.FinalResult(s.dir)
	if !done {
		return result.Inconclusive
	}
	return found.Verdict
}

func (s *Soak) saveFinal(j *judge.Judge) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.concluded = true
	if j != nil {
		if s.group.Hurried() {
			j.Doubt("the run was terminated before its end")
		}
		// This is a last resort, for a workflow that did not get to its own healing.
		within(s.group.life, time.Second, s.heal)
		return s.save(j.Finish())
	}
	reason := *s.whyNoJudge.Load()
	if judge.CanResume(s.dir) {
		// A failed attempt at resuming must not overwrite what the run had found.
		return errors.New("the run is unchanged, and could not be resumed: " + reason)
	}
	if s.stored.Load() == nil {
		// The scenario only labels the result, which must be written with or without it.
		stored, _ := runfolder.ReadScenario(s.dir, s.group.config.Drivers)
		s.stored.CompareAndSwap(nil, stored)
	}
	return s.save(runfolder.ResultWithoutCalls(reason))
}

// saveInterim writes the result so far, and reports whether the soak is still going.
func (s *Soak) saveInterim() bool {
	s.saving.Lock()
	defer s.saving.Unlock()
	if s.concluded {
		return false
	}
	// A disk that is full also breaks the history, which ends the run.
	_ = s.save(s.judge.Load().Snapshot())
	return true
}

func (s *Soak) save(found *result.Result) error {
	return s.group.folder.SaveResult(s.id, s.group.config.Version, s.stored.Load(), found)
}

// cleanUp stops the target. Unless the result was saved, it keeps all that a resume needs.
func (s *Soak) cleanUp(j *judge.Judge, saved bool) {
	limit, log, target := cleanupLimit, s.group.config.Log, s.target.Load()
	if s.group.Hurried() {
		limit = time.Second
	} else {
		s.hooks.Wait()
	}
	ctx, cancel := context.WithTimeout(s.group.life, limit)
	defer cancel()
	if j != nil && saved {
		if err := target.Cleanup(ctx, s.id.Run, j.Terms().Profile); err != nil {
			log.Warn("the run's namespace is left on the target", "run", s.id.Run, "cause", s.redact(err.Error()))
		}
		if err := j.Discard(ctx); err != nil {
			log.Warn("the run's stream is left on NATS", "run", s.id.Run, "cause", err)
		}
	}
	if target != nil {
		target.Close()
	}
	if stored := s.stored.Load(); saved && stored != nil && stored.Target.IsReference() {
		preflight.RemoveReferenceData(runfolder.TargetDir(s.dir))
	}
}
