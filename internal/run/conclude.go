package run

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/report"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// cleanupLimit bounds the removal of the run's namespace from the target.
const cleanupLimit = 10 * time.Second

// conclude writes the result, and then clears away what the soak no longer needs.
func (s *soak) conclude() result.Verdict {
	s.concluding.Do(func() {
		if _, done := finished(s.dir); done {
			return
		}
		j := s.judge.Load()
		if j == nil && judge.CanResume(s.dir) {
			s.leaveResumable()
		} else {
			s.saveFinal(j)
		}
		s.clearAway(j)
	})
	found, done := finished(s.dir)
	if !done {
		return result.Inconclusive
	}
	return found.Verdict
}

// leaveResumable keeps a failed attempt at resuming from overwriting what the
// run had found.
func (s *soak) leaveResumable() {
	if reason := s.unprepared.Load(); reason != nil {
		s.saveErr = resumeError(*reason)
	}
}

type resumeError string

func (e resumeError) Error() string {
	return "the run is unchanged, and could not be resumed: " + string(e)
}

func (s *soak) saveFinal(j *judge.Judge) {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.concluded = true
	var found *result.Result
	if j == nil {
		found = unearned(*s.unprepared.Load())
		if s.written == nil {
			// It only labels the result, which must be written with or without it.
			s.written, _ = scenario.Load(filepath.Join(s.dir, scenarioName), nil, s.run.Drivers)
		}
	} else {
		if s.run.isHurried() {
			j.Doubt("the run was terminated before its end")
		}
		s.healInTime()
		found = j.Finish()
	}
	s.saveErr = s.run.save(s.dir, s.id, s.written, found)
}

// healInTime is a last resort, for a workflow that did not get to its own healing.
func (s *soak) healInTime() {
	ctx, cancel := context.WithTimeout(s.run.life, time.Second)
	defer cancel()
	go func() {
		defer cancel()
		s.heal(ctx)
	}()
	<-ctx.Done()
}

// unearned is the result of a run that never got to make a call.
func unearned(reason string) *result.Result {
	found := &result.Result{
		Format: result.Format, Doubts: []string{reason}, Report: check.New(history.Header{}).Report(),
		Latency: map[string]result.CallLatency{},
	}
	found.Decide()
	return found
}

// saveInterim reports whether the soak is still going.
func (s *soak) saveInterim() bool {
	s.saving.Lock()
	defer s.saving.Unlock()
	if s.concluded {
		return false
	}
	// A disk that is full also breaks the history, which ends the run.
	_ = s.run.save(s.dir, s.id, s.written, s.judge.Load().Snapshot())
	return true
}

// save fills in what was run, and writes the result in all its forms.
func (r *Run) save(dir, id string, s *scenario.Scenario, found *result.Result) error {
	if found.Run == nil {
		found.Run = &result.Run{Started: r.folder.Started}
	}
	described := found.Run
	described.ID, described.Version = id, r.Version
	if described.Command == nil {
		described.Command = []string{"leasesoak", "run", filepath.Join(dir, scenarioName)}
	}
	if s != nil {
		described.Scenario, described.Driver, described.Target = s.Name, s.Target.Driver, s.Target.String()
		described.Seed, described.Agents = s.Seed, s.Agents
	}
	return report.Save(dir, found)
}

func (s *soak) clearAway(j *judge.Judge) {
	limit := cleanupLimit
	if s.run.isHurried() {
		limit = time.Second
	} else {
		s.hooks.Wait()
	}
	ctx, cancel := context.WithTimeout(s.run.life, limit)
	defer cancel()
	if j != nil && s.saveErr == nil {
		profile := j.Terms().Profile
		if err := s.driver.Cleanup(ctx, fabric.Run{ID: s.id, Lease: profile.Lease}, profile); err != nil {
			s.run.Log.Warn("the run's namespace is left on the target", "run", s.id, "cause", s.redact(err.Error()))
		}
		if err := j.Discard(ctx); err != nil {
			s.run.Log.Warn("the run's stream is left on NATS", "run", s.id, "cause", err)
		}
	}
	if s.driver != nil {
		// Nothing further is asked of the driver.
		_ = s.driver.Close()
	}
	s.fleet.Stop()
	if s.written != nil && s.written.Target.IsReference() && s.saveErr == nil {
		// The built-in target's data served only to survive faults and resumes.
		_ = os.RemoveAll(filepath.Join(s.dir, targetName, "reference"))
	}
}
