package judge

import (
	"fmt"
	"slices"
	"time"
)

// brake ends the load early, and keeps the reasons why the run was cut short or cannot pass.
type brake struct {
	roster *roster
	// nudge makes the cohorts hear of a stop at once.
	nudge func()

	doubts, notes []string
	// aborted says that there is to be no settling.
	aborted bool
	// broken is why nothing more can be recorded.
	broken error
}

// stop ends the load for a reason that leaves the verdict open.
func (b *brake) stop(reason string) {
	if standing := b.roster.standing(); !standing.stopping && standing.reached < b.roster.duration {
		b.notes = append(b.notes, fmt.Sprintf("the load was stopped after %v of %v: %s", standing.reached.Round(time.Second), b.roster.duration.Round(time.Second), reason))
	}
	b.roster.stop()
	b.nudge()
}

// abort ends the run without settling.
func (b *brake) abort(reason string) {
	b.doubt(reason)
	b.aborted = true
	b.roster.stop()
	b.nudge()
}

// fail aborts if err is not nil, since going on would drop history.
func (b *brake) fail(err error) {
	if err != nil && b.broken == nil {
		b.broken = err
		b.abort("the history could not be recorded: " + err.Error())
	}
}

// maxDoubts keeps many cohorts with the same trouble from burying the first.
const maxDoubts = 5

func (b *brake) doubt(reason string) {
	if len(b.doubts) < maxDoubts && !slices.Contains(b.doubts, reason) {
		b.doubts = append(b.doubts, reason)
	}
}
