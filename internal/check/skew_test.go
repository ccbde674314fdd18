package check_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
)

func randomSkews(seed uint64) (skews []history.Record) {
	random := rand.New(rand.NewPCG(seed, 3))
	for range 1 + random.IntN(3) {
		start, by := random.IntN(50), (1+random.IntN(25))*(2*random.IntN(2)-1)
		skews = append(skews, history.Record{Event: history.Clock, Start: ticks(start), End: ticks(start + random.IntN(20)), By: ticks(by)})
	}
	return skews
}

func TestAWallClockThatStepsIsAHazardAndNoFalseAlarm(t *testing.T) {
	var hazards, violations, unnoticed int
	for seed := range sample(5_000, 300_000) {
		header, records := simulate(seed, anySizeFor(seed), randomSkews(seed)...)
		report := judge(header, records)
		if len(broken(report)) > 0 {
			t.Fatalf("seed %d: %+v\n%s", seed, report.Witnesses[0].Sentence, asLines(t, header, records))
		}
		moved := slices.ContainsFunc(report.Witnesses, func(w check.Witness) bool { return w.Hazard == fabric.HazardClockMoved })
		header.Guarantees.MonotonicClock = true
		strict := len(broken(judge(header, records))) > 0
		switch {
		case moved && strict:
			hazards++
		case strict:
			unnoticed++
		}
		if strict {
			violations++
		}
	}
	// Merged states can hide a hazard, as they can a violation.
	if t.Logf("%d histories fail a monotonic clock; %d of them show the hazard", violations, hazards); violations < 500 || unnoticed > hazards/4 {
		t.Error("too few steps were felt")
	}
}

func TestSkewsSurviveAFileAndACheckpoint(t *testing.T) {
	for seed := range sample(40, 20_000) {
		header, records := simulate(seed, anySizeFor(seed), randomSkews(seed)...)
		c := check.New(header)
		for i := range records {
			if c.Add(&records[i]); i == len(records)*2/3 {
				saved, err := c.MarshalBinary()
				must(t, err)
				restored, err := check.Restore(saved)
				must(t, err)
				check.AssertSame(t, c, restored)
			}
		}
		if direct, read := judge(header, records), judgeAsFile(t, header, records); !slices.Equal(direct.Hazards, read.Hazards) {
			t.Fatalf("seed %d: %+v, and from a file %+v", seed, direct.Hazards, read.Hazards)
		}
	}
}
