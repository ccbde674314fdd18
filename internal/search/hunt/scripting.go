package hunt

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/leasesoak/leasesoak/internal/judge/evidence"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/preflight"
	"github.com/leasesoak/leasesoak/internal/run/replay"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/search/distil"
	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

const (
	scriptFile = "repro.calls.yaml"
	// scriptTrial is the name of the trial that looks for the script.
	scriptTrial = "script"
)

// scripting has one trial, which turns the finding into a few timed calls.
type scripting struct {
	found finding
	over  bool
	// trial is nil if there was none, and impossible then says why.
	trial      *series.Trial
	impossible string
}

func newScripting(found finding) *scripting {
	s := &scripting{found: found}
	switch {
	case found.Scenario.Target.IsLibrary():
		s.impossible = "a job library makes its own calls"
	case found.name == amnesia:
		s.impossible = "amnesia shows only in a reading of every task"
	}
	s.over = s.impossible != ""
	return s
}

func (s *scripting) plan() []*scenario.Scenario {
	trial := s.found.Scenario.Clone()
	trial.Name, trial.OnViolation = scriptTrial, nil
	return []*scenario.Scenario{trial}
}

func (s *scripting) learn(round []series.Trial) { s.trial, s.over = &round[0], true }

// replayed returns how the script fared, or nil if there is none.
func (s *scripting) replayed() *result.Replay {
	if s.trial == nil || s.trial.Result.Verdict != result.Fail {
		return nil
	}
	return s.trial.Result.Replay
}

// afterFinding is the time that a hunt which has a script may take from its finding
// on, in leases or seconds, whichever are longer.
const afterFinding = 42

// timeLeft is for shrinking and measuring the scenario. They are not hurried if that is the only reproducer.
func (s *scripting) timeLeft(base *scenario.Scenario) (left time.Duration, hurried bool) {
	replayed := s.replayed()
	if replayed == nil {
		return 0, false
	}
	return afterFinding*max(time.Duration(base.Lease), time.Second) - time.Duration(replayed.Seconds*float64(time.Second)), true
}

func (s *scripting) report(dir string, hunt *result.Hunt) {
	replayed := s.replayed()
	if hunt.NoScript = s.impossible; replayed == nil {
		if s.trial != nil {
			hunt.NoScript = s.trial.Result.Reasons[0]
		}
		return
	}
	hunt.Script = &result.Script{File: scriptFile, Calls: replayed.Calls, Agents: s.trial.Result.Run.Agents}
	hunt.Replay = new(*replayed)
	hunt.Replay.Command = s.command(dir)
}

// command has the reference server's flaws, which the file leaves out so that it also shows their absence.
func (s *scripting) command(dir string) []string {
	command := []string{"leasesoak", "replay", filepath.Join(dir, scriptFile)}
	for _, flaw := range s.found.Scenario.Target.Reference.Flaws {
		command = append(command, "--flaw", flaw)
	}
	return command
}

// Scripts implements [series.Scripter].
func (s *Strategy) Scripts(rounds [][]series.Trial) bool {
	_, name := s.replay(rounds).stage()
	return name == result.HuntScript
}

// Script implements [series.Scripter], and writes the script into the hunt's folder.
func (s *Strategy) Script(ctx context.Context, rounds [][]series.Trial, setting series.Setting) *result.Result {
	stage := newScripting(*s.replay(rounds).searching.found)
	r, err := stage.carryOut(ctx, setting)
	if err != nil {
		return runfolder.ResultWithoutCalls(stage.found.Scenario.Redactor()(err.Error()))
	}
	r.Run.Command = stage.command(setting.Dir)
	return r
}

func (s *scripting) carryOut(ctx context.Context, setting series.Setting) (*result.Result, error) {
	began := time.Now()
	finding, err := distil.ReadFinding(filepath.Join(setting.Dir, s.found.Folder), s.found.Scenario, s.found.Result, s.found.name)
	if err != nil {
		return nil, err
	}
	dir := runfolder.TargetDir(setting.TrialDir)
	target, err := preflight.StartTarget(ctx, finding.Scenario, dir, setting.Drivers, setting.Reference)
	if err != nil {
		return nil, err
	}
	defer preflight.RemoveReferenceData(dir)
	defer target.Close()
	stage, err := replay.Open(ctx, target, replay.Config{Drivers: setting.Drivers, TakeOver: setting.TakeOver})
	if err != nil {
		return nil, err
	}
	// What cannot be cleaned up stops the next trial, which then says so.
	defer func() { _ = stage.Close(ctx) }()
	script, tally, err := distil.Script(ctx, stage, finding)
	if err != nil {
		return nil, err
	}
	r := stage.Result(script, tally, began)
	return r, errors.Join(evidence.SaveWitnesses(setting.TrialDir, &r.Report), atomicfile.Write(filepath.Join(setting.Dir, scriptFile), distil.File(script, r.Replay)))
}
