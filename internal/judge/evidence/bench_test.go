package evidence

import (
	"testing"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
)

// BenchmarkRecord times each step of a record's way, beside the checker's own.
func BenchmarkRecord(b *testing.B) {
	const calls = 200_000
	ticks := ticksOf(traffic{rate: 50_000, calls: calls}.records())
	var batches [][]byte
	for _, tick := range ticks {
		batches = append(batches, history.AppendRecords(nil, tick.records))
	}
	step := func(name string, run func(b *testing.B)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run(b)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*calls), "ns/record")
		})
	}
	var buf []byte
	step("encode", func(*testing.B) {
		for _, tick := range ticks {
			buf = history.AppendRecords(buf[:0], tick.records)
		}
	})
	var records []history.Record
	step("decode", func(b *testing.B) {
		for _, batch := range batches {
			var err error
			records, err = history.DecodeRecords(batch, records[:0])
			ok(b, err)
		}
	})
	step("check", func(*testing.B) {
		checker := follower{check.New(testHeader)}
		for _, tick := range ticks {
			checker.Follow(tick.records, tick.watermark)
		}
	})
	step("store and check", func(b *testing.B) {
		_, l := create(b, Options{})
		play(b, l, ticks)
		ok(b, l.Finish())
	})
}
