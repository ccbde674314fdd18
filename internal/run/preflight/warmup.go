package preflight

import (
	"context"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// warmUp is for how long a server whose port has just opened may turn clients away, as PostgreSQL
// does while it starts and Redis while it loads. A real error is reported that much later.
const warmUp = 3 * time.Second

// PrepareDriver calls a driver's Prepare, and does so again if that fails while the started processes are new.
func (t *Target) PrepareDriver(ctx context.Context, driver fabric.Driver, run fabric.Run) (fabric.Profile, error) {
	for pause := 20 * time.Millisecond; ; pause *= 2 {
		left := time.Until(t.warm)
		profile, err := driver.Prepare(ctx, run)
		if err == nil || left <= 0 || t.Fleet.Exited() != nil {
			return profile, err
		}
		select {
		case <-ctx.Done():
			return profile, err
		case <-time.After(min(pause, time.Until(t.warm))):
		}
	}
}
