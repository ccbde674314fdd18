package record

import (
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/latency"
)

// Batch is what a cohort recorded over a short time.
type Batch struct {
	// Records are in the order in which they ended.
	Records []history.Record
	// Watermark promises that every record with an earlier start is in this
	// batch or one before it.
	Watermark time.Duration
	Tallies   []SecondTally
	// Errors and WireFaults count causes, and LastError is the latest in full.
	Errors, WireFaults Texts
	LastError          string
	// ClockError is the most that a call was widened by on each side.
	ClockError time.Duration
	// Unresolved is when the last call of unknown outcome can have taken effect.
	Unresolved time.Duration
}

// SecondTally is the calls that ended in one second under load.
type SecondTally struct {
	Second int
	Tally  *latency.Tally
}

// Texts counts texts. It keeps a bounded number of them and an exact total.
type Texts map[string]uint64

const (
	maxTexts   = 32
	otherTexts = "(other)"
)

// Add counts a text, or "(other)" once there are too many.
func (t *Texts) Add(text string, count uint64) {
	if *t == nil {
		*t = Texts{}
	}
	if _, known := (*t)[text]; !known && len(*t) >= maxTexts {
		text = otherTexts
	}
	(*t)[text] += count
}

// Merge adds another's counts.
func (t *Texts) Merge(other Texts) {
	for text, count := range other {
		t.Add(text, count)
	}
}
