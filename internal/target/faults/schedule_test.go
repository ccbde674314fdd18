package faults

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/leasesoak/leasesoak/internal/sys/units"
)

const lease = time.Second

func leases(count float64) units.Span { return units.Span{Leases: count} }

func scheduleOf(length float64, faults ...Fault) Schedule {
	return Schedule{Faults: faults, Seed: 7, Lease: lease, Duration: leases(length).Of(lease), HasNetwork: true, Processes: []Process{{Name: "a"}, {Name: "b"}}}
}

// plan lists a run's faults, where each takes the given time to heal.
func plan(s Schedule, healing time.Duration) []Planned {
	var all []Planned
	for fault, ok := s.Next(0, nil); ok; fault, ok = s.Next(fault.At+fault.For+healing, &fault) {
		all = append(all, fault)
	}
	return all
}

func TestAnOverlappingFaultNeitherWaitsNorIsWaitedFor(t *testing.T) {
	s := scheduleOf(10, Fault{Kind: Pause, At: leases(1), For: leases(3), Overlap: true}, Fault{Kind: Reset, At: leases(2), For: leases(1)}, Fault{Kind: Kill, At: leases(2)})
	starts := func() (all []string) {
		for _, s.Lane = range s.Lanes() {
			for _, fault := range plan(s, 0) {
				all = append(all, fmt.Sprint(fault.Kind, " ", fault.At))
			}
		}
		return all
	}
	if got := starts(); !slices.Equal(got, []string{"reset 2s", "kill 4s", "pause 1s"}) {
		t.Errorf("with one that may overlap: %q", got)
	}
	if s.Overlap = true; !slices.Equal(starts(), []string{"pause 1s", "reset 2s", "kill 2s"}) {
		t.Errorf("with all: %q", starts())
	}
}

func TestSchedule(t *testing.T) {
	reset := Fault{Kind: Reset, At: leases(2), For: leases(1), Share: 0.5}
	kill := Fault{Kind: Kill, At: leases(2), Process: "b"}
	pause := Fault{Kind: Pause, At: leases(1), Every: leases(4), For: leases(1.5), Process: "a"}
	for name, test := range map[string]struct {
		scenario Schedule
		healing  time.Duration
		want     []string
	}{
		"a clash is put off":        {scheduleOf(10, reset, kill), 0, []string{"2s reset 50% of agents for 1s", "4s kill b"}},
		"slow healing drops none":   {scheduleOf(10, reset, kill), 3 * lease, []string{"2s reset 50% of agents for 1s", "6s kill b"}},
		"the last lease is calm":    {scheduleOf(11, pause), 0, []string{"1s pause a for 1.5s", "5s pause a for 1.5s"}},
		"repeats do not pile up":    {scheduleOf(20, pause), 12 * lease, []string{"1s pause a for 1.5s", "14.5s pause a for 1.5s"}},
		"a long one hides no short": {scheduleOf(3.5, reset, kill), 0, []string{"2s kill b"}},
	} {
		var got []string
		for _, fault := range plan(test.scenario, test.healing) {
			got = append(got, fmt.Sprint(fault.At, " ", fault))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestFaultsRunOneAtATimeAndEndInTime(t *testing.T) {
	span := rapid.Map(rapid.IntRange(0, 40), func(quarters int) units.Span { return leases(float64(quarters) / 4) })
	kind := rapid.SampledFrom(slices.Concat(networkKinds, processKinds, []Kind{Random}))
	spec := rapid.Custom(func(t *rapid.T) Fault {
		return Fault{Kind: kind.Draw(t, "kind"), At: span.Draw(t, "at"), Every: span.Draw(t, "every"), For: span.Draw(t, "for")}
	})
	rapid.Check(t, func(t *rapid.T) {
		s := scheduleOf(200, rapid.SliceOfN(spec, 1, 4).Draw(t, "faults")...)
		all, free, runs := plan(s, 0), time.Duration(0), map[int]int{}
		for i, fault := range all {
			if fault.Index != i || fault.At < free || fault.At+fault.For > 199*lease {
				t.Fatalf("fault %d is %+v, and the one before ends at %s", i, fault, free)
			}
			free = fault.At + fault.For
			runs[fault.Spec]++
		}
		for i, given := range s.Faults {
			if once := given.Every == (units.Span{}); once && runs[i] != 1 || !once && runs[i] < 2 {
				t.Fatalf("faults[%d] ran %d times", i, runs[i])
			}
		}
		if !reflect.DeepEqual(all, plan(s, 0)) {
			t.Fatal("the same seed gave another plan")
		}
	})
}

func TestRandomDealsEveryKindThatTheTargetAllows(t *testing.T) {
	s := scheduleOf(100, Fault{Kind: Random, Every: leases(5)})
	expect := func(want []Kind) {
		t.Helper()
		all := plan(s, 0)
		for _, kind := range want {
			if !slices.ContainsFunc(all[:len(want)], func(p Planned) bool { return p.Kind == kind }) {
				t.Errorf("no %s in %v", kind, all[:len(want)])
			}
		}
		if slices.ContainsFunc(all, func(p Planned) bool { return !slices.Contains(want, p.Kind) }) {
			t.Errorf("%v has more than %v", all, want)
		}
	}
	expect(slices.Concat(networkKinds, processKinds))
	first := plan(s, 0)
	if s.Seed++; reflect.DeepEqual(first, plan(s, 0)) {
		t.Error("the seed changes nothing")
	}
	s.HasNetwork = false
	expect(processKinds)
	s.Processes = nil
	expect(nil)
}

func TestNextJumpsFarAhead(t *testing.T) {
	const year = 365 * 24 * time.Hour
	s := scheduleOf(1e8, Fault{Kind: Kill, Every: units.Span{Fixed: time.Millisecond}})
	if fault, ok := s.Next(year, nil); !ok || fault.At < year || fault.At > year+2*time.Millisecond || !fault.Restarts {
		t.Fatalf("got %+v, %v", fault, ok)
	}
}

func TestPlannedSurvivesEncoding(t *testing.T) {
	for _, fault := range plan(scheduleOf(40, Fault{Kind: Random, Every: leases(5)}), 0) {
		var viaJSON, viaGob Planned
		var wire bytes.Buffer
		text, _ := json.Marshal(fault)
		_ = json.Unmarshal(text, &viaJSON)
		_ = gob.NewEncoder(&wire).Encode(fault)
		_ = gob.NewDecoder(&wire).Decode(&viaGob)
		if !reflect.DeepEqual(fault, viaJSON) || !reflect.DeepEqual(fault, viaGob) {
			t.Errorf("%#v became %#v and %#v", fault, viaJSON, viaGob)
		}
	}
}

func TestShareHoldsForFewAgents(t *testing.T) {
	for index := range 50 {
		affected := 0.0
		for agent := range 20 {
			if (Planned{Index: index, Share: 0.3}).Affects(agent) {
				affected++
			}
		}
		if math.Abs(affected-6) > 2 {
			t.Errorf("fault %d strikes %v of 20 agents, want about 6", index, affected)
		}
	}
}
