package preflight

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/sys/freeport"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// referenceName is the reference server's name among the started processes.
const referenceName = "reference"

// Target is a scenario's target, with its processes started and its driver made.
type Target struct {
	// Scenario is the one given, with the address of the reference server if that is the target.
	Scenario *scenario.Scenario
	// Fleet is nil if the scenario starts no process.
	Fleet  *faults.Fleet
	driver fabric.Driver
	// warm is when the started processes have had their time to warm up. It is zero if there are none.
	warm time.Time
	// temporary is the folder of a borrowed target.
	temporary string
}

// StartTarget starts the scenario's processes, with their files in dir. The
// reference server, which the command serve runs, becomes one of them, so that it
// is reached, paused and killed like any other target.
func StartTarget(ctx context.Context, s *scenario.Scenario, dir string, drivers []scenario.Driver, serve []string) (_ *Target, err error) {
	live := s.Clone()
	if live.Target.IsReference() {
		port, err := freeport.Find()
		if err != nil {
			return nil, err
		}
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
		live.Target.URL = scenario.List{"http://" + address + "/mcp"}
		live.Target.Start = []scenario.Process{{Name: referenceName, Command: referenceCommand(serve, address, live.Target.Reference), Ready: address}}
		live.Target.Reference = scenario.Reference{}
	}
	t := &Target{Scenario: live}
	if len(live.Target.Start) > 0 {
		t.Fleet, err = faults.StartFleet(ctx, dir, live.Target.Start, live.Faults...)
		t.warm = time.Now().Add(warmUp)
	}
	if err == nil {
		t.driver, err = live.Target.NewDriver(drivers, nil)
	}
	if err != nil {
		t.Fleet.Stop()
		return nil, err
	}
	return t, nil
}

// Dialer stands between agents and their target.
type Dialer = func(context.Context, fabric.Agent, string) (net.Conn, error)

// WithNewDriver returns the same target behind a driver of its own, which dials
// directly if dial is nil. Closing it leaves the processes running.
func (t *Target) WithNewDriver(drivers []scenario.Driver, dial Dialer) (*Target, error) {
	driver, err := t.Scenario.Target.NewDriver(drivers, dial)
	return &Target{Scenario: t.Scenario, driver: driver, warm: t.warm}, err
}

// Open gives an agent a client of what Prepare made.
func (t *Target) Open(ctx context.Context, runID string, profile fabric.Profile, agent fabric.Agent) (fabric.Client, error) {
	return t.driver.Open(ctx, fabric.Run{ID: runID, Lease: profile.Lease}, profile, agent)
}

// Cleanup removes from the target what Prepare made there.
func (t *Target) Cleanup(ctx context.Context, runID string, profile fabric.Profile) error {
	return t.driver.Cleanup(ctx, fabric.Run{ID: runID, Lease: profile.Lease}, profile)
}

// Database returns what carries out a run's faults on its database.
func (t *Target) Database(runID string, profile fabric.Profile) *faults.Database {
	return &faults.Database{Driver: t.driver, Run: fabric.Run{ID: runID, Lease: profile.Lease}, Profile: profile}
}

// CheckDatabase names the first fault that the target's database cannot carry out. It must come before any load.
func (t *Target) CheckDatabase(ctx context.Context, runID string, profile fabric.Profile) error {
	for i, fault := range t.Scenario.Faults {
		if fault.Kind.OnDatabase() {
			if err := t.Database(runID, profile).Check(ctx, fault.Kind); err != nil {
				return fmt.Errorf("faults.%d: %w", i, err)
			}
		}
	}
	return nil
}

// Close closes the driver and stops the processes.
func (t *Target) Close() {
	// Nothing further is asked of the driver.
	_ = t.driver.Close()
	t.Fleet.Stop()
	if t.temporary != "" {
		// What cannot be removed is only clutter.
		_ = os.RemoveAll(t.temporary)
	}
}

// RemoveReferenceData removes what the reference server kept in dir, which served
// only to survive faults and resumes. What cannot be removed is only clutter.
func RemoveReferenceData(dir string) { _ = os.RemoveAll(filepath.Join(dir, referenceName)) }

func referenceCommand(serve []string, address string, settings scenario.Reference) scenario.Command {
	var command scenario.Command
	for _, word := range serve {
		command = append(command, strings.ReplaceAll(word, "$", "$$"))
	}
	command = append(command, "--listen", address, "--data", "{dir}")
	for _, flaw := range settings.Flaws {
		command = append(command, "--flaw", flaw)
	}
	if settings.Features {
		command = append(command, "--features")
	}
	for _, key := range slices.Sorted(maps.Keys(settings.Guarantees)) {
		command = append(command, "--guarantee", key+"="+settings.Guarantees[key])
	}
	if settings.ServiceTime > 0 {
		command = append(command, "--service-time", time.Duration(settings.ServiceTime).String())
	}
	if settings.Concurrency > 0 {
		command = append(command, "--concurrency", strconv.Itoa(settings.Concurrency))
	}
	return command
}

