package run

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/cluster"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/report"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// maxEmbeddedCohorts is low because that server writes through one SQLite
// connection, and shares its cores with every cohort.
const maxEmbeddedCohorts = 200

// CheckSetup says what would keep the scenario from running with these servers
// from this process, as far as that shows without starting anything.
func CheckSetup(s *scenario.Scenario, access cluster.Access) error {
	if s.Workers > 1 && !access.Shared() {
		return fmt.Errorf("the scenario needs %d workers, which takes both --temporal and --nats", s.Workers)
	}
	if s.Cohorts > maxEmbeddedCohorts && access.Temporal == "" {
		return fmt.Errorf("cohorts: %d is past the %d that the embedded Temporal can keep up with: lower it, or give --temporal", s.Cohorts, maxEmbeddedCohorts)
	}
	return errors.Join(s.CheckEnvironment(), access.Check())
}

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
}

const (
	// bytesPerCall is the most that the stored history takes.
	bytesPerCall = 24
	// spareDisk is for the servers, logs and reports.
	spareDisk = 64 << 20
)

// Rehearse reaches the servers and the target as a run would, sends no load, and
// leaves nothing behind. The run folder would be out.
func Rehearse(ctx context.Context, s *scenario.Scenario, access cluster.Access, out string, wiring Wiring) (*Forecast, error) {
	workers, err := countWorkers(ctx, access, s.Workers)
	if err != nil {
		return nil, err
	}
	terms, err := tryTarget(ctx, s, wiring)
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
		forecast.DiskBytes = min(forecast.Calls*bytesPerCall, uint64(s.MaxHistory)) + spareDisk
	}
	if terms.Profile.ConnectionPerClient {
		forecast.Connections = cohort.PeakAgents(s)
	}
	files := cohort.FilesFor(s, terms.Profile, workers)
	forecast.OpenFiles, forecast.OpenFileLimit, forecast.DiskFree = files.Needed, files.Limit, freeDisk(cmp.Or(out, "."))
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
	found := len(connection.RollCall(access.Namespace))
	if found < needed {
		return 0, tooFewWorkers{found, needed}
	}
	return found, nil
}

func tryTarget(ctx context.Context, s *scenario.Scenario, wiring Wiring) (terms judge.Terms, err error) {
	dir, err := os.MkdirTemp("", "leasesoak-")
	if err != nil {
		return terms, err
	}
	defer os.RemoveAll(dir)
	live, fleet, err := startTarget(ctx, s, dir, wiring.Reference)
	if err != nil {
		return terms, err
	}
	defer fleet.Stop()
	driver, err := live.Target.NewDriver(wiring.Drivers, nil)
	if err != nil {
		return terms, err
	}
	defer driver.Close()
	id := newID()
	if terms, err = prepare(ctx, driver, live, id); err != nil {
		return terms, err
	}
	return terms, driver.Cleanup(ctx, fabric.Run{ID: id, Lease: terms.Profile.Lease}, terms.Profile)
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

// Obstacle says why this machine could not carry the run out, or is nil.
func (f *Forecast) Obstacle() error {
	obstacles := []error{cohort.Files{Needed: f.OpenFiles, Limit: f.OpenFileLimit}.Check()}
	if max(f.DiskBytes, spareDisk) > f.DiskFree {
		obstacles = append(obstacles, fmt.Errorf("the disk has only %s free: lower max_history, or choose another --out", humanize.Bytes(f.DiskFree)))
	}
	return errors.Join(obstacles...)
}

// Write prints the forecast for people, or as JSON.
func (f *Forecast) Write(w io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(f)
	}
	seconds := func(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
	calls, disk := "as many as the target takes", fmt.Sprintf("up to %d bytes a call", bytesPerCall)
	if f.Calls > 0 {
		calls = fmt.Sprintf("about %s, %.0f a second", humanize.Comma(int64(f.Calls)), float64(f.Calls)/f.Seconds)
		disk = "up to " + humanize.Bytes(f.DiskBytes)
	}
	connections := "shared by the agents"
	if f.Connections > 0 {
		connections = strconv.Itoa(f.Connections)
	}
	lines := []string{
		fmt.Sprintf("target       %s answers, and grants leases of %v", f.Target, seconds(f.Lease)),
		fmt.Sprintf("time         %v of load, then about %v of settling", seconds(f.Seconds), seconds(f.Settling)),
		"calls        " + calls,
		fmt.Sprintf("connections  %s; workers: %d", connections, f.Workers),
		fmt.Sprintf("open files   at least %d in each worker; the limit here is %d", f.OpenFiles, f.OpenFileLimit),
		fmt.Sprintf("disk         %s; %s is free", disk, humanize.Bytes(f.DiskFree)),
	}
	for _, note := range f.Notes {
		lines = append(lines, "note         "+report.Plain(note))
	}
	_, err := fmt.Fprintln(w, strings.Join(lines, "\n"))
	return err
}
