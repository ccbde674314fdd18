// Package evidence joins the stored history to its checker, saves the witnesses,
// and judges a stored history again. It does not know where records come from, or
// how a result is shown.
package evidence

import (
	"fmt"
	"time"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/history/store"
	"github.com/leasesoak/leasesoak/internal/result"
)

// Options are a log's settings.
type Options struct {
	// MaxBytes caps the stored history; zero keeps all of it.
	MaxBytes int64
	// OnWait is passed to [check.Checker.OnWait].
	OnWait func(kind check.Wait, at, waited time.Duration)
}

// Log stores a history and checks it as it grows. It is not safe for concurrent use.
type Log struct {
	*store.Writer
	checker   *check.Checker
	witnesses witnessFiles
}

// Create starts the history of a run folder, which must not hold one yet.
func Create(runDir string, header history.Header, o Options) (*Log, error) {
	f := &follower{check.New(header)}
	writer, err := store.Create(runDir, header, o.MaxBytes, f)
	return newLog(runDir, writer, f.Checker, o), err
}

// Resume goes back to the checkpoint whose commit returned state, and cuts off whatever
// was written after it.
func Resume(runDir string, state []byte, o Options) (*Log, error) {
	at, err := store.ParseSnapshot(state)
	if err != nil {
		return nil, fmt.Errorf("cannot read the history's checkpoint: %w", err)
	}
	f := &follower{check.New(at.Header)}
	writer, err := store.Resume(runDir, at, o.MaxBytes, f)
	return newLog(runDir, writer, f.Checker, o), err
}

// newLog reports waits only from here on: those before a checkpoint have been reported.
func newLog(runDir string, writer *store.Writer, checker *check.Checker, o Options) *Log {
	checker.OnWait(o.OnWait)
	return &Log{writer, checker, witnessFiles{runDir: runDir}}
}

// Checker returns the checker, for reading: records reach it through Add alone.
func (l *Log) Checker() *check.Checker { return l.checker }

// Report returns the findings so far, with each witness saved in the run folder.
// An error means only that some witness has no file.
func (l *Log) Report() (check.Report, error) {
	report := l.checker.Report()
	err := l.witnesses.update(&report)
	return report, err
}

// Finish marks the history as whole, closes it, and judges what is pending.
func (l *Log) Finish() error {
	err := l.Writer.Finish()
	if err == nil {
		l.checker.Finish()
	}
	return err
}

// Summary describes what has been written.
func (l *Log) Summary() result.History { return result.History(l.Writer.Summary()) }
