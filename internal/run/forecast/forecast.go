// Package forecast is the dry run: it says what a run would take, without any load.
package forecast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/cluster"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/run/placement"
	"github.com/leasesoak/leasesoak/internal/run/preflight"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// Forecast is what a run can be expected to take.
type Forecast struct {
	Format int     `json:"format"`
	Target string  `json:"target"`
	Lease  float64 `json:"lease_s"`
	// Seconds is the time under load, and Settling what usually follows it.
	Seconds  float64 `json:"seconds"`
	Settling float64 `json:"settling_s"`
	// Calls and DiskBytes are absent at the maximum rate, which the target sets.
	Calls     uint64 `json:"calls,omitempty"`
	DiskBytes uint64 `json:"disk_bytes,omitempty"`
	DiskFree  uint64 `json:"disk_free_bytes"`
	// Connections is for all workers together, and absent where agents share
	// them. OpenFiles is for each worker.
	Connections   int      `json:"connections,omitempty"`
	Workers       int      `json:"workers"`
	OpenFiles     uint64   `json:"open_files"`
	OpenFileLimit uint64   `json:"open_file_limit"`
	Notes         []string `json:"notes,omitempty"`
	// Obstacle says why the run could not be carried out, or is nil.
	Obstacle error `json:"-"`
}

const (
	// BytesPerCall is the most that the stored history takes.
	BytesPerCall = 24
	// spareDisk is for the servers, logs and reports.
	spareDisk = 64 << 20
)

// Make reaches the servers and the target as a run would, sends no load, and
// leaves nothing behind. The run folder would be out, and serve is the command
// that runs the reference server.
func Make(ctx context.Context, s *scenario.Scenario, access cluster.Access, out string, drivers []scenario.Driver, serve []string) (*Forecast, error) {
	workers, err := countWorkers(ctx, access, s.Workers)
	if err != nil {
		return nil, err
	}
	terms, err := preflight.TryTarget(ctx, s, drivers, serve)
	if err != nil {
		return nil, fmt.Errorf("cannot prepare %v: %s", s.Target, s.Redactor()(err.Error()))
	}
	lease := terms.Profile.Lease
	load := cohort.LoadOf(s, lease)
	forecast := &Forecast{
		Format: 1, Target: s.Target.String(), Lease: lease.Seconds(), Workers: workers, Notes: terms.Profile.Notes,
		Seconds: load.Duration().Seconds(), Settling: 2 * lease.Seconds(), Calls: expectedCalls(load, terms.Profile),
	}
	if forecast.Calls > 0 {
		forecast.DiskBytes = min(forecast.Calls*BytesPerCall, uint64(s.MaxHistory)) + spareDisk
	}
	if terms.Profile.ConnectionPerClient {
		forecast.Connections = load.PeakAgents()
	}
	files := cohort.FilesFor(s, terms.Profile, workers)
	forecast.OpenFiles, forecast.OpenFileLimit, forecast.DiskFree = files.Needed, files.Limit, freeDisk(cmp.Or(out, "."))
	forecast.Obstacle = preflight.CheckFitness(s, terms, workers)
	if max(forecast.DiskBytes, spareDisk) > forecast.DiskFree {
		forecast.Obstacle = errors.Join(forecast.Obstacle,
			fmt.Errorf("the disk has only %s free: lower max_history, or choose another --out", humanize.Bytes(forecast.DiskFree)))
	}
	return forecast, nil
}

func countWorkers(ctx context.Context, access cluster.Access, needed int) (int, error) {
	if access.Temporal != "" {
		temporal, err := access.ConnectTemporal(ctx, slog.DiscardHandler)
		if err != nil {
			return 0, err
		}
		temporal.Close()
	}
	if access.NATS == "" {
		return 1, nil
	}
	connection, err := access.ConnectNATS()
	if err != nil {
		return 0, err
	}
	defer connection.Close()
	if !access.Shared() {
		return 1, nil
	}
	found := len(connection.Workers(access.Namespace))
	return found, placement.CheckCount(found, needed)
}

// expectedCalls assumes a target that answers at once.
func expectedCalls(load agents.Load, profile fabric.Profile) uint64 {
	const steps = 1000
	step := load.Duration() / steps
	perTask := 3 + float64(load.Work/load.Heartbeat)
	if profile.Guarantees.Admission {
		perTask++
	}
	calls := 0.0
	for i := range steps {
		phase, _ := load.At(time.Duration(i)*step + step/2)
		if phase.Floods() {
			return 0
		}
		// SteadyRate keeps half of the agents busy; the others poll.
		busy := min(phase.ScheduledRate()/load.SteadyRate(max(phase.Agents, 1), profile.Lease)/2, 1)
		polls := float64(phase.Agents) * (1 - busy) / load.Poll.Seconds()
		races := load.Races.Rate * float64(5+load.Races.Rivals)
		calls += (phase.ScheduledRate()*perTask + polls + races) * step.Seconds()
	}
	return uint64(calls)
}

func freeDisk(dir string) uint64 {
	var disk syscall.Statfs_t
	// The run folder may not exist yet.
	for syscall.Statfs(dir, &disk) != nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return disk.Bavail * uint64(disk.Bsize)
}
