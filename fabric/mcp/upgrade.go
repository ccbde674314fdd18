package mcp

import (
	"context"

	"github.com/leasesoak/leasesoak/fabric"
)

// UpgradeProfile completes the profile of a run that was begun before Prepare
// learned the server's refusals. Without them, every refusal would be unknown.
//
// Preparing again is safe beside the run's own tasks, since it calls only on probe
// tasks, by their ids. The rest of the profile stays as the run was begun with.
func (d *driver) UpgradeProfile(ctx context.Context, run fabric.Run, profile fabric.Profile) (fabric.Profile, error) {
	stored, err := d.surfaceOf(profile)
	// A run whose tasks lived in one process cannot go on, and Open says so.
	if err != nil || len(stored.Refusals) > 0 || stored.Host != "" {
		return profile, err
	}
	fresh, err := d.Prepare(ctx, run)
	if err != nil {
		return profile, err
	}
	learned, err := d.surfaceOf(fresh)
	if err != nil {
		return profile, err
	}
	upgraded := *stored
	upgraded.Refusals, upgraded.Missing, upgraded.Mirrors = learned.Refusals, learned.Missing, learned.Mirrors
	profile.Learned = upgraded.encode()
	return profile, nil
}
