package check_test

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
)

// troubled returns a simulated history with wrong answers, and at times steps of the clock and a late call.
func troubled(seed uint64) (history.Header, []history.Record) {
	s := anySizeFor(seed)
	if seed%3 == 0 {
		// With more tasks than agents, calls are more often alone.
		s.tasks, s.agents, s.calls, s.whole = 24, 6, 200, true
	}
	var skews []history.Record
	if seed%5 == 0 {
		skews = randomSkews(seed)
	}
	header, records := simulate(seed, s, skews...)
	if flip(seed, records); s.extras != 0 {
		flipExtra(seed, s.tasks, records)
	}
	if late := rand.New(rand.NewPCG(seed, 4)).IntN(4 * len(records)); late < len(records)/2 {
		records = slices.Concat(records[:late], records[late+1:2*late+1], records[late:late+1], records[2*late+1:])
	}
	return header, records
}

// troubledLoad is long enough for tasks to retire and be met again. Some are lost, and polls run dry now and then.
func troubledLoad(seed uint64, calls int) (history.Header, []history.Record) {
	random := rand.New(rand.NewPCG(seed, 5))
	load := newLoad(20 + random.IntN(200))
	load.queue = seed%2 == 1
	header := load.header()
	header.Features &^= fabric.FeaturePriority * fabric.Features(seed/2%2)
	header.Guarantees.OfferWithin, header.Guarantees.RequestLifetime = time.Duration(seed%3)*time.Millisecond, 2*time.Millisecond
	lease := time.Duration(len(load.lanes)) * 30 * time.Microsecond
	anyTask := func() history.TaskID {
		return load.id(load.created - random.Uint64N(min(load.created, 50<<random.IntN(7))))
	}
	var records []history.Record
	var dryUntil time.Duration
	load.run(calls, func(next *history.Record) {
		r := *next
		if r.End = r.Start + time.Duration(random.IntN(200))*time.Microsecond; r.Lease > 0 {
			r.Lease, r.Deadline, r.DeadlineStep = lease, r.End+lease+r.Start/(50*time.Millisecond)*time.Second, time.Microsecond
		}
		if random.IntN(3) > 0 {
			r.Options = nil
		} else if o := r.Options; o != nil {
			// Tasks that are created at about the same time share a name.
			name := strconv.FormatUint(load.created/40, 10)
			o.Group, o.Unique, o.Priority = name[:min(len(name), 9*len(o.Group))], name[:min(len(name), 9*len(o.Unique))], o.Priority*random.IntN(2)
		}
		extra := history.Record{Start: r.Start, End: r.End, Agent: 1, Task: anyTask(), Op: fabric.OpCreate, Outcome: fabric.OK}
		switch chance := random.IntN(3000); {
		case chance < 2:
			dryUntil = r.Start + 4*lease
		case chance < 3:
			records = append(records, history.Record{Event: history.Fault, Start: r.Start, End: r.End})
		case chance < 5:
			r.Outcome = fabric.Unknown
		case chance < 8:
			r.Task = extra.Task
		case chance < 10:
			lease += lease / 4
		case chance < 100:
			records = append(records, extra)
		case chance < 200:
			extra.Op, extra.Outcome, extra.Lease = fabric.OpClaim, fabric.Refused, lease
			records = append(records, extra)
		}
		if r.Op == fabric.OpClaimNext && r.Start < dryUntil && random.IntN(200) > 0 {
			r = history.Record{Start: r.Start, End: r.End, Agent: r.Agent, Op: r.Op, Outcome: fabric.Empty}
		}
		records = append(records, r)
	})
	return header, records
}

// waited is a call of OnWait.
type waited struct {
	kind       check.Wait
	at, length time.Duration
}

// splitting compares checkers that split their work with one that takes every call through the four steps.
type splitting struct {
	*testing.T
	calls, shortCuts int
	found            map[string]bool
}

func (s *splitting) compare(seed uint64, header history.Header, records []history.Record, most int, inFull bool) {
	random := rand.New(rand.NewPCG(seed, 6))
	size := 2 + random.IntN(most)
	plain, split := check.New(header).Split(1, 0, 0), check.New(header).Split(1+random.IntN(5), size, 1+size>>random.IntN(6))
	var want, got []waited
	plain.OnWait(func(kind check.Wait, at, length time.Duration) { want = append(want, waited{kind, at, length}) })
	split.OnWait(func(kind check.Wait, at, length time.Duration) { got = append(got, waited{kind, at, length}) })
	for some := range slices.Chunk(records, size) {
		feed(plain, some)
		split.AddAll(some)
		s.calls, s.shortCuts = s.calls+len(some), s.shortCuts+split.ShortCuts()
		if plain.StatsAfresh() != split.Stats() {
			s.Fatalf("seed %d: got %+v, want %+v", seed, split.Stats(), plain.Stats())
		}
	}
	if inFull {
		check.AssertSame(s.T, plain, split)
	}
	plain.Finish()
	split.Finish()
	report := plain.Report()
	if !reflect.DeepEqual(split.Report(), report) || !slices.Equal(got, want) || !slices.Equal(split.Unfinished(), plain.Unfinished()) {
		s.Fatalf("seed %d:\n got %+v\nwant %+v", seed, split.Report(), report)
	}
	for _, w := range report.Witnesses {
		s.found[w.Invariant+w.Hazard] = true
	}
}

func (s *splitting) expect(share float64, kinds int) {
	s.Logf("%d of %d calls took the short cut, beside %v", s.shortCuts, s.calls, slices.Sorted(maps.Keys(s.found)))
	if float64(s.shortCuts) < share*float64(s.calls) || len(s.found) < kinds {
		s.Error("that tests too little")
	}
}

func TestTheNumberOfCoresChangesNothing(t *testing.T) {
	t.Run("simulated", func(t *testing.T) {
		t.Parallel()
		s := splitting{T: t, found: map[string]bool{}}
		for seed := range sample(400, 100_000) {
			header, records := troubled(seed)
			s.compare(seed, header, records, 60, seed%40 == 0)
		}
		s.expect(0.02, 16)
	})
	t.Run("under load", func(t *testing.T) {
		t.Parallel()
		s := splitting{T: t, found: map[string]bool{}}
		for seed := range sample(18, 600) {
			header, records := troubledLoad(seed, 8000)
			s.compare(seed, header, records, 1000, seed%20 == 19)
		}
		s.expect(0.2, 8)
	})
}

func TestACheckpointInPartsIsOfTheMomentItWasBegun(t *testing.T) {
	for seed := range sample(20, 5000) {
		header, records := troubled(seed)
		step := 3
		if seed%50 < 1 {
			header, records = troubledLoad(seed/50, 8000)
			step = 300
		}
		before, after := records[:len(records)/2], records[len(records)/2:]
		going, stopped := check.New(header).Split(3, step, 1+step/4), check.New(header)
		going.AddAll(before)
		stopped.AddAll(before)
		saving, first, err := going.Save(0)
		must(t, err)
		again, err := check.Restore(first)
		must(t, err)
		for rest := after; !saving.Done() || len(rest) > 0; rest = rest[min(step, len(rest)):] {
			if going.AddAll(rest[:min(step, len(rest))]); !saving.Done() {
				part, err := saving.Next(step / 3).Encode()
				must(t, err)
				must(t, again.RestoreNext(part))
			}
		}
		check.AssertSame(t, stopped, again)
		if again.AddAll(after); !reflect.DeepEqual(again.Report(), going.Report()) {
			t.Fatalf("seed %d:\n got %+v\nwant %+v", seed, again.Report(), going.Report())
		}
	}
}
