package testserver

import (
	"errors"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/fabrictest"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

// Soak wants the checker to find no fault with the driver's outcomes and
// guarantees. Only the full soak is long enough to be sure of testing them all.
func Soak(t *testing.T, driver fabric.Driver, sample time.Duration) {
	t.Run("soak", func(t *testing.T) {
		if testenv.Full() {
			must(t, fabrictest.Soak(t.Context(), driver, fabrictest.SoakOptions{Agents: 200, Lease: 2 * time.Second, Duration: 30 * time.Second}))
			return
		}
		err := fabrictest.Soak(t.Context(), driver, fabrictest.SoakOptions{Duration: sample})
		if errors.Is(err, fabrictest.ErrViolated) || !errors.Is(err, fabrictest.ErrInconclusive) {
			must(t, err)
		}
	})
}
