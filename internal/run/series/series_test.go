package series

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// twoByTwo asks for two rounds of two trials, and passes whatever it is shown.
type twoByTwo struct{ trial *scenario.Scenario }

func (s twoByTwo) Next(rounds [][]Trial) []*scenario.Scenario {
	if len(rounds) == 2 {
		return nil
	}
	return []*scenario.Scenario{s.trial, s.trial}
}

func (twoByTwo) Outcome(Trial) string { return "" }

func (twoByTwo) Conclude(_ string, rounds [][]Trial, stopped bool) (*result.Result, error) {
	found := runfolder.ResultWithoutCalls("stopped")
	found.Run, found.Calls = rounds[0][0].Result.Run, uint64(len(slices.Concat(rounds...)))
	if !stopped {
		found.Verdict = result.Pass
	}
	return found, nil
}

// search is a folder whose trials end at once.
type search struct {
	*testing.T
	folder   *runfolder.Folder
	scenario *scenario.Scenario
	stopped  bool
	problem  string
}

func (s *search) Stopped() bool               { return s.stopped }
func (s *search) UsageProblem() string        { return s.problem }
func (*search) Forget(workflowapi.SoakID)     {}
func (*search) UntilStopped() context.Context { return context.Background() }

func newSearch(t *testing.T) *search {
	s, err := scenario.Load("smoke", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	folder, err := runfolder.Create(t.TempDir(), runfolder.Manifest{}, s)
	if err != nil {
		t.Fatal(err)
	}
	return &search{T: t, folder: folder, scenario: s}
}

func (s *search) open() *Series {
	return New(s.folder, s, Config{Strategy: twoByTwo{s.scenario}, Log: hclog.NewNullLogger()})
}

func (s *search) finish(trials []workflowapi.SoakID) {
	for _, id := range trials {
		if err := s.folder.SaveResult(id, "", s.scenario, runfolder.ResultWithoutCalls("a trial")); err != nil {
			s.Fatal(err)
		}
	}
}

func TestARoundMayBeAskedForAgainAndAfterAResume(t *testing.T) {
	s := newSearch(t)
	series := s.open()
	s.finish(series.NextRound(0))

	var answers [4][]workflowapi.SoakID
	var asking sync.WaitGroup
	for i := range answers {
		asking.Go(func() { answers[i] = series.NextRound(1) })
		asking.Go(func() { series.Round() })
	}
	asking.Wait()
	for _, trials := range answers {
		if want := []workflowapi.SoakID{s.folder.TrialID(1, 0), s.folder.TrialID(1, 1)}; !slices.Equal(trials, want) || series.Round() != 2 {
			t.Fatalf("round %d has %v, want %v", series.Round(), trials, want)
		}
	}
	if found, done := s.folder.Finished(); found == nil || done || found.Verdict != result.Inconclusive || found.Calls != 2 {
		t.Fatalf("halfway, the result is %+v", found)
	}

	s.finish(answers[0])
	more := s.open().NextRound(2)
	if found, done := s.folder.Finished(); more != nil || !done || found.Verdict != result.Pass || found.Calls != 4 {
		t.Errorf("after a resume there are %v, and the result is %+v", more, found)
	}
}

func TestASearchThatCannotGoOnConcludes(t *testing.T) {
	for reason, happen := range map[string]func(*search, *Series){
		"before its first trial": func(s *search, _ *Series) { s.problem = "too few files" },
		"stopped":                func(s *search, series *Series) { s.finish(series.NextRound(0)); s.stopped = true },
		result.FileName:          func(_ *search, series *Series) { series.NextRound(0) },
	} {
		s := newSearch(t)
		series := s.open()
		happen(s, series)
		series.ConcludeNow()
		if found, done := s.folder.Finished(); !done || found.Verdict != result.Inconclusive || !strings.Contains(found.Reasons[0], reason) {
			t.Errorf("want %q, got %+v (%v)", reason, found, series.SaveError())
		}
	}
}
