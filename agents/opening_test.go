package agents

import (
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// longHolds returns when each task was granted that was then held for over four leases, and the latest that any lease was renewed.
func longHolds(b *bench) (began []time.Duration, latestRenewal time.Duration) {
	granted, leased := map[fabric.Key]time.Duration{}, map[fabric.Key]time.Duration{}
	for _, call := range b.calls {
		switch key := call.Task.Key; {
		case call.Err != nil || call.at > steady.Duration-3*testLease:
		case call.Op == fabric.OpClaimNext:
			granted[key], leased[key] = call.at, call.at
		case call.Op == fabric.OpHeartbeat:
			latestRenewal, leased[key] = max(latestRenewal, call.at-leased[key]), call.at
		case call.Op == fabric.OpComplete && call.at-granted[key] > 4*testLease:
			began = append(began, granted[key])
		}
	}
	return began, latestRenewal
}

func TestOneTaskIsHeldForSeveralLeases(t *testing.T) {
	after(t, testLoad(Mix{FinishLate: 1}, steady), func(t *testing.T, b *bench) {
		if began, latestRenewal := longHolds(b); len(began) != 1 || latestRenewal < testLease*85/100 {
			t.Errorf("long holds began at %v, and no lease was renewed after over %v", began, latestRenewal)
		}
	})
}

func TestAFirstActWaitsUntilAnAgentCanBeSpared(t *testing.T) {
	few, enough := Phase{Duration: 8 * time.Second, Agents: 3, Rate: 1}, Phase{Duration: 12 * time.Second, Agents: 4, Rate: 1}
	after(t, testLoad(Mix{FinishLate: 1}, few, enough), func(t *testing.T, b *bench) {
		if began, _ := longHolds(b); len(began) != 1 || began[0] < few.Duration {
			t.Errorf("long holds began at %v", began)
		}
	})
}
