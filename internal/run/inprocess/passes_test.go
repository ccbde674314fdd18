package inprocess_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/inprocess"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

const ms = time.Millisecond

var (
	periods = []time.Duration{50 * ms, 250 * ms, time.Second, 3 * time.Second}
	leases  = []time.Duration{time.Second, 2 * time.Second}
)

// staleRead is a table with a pass that acts on an old read. The pass is given its timing.
type staleRead struct {
	name  string
	build func(timing pass) *table
}

func (p pass) doing(reads, repeats condition, sets fabric.Status) pass {
	p.reads, p.repeats, p.sets = reads, repeats, sets
	return p
}

func (p pass) reaping(repeats condition) pass { return p.doing(isLapsed, repeats, fabric.StatusOpen) }

func reaped(repeats condition, lacks ...fabric.Op) func(pass) *table {
	return func(timing pass) *table {
		return &table{passes: []pass{timing.reaping(repeats)}, lacks: append(lacks, fabric.OpClaim)}
	}
}

// bypassed has a claim that takes lapsed tasks itself, beside a reaper.
func bypassed(by fabric.Op) func(pass) *table {
	return func(timing pass) *table {
		// Without these calls, no late holder can be what meets the pass.
		return &table{passes: []pass{timing.reaping(isClaimed)}, takesOverdue: []fabric.Op{by}, lacks: []fabric.Op{fabric.OpHeartbeat, fabric.OpRelease, fabric.OpFail}}
	}
}

func promoted(by fabric.Op) func(pass) *table {
	return func(timing pass) *table {
		return &table{passes: []pass{timing.reaping(isLapsed), timing.doing(isDue, anyRow, fabric.StatusOpen)}, delays: true, takesOverdue: []fabric.Op{by}}
	}
}

var blindReaper = staleRead{"reaper", reaped(anyRow)}

var staleReads = []staleRead{
	blindReaper,
	{"reaper against complete", reaped(isPast, fabric.OpRelease, fabric.OpFail)},
	{"reaper against heartbeat", reaped(isClaimed, fabric.OpRelease, fabric.OpFail)},
	{"reaper against release", reaped(isClaimed, fabric.OpHeartbeat, fabric.OpFail)},
	{"reaper against fail", reaped(isClaimed, fabric.OpHeartbeat, fabric.OpRelease)},
	{"reaper against claim", bypassed(fabric.OpClaim)},
	{"reaper against claim_next", bypassed(fabric.OpClaimNext)},
	{"promoter against claim", promoted(fabric.OpClaim)},
	{"promoter against claim_next", promoted(fabric.OpClaimNext)},
	{"dead-letter mover", func(timing pass) *table {
		return &table{passes: []pass{timing.reaping(isLapsed), timing.doing(isDeadLetter, anyRow, fabric.StatusDead)}, attempts: 3}
	}},
	{"reaper with a grace", func(timing pass) *table {
		longLapsed := func(t *table, r *tableRow) bool { return isLapsed(t, r) && time.Since(r.until) > 400*ms }
		return &table{passes: []pass{timing.doing(longLapsed, anyRow, fabric.StatusOpen)}, lacks: []fabric.Op{fabric.OpClaim}}
	}},
	{"reaper on a starved machine", func(timing pass) *table {
		starved := blindReaper.build(timing)
		starved.starved = true
		return starved
	}},
	{"reaper at random times", func(timing pass) *table {
		timing.jitter = 0.25
		return blindReaper.build(timing)
	}},
}

// mended has every pass repeat its condition.
func (t *table) mended() *table {
	for i := range t.passes {
		t.passes[i].repeats = t.passes[i].reads
	}
	return t
}

// defaultRun is what leasesoak run does when it is given only a target and a lease.
func defaultRun(t *testing.T, target *table, lease time.Duration, seed uint64) *result.Result {
	defaults, err := scenario.Parse("default", []byte("format: 1"), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return soakTable(t, target, lease, seed, func(lease time.Duration) agents.Load { return cohort.LoadOf(defaults, lease) })
}

func soakTable(t *testing.T, target *table, lease time.Duration, seed uint64, load func(time.Duration) agents.Load) (found *result.Result) {
	target.random = rand.New(rand.NewPCG(seed, 1))
	synctest.Test(t, func(t *testing.T) {
		var err error
		if found, err = inprocess.Soak(t.Context(), target, inprocess.Config{Run: fabric.Run{ID: "test", Lease: lease}, Seed: seed, Load: load}); err != nil {
			t.Fatal(err)
		}
	})
	return found
}

func (s staleRead) caught(t *testing.T, timing pass, lease time.Duration, runs int) (caught int) {
	for seed := range uint64(runs) {
		if defaultRun(t, s.build(timing), lease, seed).Verdict == result.Fail {
			caught++
		}
	}
	return caught
}

// A pass is caught by aim and by luck, so these tests leave room for a miss.
func TestADefaultRunCatchesAReaperThatDoesNotLookAgain(t *testing.T) {
	t.Parallel()
	runs, caught := 0, 0
	for _, lease := range leases {
		for _, period := range periods {
			for _, wait := range []time.Duration{5 * ms, 100 * ms} {
				runs++
				caught += blindReaper.caught(t, pass{period: period, wait: wait}, lease, 1)
			}
		}
	}
	if caught < runs-2 {
		t.Errorf("%d of %d runs fail", caught, runs)
	}
}

func TestADefaultRunTellsAStaleReadFromItsCure(t *testing.T) {
	timing := pass{period: 200 * ms, wait: 40 * ms}
	for _, s := range staleReads {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			fails := func(seed uint64) bool {
				return defaultRun(t, s.build(timing), time.Second, seed).Verdict == result.Fail
			}
			if !slices.ContainsFunc([]uint64{1, 2, 3, 4, 5}, fails) {
				t.Error("no run fails")
			}
			if found := defaultRun(t, s.build(timing).mended(), time.Second, 1); found.Verdict != result.Pass {
				t.Errorf("once mended: %v, %+v", found.Reasons, found.Witnesses)
			}
		})
	}
}

func TestStaleReadsAtEveryPeriodAndWait(t *testing.T) {
	testenv.OnlyInFull(t, "it makes thousands of runs")
	const runs = 10
	for _, s := range staleReads {
		for _, wait := range []time.Duration{2 * ms, 20 * ms, 200 * ms} {
			t.Run(fmt.Sprintf("%s/%v", s.name, wait), func(t *testing.T) {
				t.Parallel()
				var caught []int
				for _, period := range periods {
					timing, sum := pass{period: period, wait: wait}, 0
					for _, lease := range leases {
						sum += s.caught(t, timing, lease, runs/len(leases))
						if found := defaultRun(t, s.build(timing).mended(), lease, 1); found.Verdict != result.Pass {
							t.Errorf("mended, every %v: %v", period, found.Reasons)
						}
					}
					caught = append(caught, sum)
				}
				t.Logf("%s, waiting %v: every %v, %v of %d runs fail", s.name, wait, periods, caught, runs)
				if s.name == blindReaper.name && wait >= 20*ms && slices.Min(caught) < runs-1 {
					t.Error("that is too few")
				}
			})
		}
	}
}
