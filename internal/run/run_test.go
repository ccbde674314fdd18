package run

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/internal/run/soak"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// newRunner returns a runner whose first server fails to start, once start has returned.
func newRunner(t *testing.T, start func()) *Runner {
	s, err := scenario.Load("smoke", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	folder, err := runfolder.Create(t.TempDir(), runfolder.Manifest{}, s)
	if err != nil {
		t.Fatal(err)
	}
	return New(folder, Config{Config: soak.Config{Log: hclog.NewNullLogger()}, StartNATS: func(_, _ string) (string, func(), error) {
		start()
		return "", nil, errors.New("no room for NATS")
	}})
}

func TestARunWhoseServerDoesNotStartHasAResult(t *testing.T) {
	found, err := newRunner(t, func() {}).Execute()
	if err != nil || found.Verdict != result.Inconclusive || !strings.Contains(found.Reasons[0], "no room for NATS") || found.Run.Scenario != "smoke" {
		t.Errorf("%+v, %v", found, err)
	}
}

func TestATerminatedRunDoesNotWaitForAServerThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runner, began := newRunner(t, func() { <-t.Context().Done() }), time.Now()
		go runner.Hurry()
		go runner.Hurry()
		go runner.Progress()
		found, err := runner.Execute()
		if err != nil || found.Verdict != result.Inconclusive || !strings.Contains(found.Reasons[0], "terminated") || time.Since(began) != hurryLimit {
			t.Errorf("after %v: %+v, %v", time.Since(began), found, err)
		}
	})
}
