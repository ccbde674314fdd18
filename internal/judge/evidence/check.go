package evidence

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history/store"
	"github.com/leasesoak/leasesoak/internal/result"
)

// Check judges a run folder or a file of JSON Lines, and changes neither. A
// fault in what is there is a [store.BadInput].
func Check(path string) (*result.Result, error) {
	judge := checkFile
	if store.IsFolder(path) {
		judge = checkFolder
	}
	r, err := judge(path)
	if err != nil {
		return nil, err
	}
	if r.Latency == nil {
		r.Latency = map[string]result.CallLatency{}
	}
	r.Decide()
	return r, nil
}

func checkFile(path string) (*result.Result, error) {
	lines, err := store.ReadFile(path)
	if err != nil {
		return nil, err
	}
	defer lines.Close()
	checker := &follower{check.New(lines.Header)}
	if err := lines.Replay(checker.visit); err != nil {
		return nil, err
	}
	checker.Finish()
	return &result.Result{Format: result.Format, Report: checker.Report(), Guarantees: lines.Header.Guarantees}, nil
}

func checkFolder(runDir string) (*result.Result, error) {
	stored, err := store.Open(runDir)
	if err != nil {
		return nil, err
	}
	r, err := result.Read(runDir)
	noResult := errors.Is(err, fs.ErrNotExist)
	if noResult {
		r = &result.Result{Format: result.Format}
	} else if err != nil {
		return nil, store.BadInput{Cause: err}
	}
	checker := &follower{check.New(stored.Opening().Header)}
	if err := stored.Load(checker); err != nil {
		return nil, err
	}
	if err := stored.Replay(checker.visit); err != nil {
		return nil, err
	}
	// Where the history breaks off, the calls that are lost might explain those
	// still pending, so to judge them could raise a false alarm.
	if stored.Unfinished() == "" {
		checker.Finish()
	}
	r.Report = checker.Report()
	linkWitnesses(runDir, &r.Report)
	if doubt := cmp.Or(stored.Unfinished(), mismatch(r, stored.Summary())); doubt != "" {
		r.Doubts = append([]string{doubt}, r.Doubts...)
	}
	if noResult {
		r.Assumptions = []string{result.FileName + " is missing, so the run's load and thresholds were not judged"}
	}
	// An earlier release's pass must meet today's rules too.
	if noResult || r.Verdict == result.Pass && r.Settling != nil {
		r.DoubtCoverage()
	}
	r.Guarantees = stored.Opening().Header.Guarantees
	r.History = new(result.History(stored.Summary()))
	return r, nil
}

// mismatch says why a run's result cannot stand for its history, or is empty.
func mismatch(r *result.Result, stored store.Summary) string {
	switch {
	case r.Run != nil && r.Run.Unfinished:
		return "the run never finished: it wrote no final result"
	case r.History != nil && r.History.Digest != stored.Digest:
		return result.FileName + " was written for another history: the digests differ"
	}
	return ""
}
