package run

import (
	"context"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/sys/freeport"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// startTarget starts the scenario's processes. The reference server becomes one
// of them, so that it is reached, paused and killed like any other target.
func startTarget(ctx context.Context, written *scenario.Scenario, dir string, reference []string) (*scenario.Scenario, *faults.Fleet, error) {
	live := written.Clone()
	if live.Target.IsReference() {
		port, err := freeport.Find()
		if err != nil {
			return nil, nil, err
		}
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
		live.Target.URL = scenario.List{"http://" + address + "/mcp"}
		live.Target.Start = []scenario.Process{{Name: "reference", Command: referenceCommand(reference, address, live.Target.Reference), Ready: address}}
		live.Target.Reference = scenario.Reference{}
	}
	if len(live.Target.Start) == 0 {
		return live, nil, nil
	}
	fleet, err := faults.StartFleet(ctx, filepath.Join(dir, targetName), live.Target.Start)
	return live, fleet, err
}

func referenceCommand(serve []string, address string, settings scenario.Reference) scenario.Command {
	var command scenario.Command
	for _, word := range serve {
		command = append(command, strings.ReplaceAll(word, "$", "$$"))
	}
	command = append(command, "--listen", address, "--data", "{dir}")
	for _, flaw := range settings.Flaws {
		command = append(command, "--flaw", flaw)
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

// prepare reaches the target and learns what the run may hold it to.
func prepare(ctx context.Context, driver fabric.Driver, s *scenario.Scenario, id string) (judge.Terms, error) {
	timeout := time.Duration(s.Timeout)
	allowed := max(3*timeout, shortestPreparation)
	if slow, asks := driver.(slowPreparer); asks {
		allowed = max(allowed, slow.PreparationTime())
	}
	ctx, cancel := context.WithTimeout(ctx, allowed)
	defer cancel()
	run := fabric.Run{ID: id, Lease: time.Duration(s.Lease), Payload: int(s.Payload)}
	profile, err := driver.Prepare(ctx, run)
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
	for _, key := range slices.Sorted(maps.Keys(s.Target.Guarantees)) {
		declared := profile.Guarantees.Values()[key]
		if err := profile.Guarantees.Set(key, s.Target.Guarantees[key]); err != nil {
			return judge.Terms{}, err
		}
		if asked := profile.Guarantees.Values()[key]; asked != declared {
			profile.Notes = append(profile.Notes, fmt.Sprintf("the scenario sets %s to %s, where the driver declares %s", key, asked, declared))
		}
	}
	run.Lease = profile.Lease
	header, err := record.Preflight(ctx, driver, run, profile, timeout)
	return judge.Terms{Profile: profile, Header: header}, err
}
