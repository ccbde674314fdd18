package preflight

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

var errStarting = errors.New("the database system is starting up")

// slowStarter fails to prepare until it is up.
type slowStarter struct {
	fabric.Driver
	up time.Time
}

func (s slowStarter) Prepare(context.Context, fabric.Run) (fabric.Profile, error) {
	if time.Now().Before(s.up) {
		return fabric.Profile{}, errStarting
	}
	return fabric.Profile{Consumers: 1}, nil
}

func TestOnlyAStartedTargetHasTimeToWarmUp(t *testing.T) {
	for name, c := range map[string]struct {
		started     bool
		takes, wait time.Duration
		want        error
	}{
		"a moment":          {true, time.Millisecond, 20 * time.Millisecond, nil},
		"all of the time":   {true, warmUp, warmUp, nil},
		"for good":          {true, time.Hour, warmUp, errStarting},
		"not started by us": {false, time.Millisecond, 0, errStarting},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			target := &Target{Scenario: new(scenario.Scenario), driver: slowStarter{up: began.Add(c.takes)}}
			if c.started {
				target.warm = began.Add(warmUp)
			}
			if _, err := target.Prepare(t.Context(), "run"); !errors.Is(err, c.want) || time.Since(began) != c.wait {
				t.Errorf("%s: %v after %v", name, err, time.Since(began))
			}
		})
	}
}
