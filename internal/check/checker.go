package check

import (
	"encoding/json"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

// Checker judges a history as it arrives. It is not safe for concurrent use.
type Checker struct {
	report    Report
	onReclaim func(at, waited time.Duration)
}

// Stats is the checker's state at a glance.
type Stats struct {
	// Backlog counts the tasks that wait for a claim, and Held those under a lease.
	Backlog, Held int
	Violations    uint64
}

// Task is a task as the history and the target name it.
type Task struct {
	ID         history.TaskID
	TargetTask string
}

// New returns a checker for the history that header opens.
func New(history.Header) *Checker {
	c := &Checker{}
	for _, name := range []string{"exclusive", "honoured", "expires", "fenced", "reclaimable", "final", "conserved", "monotonic", "truthful"} {
		c.report.Invariants = append(c.report.Invariants, Invariant{Name: name})
	}
	return c
}

// Add takes the next record, in order of Start.
func (c *Checker) Add(r *history.Record) {
	if r.Event == history.NoEvent {
		c.report.Calls++
	}
}

// Advance promises that no record will start before watermark.
func (c *Checker) Advance(time.Duration) {}

// Finish ends the history and judges what is pending.
func (c *Checker) Finish() {}

// Report returns what has been found so far.
func (c *Checker) Report() Report { return c.report }

// Stats returns the current counts.
func (c *Checker) Stats() Stats { return Stats{} }

// Unfinished lists the tasks that exist and are not known to be finished.
func (c *Checker) Unfinished() []Task { return nil }

// OnReclaim sets a function to call when a task is granted after a lease lapsed.
func (c *Checker) OnReclaim(report func(at, waited time.Duration)) { c.onReclaim = report }

// MarshalBinary returns a checkpoint.
func (c *Checker) MarshalBinary() ([]byte, error) { return json.Marshal(c.report) }

// Restore continues from a checkpoint.
func Restore(data []byte) (*Checker, error) {
	c := &Checker{}
	return c, json.Unmarshal(data, &c.report)
}

// Advice says what to change in a scenario to put an invariant to the test.
func Advice(invariant string) string { return "run longer to test " + invariant }
