package dashboards

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/metrics"
	"github.com/leasesoak/leasesoak/internal/testenv"
)

func TestPromtoolAcceptsTheConfigurationAndAlertsFire(t *testing.T) {
	promtool := testenv.Program(t, install, "promtool")
	for _, args := range [][]string{
		{"check", "config", "prometheus/prometheus.yml"},
		{"test", "rules", "testdata/alerts_test.yml"},
	} {
		if output, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}

func TestEveryPanelHasDataFromTheMetrics(t *testing.T) {
	m, address := metrics.New(), testenv.FreeAddress(t)
	stop, err := m.Serve(address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	second := &latency.Second{Agents: 10, Rate: 5, TargetMemory: 1 << 20}
	second.Calls[fabric.OpComplete].Response.Record(time.Millisecond)
	second.Calls[fabric.OpComplete].Service.Record(time.Millisecond)
	second.Calls[fabric.OpComplete].Outcomes[fabric.OK]++
	second.Reclaim.Record(time.Second)
	second.StartLag.Record(time.Millisecond)
	m.ObserveReport(check.Report{Invariants: []check.Invariant{{Name: "exclusive"}}, Hazards: []check.Hazard{{Name: check.HazardWorkTwice}}})
	var feeding sync.WaitGroup
	t.Cleanup(feeding.Wait)
	feeding.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			m.ObserveSecond(second)
			m.ObserveTally(&second.Tally)
		}
	})
	requireDataInEveryPanel(t, address)
}

func TestEveryPanelHasDataFromARun(t *testing.T) {
	binary := os.Getenv("LEASESOAK_BIN")
	if binary == "" {
		t.Skip("set LEASESOAK_BIN to the absolute path of a built leasesoak")
	}
	address := testenv.FreeAddress(t)
	start(t, binary, "run", "--duration", "2m", "--agents", "50", "--metrics", address, "--out", filepath.Join(t.TempDir(), "run"))
	requireDataInEveryPanel(t, address)
}
