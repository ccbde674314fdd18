// Command libraries runs every adapter as a user would, and writes the tables of
// docs/libraries.md. It needs what .ci/tools installs with LEASESOAK_FULL=1.
//
//	go run ./internal/dev/libraries -leasesoak PATH
//
// It keeps each run in a folder of -dir, and does not repeat one that is there, so
// delete a run's folder to measure it again. It exits with 1 if a library did not pass,
// known bugs aside, and with 2 if it could not measure.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/leasesoak/leasesoak/internal/result"
)

func main() {
	s := survey{starts: rate.NewLimiter(rate.Every(12*time.Second), 1)}
	flag.StringVar(&s.leasesoak, "leasesoak", "leasesoak", "the leasesoak binary")
	flag.StringVar(&s.dir, "dir", "runs/libraries", "the folder for the adapters and their runs")
	page := flag.String("page", "docs/libraries.md", "the page whose tables are replaced, or - to print them")
	only := flag.String("only", "", "measure only the adapters that match this regular expression")
	parallel := flag.Int("parallel", 3, "how many runs with faults go at once")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	rows, err := s.measure(ctx, *only, *parallel)
	if stop(); err == nil {
		err = publish(*page, tables(rows))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "libraries:", err)
		os.Exit(2)
	}
	if slices.ContainsFunc(rows, surprising) {
		os.Exit(1)
	}
}

// knownToBreak names the invariant that a real bug, which docs/findings.md describes, breaks in some runs.
var knownToBreak = map[string]string{"celery": "conserved"}

func surprising(r *row) bool {
	known := r.faults.Verdict == result.Fail && slices.Equal(violated(r.faults), []string{knownToBreak[r.Name]})
	return r.faults.Verdict != result.Pass && !known
}

// measure fills in the rows: side by side under faults, since those runs mostly sleep,
// and then one at a time for their speed.
func (s survey) measure(ctx context.Context, only string, parallel int) (rows []*row, err error) {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return nil, err
	}
	if s.dir, err = filepath.Abs(s.dir); err != nil {
		return nil, err
	}
	// The adapters need newer interpreters than Debian's.
	if tools := os.Getenv("LEASESOAK_ADAPTER_TOOLS"); tools != "" {
		if err := os.Setenv("PATH", tools+":"+os.Getenv("PATH")); err != nil {
			return nil, err
		}
	}
	rows = slices.DeleteFunc(allRows(), func(r *row) bool { return !wanted.MatchString(r.Name) })
	for i, r := range rows {
		if i > 0 && rows[i-1].Name == r.Name {
			r.version = rows[i-1].version
		} else if r.version, err = s.install(ctx, r.Adapter); err != nil {
			return nil, fmt.Errorf("installing %s: %w", r.Name, err)
		}
	}
	var runs errgroup.Group
	runs.SetLimit(parallel)
	for _, r := range rows {
		runs.Go(func() (err error) {
			r.faults, err = s.run(ctx, r, underFaults)
			return err
		})
	}
	err = runs.Wait()
	for _, r := range rows {
		if err == nil && !r.isLock() {
			r.speed, err = s.run(ctx, r, flatOut)
		}
	}
	return rows, err
}
