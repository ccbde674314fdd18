package distil

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/history/store"
	"github.com/leasesoak/leasesoak/internal/judge"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// Finding is what a script is made from.
type Finding struct {
	// Scenario is the script's, with no steps yet.
	Scenario *scenario.Scenario
	// drafts has one for each witness, with every call on its tasks.
	drafts []draft
}

// ReadFinding takes the witnesses of a trial, and the calls on their tasks from the history in its folder.
func ReadFinding(dir string, s *scenario.Scenario, r *result.Result, failure string) (Finding, error) {
	stored, err := store.Open(dir)
	if err != nil {
		return Finding{}, err
	}
	return NewFinding(stored.Opening().Header, func(visit history.Visit) error { return store.Replay(dir, visit) }, s, r, failure)
}

// NewFinding is [ReadFinding] for a history that the function visits.
func NewFinding(header history.Header, visit func(history.Visit) error, s *scenario.Scenario, r *result.Result, failure string) (Finding, error) {
	f := Finding{Scenario: s.AsScript()}
	f.Scenario.Breaks = failure
	if r.Run != nil && r.Run.Lease > 0 {
		f.Scenario.Lease = scenario.Duration(seconds(r.Run.Lease))
	}
	var cases []*transcript
	for _, w := range r.Witnesses {
		if (w.Invariant != "" || w.Hazard == failure) && len(w.Calls) > 0 {
			cases = append(cases, newTranscript(w))
		}
	}
	// Each pass needs what the one before it has learned.
	for _, pass := range []func(*transcript, *history.Record){(*transcript).noteUnique, (*transcript).notePredecessor, (*transcript).take} {
		err := visit(func(records []history.Record, _ time.Duration) error {
			for i := range records {
				for _, c := range cases {
					pass(c, &records[i])
				}
			}
			return nil
		})
		if err != nil {
			return f, err
		}
	}
	for _, c := range cases {
		d := draft{setting: &setting{header: header, lease: time.Duration(f.Scenario.Lease), breaks: cmp.Or(c.Invariant, c.Hazard)}}
		if d, shows := d.from(c.relevant(), f.Scenario.Faults); shows {
			f.drafts = append(f.drafts, d)
		}
	}
	if len(f.drafts) == 0 {
		return f, errors.New("no witness can be told by the calls on a few tasks alone")
	}
	return f, nil
}

func seconds(count float64) time.Duration {
	return time.Duration(math.Round(count*1e6)) * time.Microsecond
}

// transcript gathers the records that bear on a witness.
type transcript struct {
	check.Witness
	tasks   map[string]bool
	until   time.Duration
	records []history.Record
	// refused is the create of the witness's task if that was refused, and predecessor the last task to have had its unique value.
	refused     history.Record
	predecessor string
}

// longestTranscript bounds the work of cutting one down.
const longestTranscript = 400

func newTranscript(w check.Witness) *transcript {
	t := &transcript{Witness: w, tasks: map[string]bool{w.Task: true}}
	for _, call := range w.Calls {
		if t.until = max(t.until, seconds(call.End)); call.Task != "" {
			t.tasks[call.Task] = true
		}
	}
	return t
}

func (t *transcript) noteUnique(r *history.Record) {
	if r.Asked().Unique != "" && r.Outcome == fabric.Refused && r.TaskName() == t.Task {
		t.refused = *r
	}
}

func (t *transcript) notePredecessor(r *history.Record) {
	if value := r.Asked().Unique; value != "" && value == t.refused.Asked().Unique && r.Outcome == fabric.OK && r.Start < t.refused.End {
		t.predecessor = r.TaskName()
	}
}

func (t *transcript) take(r *history.Record) {
	shown := func(call check.WitnessCall) bool {
		return seconds(call.Start) == r.Start && call.Agent == r.AgentName()
	}
	switch {
	case r.Start > t.until:
	case isFault(*r):
		// A long fault is stored in pieces.
		if i := slices.IndexFunc(t.records, func(piece history.Record) bool { return piece.Event == r.Event && piece.End == r.Start }); i >= 0 {
			t.records[i].End = r.End
		} else {
			t.records = append(t.records, *r)
		}
	case r.Event == history.Disconnect:
		if slices.ContainsFunc(t.records, func(other history.Record) bool { return other.Agent == r.Agent && isGrant(other) }) {
			t.records = append(t.records, *r)
		}
	case r.Event != history.NoEvent, r.Outcome == fabric.Failed:
	case t.tasks[r.TaskName()], r.Task != 0 && r.TaskName() == t.predecessor, r.Outcome == fabric.Empty && slices.ContainsFunc(t.Calls, shown):
		t.records = append(t.records, *r)
	}
}

// relevant leaves out the faults that were over before the first call.
func (t *transcript) relevant() []history.Record {
	first := slices.IndexFunc(t.records, func(r history.Record) bool { return r.Event == history.NoEvent })
	if first < 0 || len(t.records) > longestTranscript {
		return nil
	}
	began := t.records[first].Start
	return slices.DeleteFunc(t.records, func(r history.Record) bool { return r.End < began })
}

func isFault(r history.Record) bool {
	return r.Event == history.Fault || r.Event == history.Restart || r.Event == history.Clock
}

func isGrant(r history.Record) bool {
	return r.Event == history.NoEvent && r.Op.Role() == fabric.RoleGrant && r.Outcome == fabric.OK
}

// shortestWait is the share of a lease under which a pause between two calls is taken for chance.
const shortestWait = 0.02

// from returns the draft of the records up to their first violation, and whether they have one.
func (d draft) from(records []history.Record, written []scenario.Fault) (_ draft, shows bool) {
	// prompt says of each move that it was sent as soon as the one before was answered.
	prompt := []bool{true}
	for _, r := range records {
		if last := len(d.moves) - 1; last >= 0 && isGrant(r) && d.moves[last].agent == r.Agent && d.moves[last].saw[0].Start == r.Start {
			d.moves[last].saw = append(d.moves[last].saw, r)
			continue
		}
		next := move{agent: r.Agent, task: r.Task, saw: []history.Record{r}, at: r.Start}
		if isFault(r) {
			if next.fault = kindOf(r.Event, written); next.fault == "" {
				continue
			}
		}
		if len(d.moves) > 0 {
			previous := d.moves[len(d.moves)-1]
			prompt = append(prompt, !previous.overlaps(next) && float64(r.Start-previous.saw[0].End) < shortestWait*float64(d.lease))
		}
		d.moves = append(d.moves, next)
	}
	return d.regrouped().retimed(func(index int, old time.Duration) time.Duration {
		if prompt[index] {
			return 0
		}
		return old
	}).toFirstViolation()
}

// kindOf returns the kind of the scenario's fault that is recorded as the event.
func kindOf(event history.Event, written []scenario.Fault) faults.Kind {
	for _, f := range written {
		if judge.EventOf(f.Kind, f.Restarts) == event || f.Kind == faults.Random {
			return f.Kind
		}
	}
	return ""
}
