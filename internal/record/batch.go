package record

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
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

// SortByStart puts records in the order that the checker needs.
func SortByStart(records []history.Record) {
	slices.SortStableFunc(records, func(a, b history.Record) int { return cmp.Compare(a.Start, b.Start) })
}

// Texts counts texts. It keeps a bounded number of them and an exact total.
type Texts map[string]uint64

const (
	maxTexts      = 32
	maxTextLength = 300
	otherTexts    = "(other)"
)

// localAddress is the ever-changing first half of Go's "read tcp A->B".
var localAddress = regexp.MustCompile(`\S+:\d+->`)

// Add counts a text, or "(other)" once there are too many.
func (t *Texts) Add(text string, count uint64) {
	if *t == nil {
		*t = Texts{}
	}
	if strings.Contains(text, "->") {
		text = localAddress.ReplaceAllString(text, "")
	}
	if len(text) > maxTextLength {
		text = strings.ToValidUTF8(text[:maxTextLength], "")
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
