package runfolder

import (
	"path/filepath"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/report"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// Finished returns the run's result if it has come to one.
func (f *Folder) Finished() (*result.Result, bool) { return FinalResult(f.Dir) }

// FinalResult returns the result in a run's or a trial's folder, and whether it is final.
func FinalResult(dir string) (*result.Result, bool) {
	found, err := result.Read(dir)
	return found, err == nil && found.Run != nil && !found.Run.Unfinished
}

// SaveResult fills in what was run, and writes the result of the run or of one of
// its trials in all its forms. The scenario is nil if it could not be read.
func (f *Folder) SaveResult(id workflowapi.SoakID, version string, s *scenario.Scenario, found *result.Result) error {
	dir := f.DirOf(id)
	if found.Run == nil {
		found.Run = &result.RunInfo{Started: f.Started}
	}
	info := found.Run
	info.ID, info.Version = id.Run, version
	if info.Command == nil {
		info.Command = []string{"leasesoak", "run", filepath.Join(dir, scenarioName)}
	}
	if s != nil {
		info.Scenario, info.Driver, info.Target = s.Name, s.Target.Driver, s.Target.String()
		if found.Replay == nil {
			info.Seed, info.Agents = s.Seed, s.Agents
		}
	}
	return report.Save(dir, found)
}

// ResultWithoutCalls is the inconclusive result of a run that never got to make a call.
func ResultWithoutCalls(reason string) *result.Result {
	found := &result.Result{
		Format: result.Format, Doubts: []string{reason}, Report: check.New(history.Header{}).Report(),
		Latency: map[string]result.CallLatency{},
	}
	found.Decide()
	return found
}
