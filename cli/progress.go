package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/term"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/report"
)

const (
	redrawEvery = 250 * time.Millisecond
	logEvery    = 5 * time.Second
	eraseLine   = "\r\x1b[K"
)

func stderrIsTerminal() bool {
	return term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb"
}

// aboveProgress writes log lines over the live line, which is then redrawn below.
type aboveProgress struct{}

func (aboveProgress) Write(line []byte) (int, error) {
	_, err := os.Stderr.WriteString(eraseLine + string(line))
	return len(line), err
}

func newLog() hclog.Logger {
	if stderrIsTerminal() {
		return hclog.New(&hclog.LoggerOptions{Output: aboveProgress{}, TimeFormat: time.TimeOnly})
	}
	return hclog.New(&hclog.LoggerOptions{Output: os.Stderr})
}

// showProgress keeps one live line on a terminal, and logs plain lines otherwise.
func showProgress(current func() bus.Progress, log hclog.Logger) (stop func()) {
	every, show, erase := logEvery, func(p bus.Progress) { logProgress(log, p) }, ""
	if stderrIsTerminal() {
		every, show, erase = redrawEvery, drawProgress, eraseLine
	}
	ctx, cancel := context.WithCancel(context.Background())
	var showing sync.WaitGroup
	showing.Go(func() {
		for ticks := time.Tick(every); ; show(current()) {
			select {
			case <-ticks:
			case <-ctx.Done():
				fmt.Fprint(os.Stderr, erase)
				return
			}
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

func logProgress(log hclog.Logger, p bus.Progress) {
	log.Info(stageInWords(p), "left", wholeSeconds(p.Left), "calls_per_s", p.CallsPerSecond, "p99_ms", p.P99,
		"held", p.Held, "backlog", p.Backlog, "errors", p.Errors, "violations", p.Violations)
}

func drawProgress(p bus.Progress) {
	line := progressLine(p)
	// A line that wrapped could not be erased.
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 {
		line = fmt.Sprintf("%.*s", width-1, line)
	}
	fmt.Fprint(os.Stderr, eraseLine+line)
}

func progressLine(p bus.Progress) string {
	return fmt.Sprintf("%s  %v left  %d calls/s  p99 %.1f ms  %d held  %d violations  %d errors",
		stageInWords(p), wholeSeconds(p.Left), p.CallsPerSecond, p.P99, p.Held, p.Violations, p.Errors)
}

func stageInWords(p bus.Progress) string {
	words := report.Plain(cmp.Or(p.Phase, string(p.Stage)))
	if p.AnswerIn > 0 {
		return fmt.Sprintf("round %d, answer in about %v: %s", p.Round, wholeSeconds(max(p.AnswerIn, p.Left)), words)
	}
	if p.Round > 0 {
		return fmt.Sprintf("round %d: %s", p.Round, words)
	}
	return words
}

func wholeSeconds(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(time.Second)
}
