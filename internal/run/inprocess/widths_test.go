package inprocess_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

// uneven holds each request back for a random time, as a network does.
func uneven(mean time.Duration, seed uint64) func(http.Handler) http.Handler {
	var mutex sync.Mutex
	random := rand.New(rand.NewPCG(seed, 7))
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mutex.Lock()
			wait := time.Duration(random.ExpFloat64() * float64(mean))
			mutex.Unlock()
			time.Sleep(wait)
			next.ServeHTTP(w, r)
		})
	}
}

const ambushes = 200

// ambushed returns how many of the ambushes broke an invariant.
func ambushed(t *testing.T, window, jitter time.Duration, seed uint64) uint64 {
	load := func(lease time.Duration) agents.Load {
		// The races of the last lease are cut short.
		return agents.Load{
			Phases: []agents.Phase{{Duration: 6 * lease}}, Heartbeat: lease / 3, Timeout: 5 * time.Second,
			Mix: agents.Mix{Finish: 1}, Races: agents.Races{Rate: ambushes / 5, Rivals: 4, Ambush: 1},
		}
	}
	return trial{seed: seed, load: load, flaws: []string{"expiry-race"}, window: window, layer: uneven(jitter, seed), protocol: "legacy"}.soak(t).ViolatingTasks
}

// Half of the ambushes are heartbeats, and only those have the flaw.
func TestAmbushesMeetWindowsOfAnyWidth(t *testing.T) {
	const narrowest, calm = 100 * time.Microsecond, 20 * time.Microsecond
	windows, jitters, runs := []time.Duration{narrowest, 50 * ms}, []time.Duration{calm}, uint64(1)
	if testenv.Full() {
		windows, jitters, runs = []time.Duration{narrowest, 3 * narrowest, ms, 10 * ms, 50 * ms}, []time.Duration{calm, 10 * calm, 3 * ms}, 3
	}
	for _, jitter := range jitters {
		for _, window := range windows {
			t.Run(fmt.Sprintf("%v among delays of %v", window, jitter), func(t *testing.T) {
				t.Parallel()
				var hits uint64
				for seed := range runs {
					hits += ambushed(t, window, jitter, seed)
				}
				share := float64(hits) / float64(runs*ambushes)
				if t.Logf("%.1f%% of ambushes break an invariant", 100*share); window >= 3*jitter && share < 0.08 {
					t.Error("that is too few")
				}
			})
		}
	}
}
