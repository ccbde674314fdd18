package agents

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

var hill = Load{Phases: []Phase{
	{Name: "up", Duration: 10 * time.Second, Agents: 100, Rate: 40, Ramp: true},
	{Name: "level", Duration: 5 * time.Second, Agents: 100, Rate: 40},
	{Name: "flood", Duration: 5 * time.Second, Agents: 10, Rate: MaxRate},
	{Name: "again", Duration: time.Second, Agents: 50, Rate: 20},
	{Name: "down", Duration: 10 * time.Second, Agents: 10, Rate: 2, Ramp: true},
}}

func TestScheduleIsTheInverseOfTheTasksDue(t *testing.T) {
	const total = 200 + 200 + 20 + 110
	if got := hill.tasksBy(time.Hour); math.Abs(got-total) > 1e-6 {
		t.Fatalf("%v tasks in all, want %d", got, total)
	}
	for n := range total {
		due, scheduled := hill.due(n)
		if by := hill.tasksBy(due); !scheduled || math.Abs(by-float64(n)) > 1e-6 {
			t.Fatalf("task %d is due at %v (%v), by when %v are", n, due, scheduled, by)
		}
	}
	if due, scheduled := hill.due(total + 1); scheduled {
		t.Errorf("a task past the last is due at %v", due)
	}
}

func TestRampsMoveEvenly(t *testing.T) {
	for at, want := range map[time.Duration]Phase{
		5 * time.Second:  {Name: "up", Agents: 50, Rate: 20},
		12 * time.Second: {Name: "level", Agents: 100, Rate: 40},
		26 * time.Second: {Name: "down", Agents: 30, Rate: 11},
	} {
		if got, on := hill.At(at); !on || got.Name != want.Name || got.Agents != want.Agents || got.Rate != want.Rate {
			t.Errorf("at %v: %+v, want %+v", at, got, want)
		}
	}
	if _, on := hill.At(31 * time.Second); on {
		t.Error("the load is still on at its end")
	}
}

func TestCohortsShareTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		done := make(chan error)
		for position := range 3 {
			config := b.config(testLoad(Mix{Finish: 1}, Phase{Duration: 10 * time.Second, Agents: 20, Rate: 10}))
			config.Position, config.Cohorts, config.Keys.Number = position, 3, uint64(position+1)*1000
			go func() { done <- New(config).Run(t.Context()) }()
		}
		for range 3 {
			if err := <-done; err != nil {
				t.Fatal(err)
			}
		}
		creates := b.matching(fabric.OpCreate, fabric.OK)
		if len(creates) != 100 {
			t.Fatalf("%d creates, want 100", len(creates))
		}
		for n, create := range creates {
			if want := time.Duration(n)*100*time.Millisecond + serviceTime; (create.at - want).Abs() > time.Microsecond {
				t.Fatalf("create %d ended at %v, want %v", n, create.at, want)
			}
		}
	})
}

func TestAStallDelaysCreatesButDropsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		b.stallFrom, b.stallTo = 3*time.Second, 5*time.Second
		if err := New(b.config(testLoad(Mix{Finish: 1}, Phase{Duration: 10 * time.Second, Agents: 4, Rate: 50}))).Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		creates, overASecond := b.matching(fabric.OpCreate, fabric.OK), 0
		for _, create := range creates {
			if create.Behind > time.Second {
				overASecond++
			}
			if create.Lag > time.Millisecond {
				t.Fatalf("the wait for the target was blamed on the generator: %+v", create)
			}
		}
		// Of the 50 due in the stall's first second, 8 found a creator and started on time.
		if len(creates) != 500 || overASecond < 42 {
			t.Errorf("%d creates, of which %d were over a second behind", len(creates), overASecond)
		}
	})
}

func TestCreatesThatNeverStartAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		b.stallFrom, b.stallTo = 2*time.Second, 5*time.Second
		if err := New(b.config(testLoad(Mix{Finish: 1}, Phase{Duration: 4 * time.Second, Agents: 4, Rate: 50}))).Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		if sent := len(b.matching(fabric.OpCreate, fabric.OK)); b.missed < 90 || sent+b.missed != 200 {
			t.Errorf("%d sent and %d missed, of 200", sent, b.missed)
		}
	})
}
