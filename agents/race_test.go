package agents

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

func raceLoad(races Races) Load {
	load := testLoad(Mix{Finish: 1}, Phase{Duration: 20 * time.Second})
	load.Races = races
	return load
}

func TestStampedesFireTogetherFromDifferentEndpoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		config := b.config(raceLoad(Races{Rate: 1, Rivals: 3, Stampede: 1}))
		config.Endpoints = 4
		if err := New(config).Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		byTask := map[string][]recorded{}
		for _, call := range b.calls {
			if call.Cued {
				byTask[call.Task.ID] = append(byTask[call.Task.ID], call)
			}
		}
		if len(byTask) != 20 {
			t.Fatalf("%d races, want 20", len(byTask))
		}
		for task, claims := range byTask {
			endpoints := map[int]bool{}
			for _, claim := range claims {
				if endpoints[b.numbers[claim.who]%4] = true; claim.at != claims[0].at {
					t.Errorf("task %s was claimed at %v and %v", task, claim.at, claims[0].at)
				}
			}
			if len(claims) != 4 || len(endpoints) != 4 {
				t.Errorf("task %s had %d claims through %d endpoints", task, len(claims), len(endpoints))
			}
		}
	})
}

func TestAmbushesFindWhereLeasesReallyEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		b.grace = 30 * time.Millisecond
		if err := New(b.config(raceLoad(Races{Rate: 40, Rivals: 1, Ambush: 1}))).Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		grantedAt := map[string]time.Duration{}
		var misses []time.Duration
		for _, call := range b.calls {
			switch {
			case call.Op == fabric.OpClaim && !call.Cued:
				grantedAt[call.Task.ID] = call.at
			case call.Op != fabric.OpClaim && call.Cued && call.at > 15*time.Second:
				misses = append(misses, (call.at - grantedAt[call.Task.ID] - testLease - b.grace).Abs())
			}
		}
		if slices.Sort(misses); misses[len(misses)/2] > time.Millisecond {
			t.Errorf("the holder's calls miss the real end of the lease by %v at the median", misses[len(misses)/2])
		}
	})
}
