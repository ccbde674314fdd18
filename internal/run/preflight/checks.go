// Package preflight does what comes before any load, for a run and for a dry run
// alike: it checks the setup, starts the target, learns what the target promises,
// and checks that the scenario can be carried out on it.
package preflight

import (
	"errors"
	"fmt"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/cluster"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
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
	return errors.Join(s.CheckEnvironment(), s.CheckMachine(), access.Check())
}

// TestsMemory reports whether settling is to disturb the target and see what it remembers.
func TestsMemory(s *scenario.Scenario) bool { return len(s.Settle.Commands) > 0 || s.Settle.Restart }

// CheckFitness says why the scenario cannot be carried out on the prepared target.
//
// Processes is how many processes with this one's limit on open files share the
// agents. It is zero where workers will check their own limits as they join.
func CheckFitness(s *scenario.Scenario, terms judge.Terms, processes int) error {
	var problems []error
	if TestsMemory(s) && (!terms.Header.Has(fabric.OpGet) || terms.Header.Guarantees.StaleReads) {
		problems = append(problems, errors.New("settle.commands and settle.restart need a driver whose reads of a task are current"))
	}
	problems = append(problems, lacking(s, terms.Header.Features, terms.Header.Has(fabric.OpFail), terms.Header.Guarantees))
	if processes > 0 {
		problems = append(problems, cohort.FilesFor(s, terms.Profile, processes).Check())
	}
	return errors.Join(problems...)
}
