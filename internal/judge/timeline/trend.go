package timeline

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/leasesoak/leasesoak/internal/result"
)

const (
	// warmUpShare of the steady load is left out: caches, pools and heaps fill then.
	warmUpShare = 0.2
	// A series is cut into blocks, each of at least leastBlock points.
	blocks     = 6
	leastBlock = 5
)

// measure is something that should not keep growing under steady load.
type measure struct {
	name string
	// read returns false for a stretch that has no value.
	read func(stretch) (float64, bool)
	// quantile picks a block's level. It is low, because faults, pauses and
	// garbage not yet collected only ever add.
	quantile float64
	// Growth below either leastShare of the first level, or least, is not flagged.
	leastShare, least float64
	show              func(float64) string
}

func measures() []measure {
	showMillis := func(ms float64) string { return humanize.FtoaWithDigits(ms, 2) + "ms" }
	percentile := func(percent float64) func(stretch) (float64, bool) {
		return func(s stretch) (float64, bool) { return result.Millis(s.Latency.Percentile(percent)), s.Calls > 0 }
	}
	return []measure{
		{"median latency", percentile(50), 0.25, 0.3, 0.5, showMillis},
		{"p99 latency", percentile(99), 0.25, 1, 5, showMillis},
		{
			"backlog", func(s stretch) (float64, bool) { return s.BacklogSum / float64(s.Seconds), true },
			0.25, 0.25, 30, func(tasks float64) string { return humanize.Comma(int64(tasks)) + " tasks" },
		},
		{
			"target memory", func(s stretch) (float64, bool) { return float64(s.MemoryFloor), s.MemoryFloor > 0 },
			0, 0.1, 10e6, func(bytes float64) string { return humanize.Bytes(uint64(bytes)) },
		},
	}
}

// Trends says of latency, backlog and the target's memory whether each kept
// growing while the load that was asked for stayed the same.
func (t *Timeline) Trends() []result.Trend {
	steady := t.steady()
	var trends []result.Trend
	for _, m := range measures() {
		if slices.ContainsFunc(t.stretches, func(s stretch) bool { _, known := m.read(s); return known }) {
			trends = append(trends, m.trend(steady, t.width))
		}
	}
	return trends
}

// steady returns the stretches at the load that was held longest, after warm-up.
func (t *Timeline) steady() []stretch {
	byLoad := map[load][]stretch{}
	var longest []stretch
	for _, s := range t.stretches {
		if s.Varied || s.Seconds < t.width {
			continue
		}
		byLoad[s.Asked] = append(byLoad[s.Asked], s)
		if len(byLoad[s.Asked]) > len(longest) {
			longest = byLoad[s.Asked]
		}
	}
	return longest[int(warmUpShare*float64(len(longest))):]
}

func (m measure) trend(steady []stretch, width int) result.Trend {
	var values []float64
	for _, s := range steady {
		if value, known := m.read(s); known {
			values = append(values, value)
		}
	}
	length := func(points int) time.Duration { return time.Duration(points*width) * time.Second }
	if len(values) < blocks*leastBlock {
		return result.Trend{Name: m.name, Detail: fmt.Sprintf("too short to tell: %s of steady load after warm-up, and %s are needed",
			length(len(values)), length(blocks*leastBlock))}
	}
	levels, judged := m.levels(values), len(values)
	growing := m.keepsGrowing(levels, levelNoise(values))
	// Growth that sets in late must also leave the earlier range, which the rising
	// edge of one slow sawtooth does not.
	if early, late := values[:len(values)/2], values[len(values)/2:]; !growing && len(late) >= blocks*leastBlock {
		if lateLevels := m.levels(late); m.keepsGrowing(lateLevels, levelNoise(late)) && lateLevels[blocks-1] > quantile(early, 0.95) {
			levels, judged, growing = lateLevels, len(late), true
		}
	}
	finding := map[bool]string{true: "kept growing", false: "no sustained growth"}[growing]
	return result.Trend{Name: m.name, Growing: growing, Detail: fmt.Sprintf("%s: from %s to %s over %s of steady load",
		finding, m.show(levels[0]), m.show(levels[blocks-1]), length(judged))}
}

func (m measure) levels(values []float64) (levels [blocks]float64) {
	for i := range levels {
		levels[i] = quantile(values[i*len(values)/blocks:(i+1)*len(values)/blocks], m.quantile)
	}
	return levels
}

// keepsGrowing tells growth from noise, from a single step and from a climb
// that has levelled off.
func (m measure) keepsGrowing(levels [blocks]float64, noise float64) bool {
	growth := levels[blocks-1] - levels[0]
	if growth < m.least || growth < m.leastShare*levels[0] {
		return false
	}
	rises := 0
	for i := 1; i < blocks; i++ {
		step := (levels[i] - levels[i-1]) / growth
		if step < -0.1 {
			return false
		}
		if step > 0.05 {
			rises++
		}
	}
	// A straight line gains two fifths of its growth over the last two steps.
	return rises >= blocks-2 && levels[blocks-1]-levels[blocks-3] >= max(growth/5, noise)
}

// levelNoise is how far apart two blocks' levels could be by chance. The usual
// step between neighbours is about one standard deviation, whatever the trend,
// and three standard errors of a gap between quartiles are about six of those over √n.
func levelNoise(values []float64) float64 {
	steps := make([]float64, len(values)-1)
	for i := range steps {
		steps[i] = math.Abs(values[i+1] - values[i])
	}
	return 6 * quantile(steps, 0.5) / math.Sqrt(float64(len(values))/blocks)
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1))]
}
