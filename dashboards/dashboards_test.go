package dashboards

import (
	"os/exec"
	"testing"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

func TestPromtoolAcceptsTheConfigurationAndAlertsFire(t *testing.T) {
	promtool := testenv.Program(t, "apt-get install prometheus", "promtool")
	for _, args := range [][]string{
		{"check", "config", "prometheus/prometheus.yml"},
		{"test", "rules", "testdata/alerts_test.yml"},
	} {
		if output, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}
