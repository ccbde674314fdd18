package main

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/internal/cluster/embedded"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

func TestMoreCohortsThanTemporalAllowsEndTheRun(t *testing.T) {
	temporal := temporalCLI(t)
	u := newUser(t)
	address := testenv.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	u.startServer(address, temporal, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port, "--log-level", "error",
		"--dynamic-config-value", "limit.numPendingChildExecutions.error=3")
	u.await("the namespace", func() bool {
		return u.startProgram(temporal, "operator", "namespace", "describe", "--address", address, "--namespace", "default").status() == 0
	})
	u.start("run", "--temporal", address, "--cohorts", "4").exits(3, "more cohorts than Temporal allows")
}

func TestTooManyCohortsForTheEmbeddedTemporalAreRefused(t *testing.T) {
	if !embedded.HasTemporal {
		t.Skip("this build has no embedded Temporal")
	}
	newUser(t).start("run", "--agents", "300", "--cohorts", "201").exits(2, "201 is past the 200")
}

func TestAScenarioLargerThanAMessageRuns(t *testing.T) {
	u := newUser(t)
	var scenario strings.Builder
	scenario.WriteString("phases:\n")
	for phase := range 900 {
		fmt.Fprintf(&scenario, "- {duration: 1s, name: %s%d}\n", strings.Repeat("p", 900), phase)
	}
	u.write("large.yaml", scenario.String())
	u.start(append([]string{"run", "large.yaml"}, light...)...).exits(0)
}
