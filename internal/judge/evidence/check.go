package evidence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/result"
)

// Check judges a run folder or a file of JSON Lines, and changes neither. A
// fault in what is there is a [BadInput].
func Check(path string) (*result.Result, error) {
	judge := checkFile
	if isDir(path) {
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

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func feeding(checker *check.Checker) history.Visit {
	return func(records []history.Record, watermark time.Duration) error {
		feed(checker, records, watermark)
		return nil
	}
}

func readFile(path string) (*history.Lines, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, BadInput{err}
	}
	defer file.Close()
	lines, err := history.ReadLines(file)
	if _, bad := errors.AsType[*history.LineError](err); bad {
		return nil, BadInput{fmt.Errorf("%s: %w", path, err)}
	}
	return lines, err
}

func checkFile(path string) (*result.Result, error) {
	lines, err := readFile(path)
	if err != nil {
		return nil, err
	}
	defer lines.Close()
	checker := check.New(lines.Header)
	if err := lines.Replay(feeding(checker)); err != nil {
		return nil, err
	}
	checker.Finish()
	return &result.Result{Format: result.Format, Report: checker.Report(), Guarantees: lines.Header.Guarantees}, nil
}

func checkFolder(runDir string) (*result.Result, error) {
	s, err := openStored(runDir)
	if err != nil {
		return nil, err
	}
	r, err := result.Read(runDir)
	noResult := errors.Is(err, fs.ErrNotExist)
	if noResult {
		r = &result.Result{Format: result.Format}
	} else if err != nil {
		return nil, BadInput{err}
	}
	if r.Report, err = s.judge(); err != nil {
		return nil, err
	}
	linkWitnesses(runDir, &r.Report)
	if doubt := s.doubt(r); doubt != "" {
		r.Doubts = append([]string{doubt}, r.Doubts...)
	}
	if noResult {
		r.Assumptions = []string{result.FileName + " is missing, so the run's load and thresholds were not judged"}
	}
	// An earlier release's pass must meet today's rules too.
	if noResult || r.Verdict == result.Pass && r.Settling != nil {
		r.DoubtCoverage()
	}
	r.Guarantees = s.opening.Header.Guarantees
	r.History = &result.History{Bytes: s.bytes, DroppedCalls: s.opening.Calls, Digest: s.progress.Digest}
	return r, nil
}

func (s *stored) judge() (check.Report, error) {
	checker, err := s.opening.checker()
	if err != nil {
		return check.Report{}, BadInput{fmt.Errorf("%s: %w", s.folder.segment(s.segment), err)}
	}
	if err := s.replay(feeding(checker)); err != nil {
		return check.Report{}, err
	}
	// Where the history breaks off, the calls that are lost might explain those
	// still pending, so to judge them could raise a false alarm.
	if s.finished {
		checker.Finish()
	}
	return checker.Report(), nil
}

// doubt says why a history that has been read, and its run's result, cannot pass.
func (s *stored) doubt(r *result.Result) string {
	switch {
	case s.torn:
		return fmt.Sprintf("the history's last segment is torn: what came after call %d is lost", s.progress.Calls)
	case !s.finished:
		return fmt.Sprintf("the run never finished: its history stops after call %d", s.progress.Calls)
	case r.Run != nil && r.Run.Unfinished:
		return "the run never finished: it wrote no final result"
	case r.History != nil && r.History.Digest != s.progress.Digest:
		return result.FileName + " was written for another history: the digests differ"
	}
	return ""
}