// shortestPreparation is the least time that a driver gets to learn its target.
const shortestPreparation = 15 * time.Second

// slowPreparer is a driver that needs longer, and bounds its own wait for a target that hangs.
type slowPreparer interface{ PreparationTime() time.Duration }

// preparing returns the run to prepare, and a context that bounds the time for it.
func (t *Target) preparing(ctx context.Context, id string) (fabric.Run, context.Context, context.CancelFunc) {
	s := t.Scenario
	allowed := max(3*time.Duration(s.Timeout), shortestPreparation)
	if slow, asks := t.driver.(slowPreparer); asks {
		allowed = max(allowed, slow.PreparationTime())
	}
	ctx, cancel := context.WithTimeout(ctx, allowed)
	return fabric.Run{ID: id, Lease: time.Duration(s.Lease), Payload: int(s.Payload)}, ctx, cancel
}

// profileUpgrader is a driver that now learns more in Prepare than it once did.
type profileUpgrader interface {
	UpgradeProfile(context.Context, fabric.Run, fabric.Profile) (fabric.Profile, error)
}

// UpgradeProfile brings a profile that an earlier version stored up to date. It
// does not call Prepare again, which for some drivers would reset the run's tasks.
func (t *Target) UpgradeProfile(ctx context.Context, id string, stored fabric.Profile) (fabric.Profile, error) {
	upgrader, can := t.driver.(profileUpgrader)
	if !can {
		return stored, nil
	}
	run, ctx, cancel := t.preparing(ctx, id)
	defer cancel()
	return upgrader.UpgradeProfile(ctx, run, stored)
}

// Prepare reaches the target and learns what the run may hold it to.
func (t *Target) Prepare(ctx context.Context, id string) (judge.Terms, error) {
	driver, s := t.driver, t.Scenario
	timeout := time.Duration(s.Timeout)
	run, ctx, cancel := t.preparing(ctx, id)
	defer cancel()
	profile, err := t.PrepareDriver(ctx, driver, run)
	if err != nil {
		return judge.Terms{}, err
	}
	if profile.Lease == 0 {
		profile.Lease = run.Lease
	}
	if profile.Guarantees.RequestLifetime == 0 {
		// A target that hangs for as long as the run puts up with may then still
		// carry out the requests that it was sent.
		profile.Guarantees.RequestLifetime = max(profile.Guarantees.Lifetime(), time.Duration(s.MaxOutage)+timeout)
	}
	if err := overrideGuarantees(&profile, s.Target.Guarantees); err != nil {
		return judge.Terms{}, err
	}
	if profile.Consumers > 0 {
		return judge.Terms{Profile: profile, Header: record.LibraryHeader(profile, s.Mix, s.Agents, timeout)}, nil
	}
	run.Lease = profile.Lease
	header, err := record.Preflight(ctx, driver, run, profile, s.Mix, timeout)
	return judge.Terms{Profile: profile, Header: header}, err
}

// overrideGuarantees puts a scenario's guarantees in place of the driver's, and notes where they differ.
func overrideGuarantees(profile *fabric.Profile, written map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(written)) {
		declared := profile.Guarantees.Values()[key]
		if err := profile.Guarantees.Set(key, written[key]); err != nil {
			return err
		}
		if asked := profile.Guarantees.Values()[key]; asked != declared && profile.Consumers == 0 {
			profile.Notes = append(profile.Notes, fmt.Sprintf("the scenario sets %s to %s, where the driver declares %s", key, asked, declared))
		}
	}
	return nil
}

// Borrow starts the target with its files in a temporary folder, which Close removes.
func Borrow(ctx context.Context, s *scenario.Scenario, drivers []scenario.Driver, serve []string) (*Target, error) {
	dir, err := os.MkdirTemp("", "leasesoak-")
	if err != nil {
		return nil, err
	}
	started, err := StartTarget(ctx, s, dir, drivers, serve)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	started.temporary = dir
	return started, nil
}

// TryTarget starts and prepares the target as a run would, and leaves nothing behind.
func TryTarget(ctx context.Context, s *scenario.Scenario, drivers []scenario.Driver, serve []string) (terms judge.Terms, err error) {
	started, err := Borrow(ctx, s, drivers, serve)
	if err != nil {
		return terms, err
	}
	defer started.Close()
	id := runfolder.NewID()
	if terms, err = started.Prepare(ctx, id); err != nil {
		return terms, err
	}
	return terms, errors.Join(started.CheckDatabase(ctx, id, terms.Profile), started.Cleanup(ctx, id, terms.Profile))
}
