package check

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/check/stored"
	"github.com/leasesoak/leasesoak/internal/check/witness"
	"github.com/leasesoak/leasesoak/internal/history"
)

// transfer copies between a checker and its checkpoint, either way. Each stored
// field (s) is paired with its live one (l) once, so the two ways cannot drift apart.
type transfer struct {
	saving bool
	// kinds has the invariant or hazard of each of the checkpoint's tallies.
	kinds []kind
	err   error
}

func move[T any](x *transfer, s, l *T) {
	if x.saving {
		*s = *l
	} else {
		*l = *s
	}
}

func moveEach[S, L any](x *transfer, s *[]S, l *[]L, moveOne func(*S, *L)) {
	if x.saving {
		*s = slices.Grow([]S(nil), len(*l))[:len(*l)]
	} else {
		*l = slices.Grow([]L(nil), len(*s))[:len(*s)]
	}
	for i := range *s {
		moveOne(&(*s)[i], &(*l)[i])
	}
}

// present reports whether an optional part is there, and makes room for it on the other side.
func present[S, L any](x *transfer, s **S, l **L) bool {
	switch {
	case x.saving && *l != nil:
		*s = new(S)
	case !x.saving && *s != nil:
		*l = new(L)
	default:
		return false
	}
	return true
}

func (x *transfer) header(s *[]byte, l *history.Header) {
	var err error
	if x.saving {
		*s, err = json.Marshal(l)
	} else {
		err = json.Unmarshal(*s, l)
	}
	x.err = errors.Join(x.err, err)
}

func (x *transfer) checker(s *stored.Memory, l *Checker) {
	move(x, &s.Now, &l.model.Now)
	move(x, &s.LongestLease, &l.model.LongestLease)
	move(x, &s.Reached, &l.reached)
	move(x, &s.Sequence, &l.arrivals)
	move(x, &s.Calls, &l.calls)
	move(x, &s.LastPoll, &l.coverage.lastPoll)
	move(x, &s.Unpolled, &l.coverage.unpolled)
	move(x, &s.Ungranted, &l.coverage.ungranted)
	move(x, &s.Tasks.Count, &l.tasks.count)
	move(x, &s.Tasks.Finished, &l.tasks.finished)
	move(x, &s.Tasks.Doubted, &l.tasks.doubtful)
	move(x, &s.Tasks.Retired, &l.tasks.retired)
	move(x, &s.Tasks.Invalidated, &l.tasks.invalidated)
	move(x, &s.Tasks.Ended, &l.tasks.ended)
	move(x, &s.Tasks.Forgotten, &l.tasks.forgotten)
	move(x, &s.Clock.Least, &l.deadlines.leastOffset)
	move(x, &s.Clock.Most, &l.deadlines.mostOffset)
	move(x, &s.Clock.Known, &l.deadlines.offsetKnown)
	move(x, &s.Clock.Stepped, &l.deadlines.stepped)
	move(x, &s.Excused, &l.excuses.excused)
	move(x, &s.Exhausted, &l.coverage.exhausted)
	move(x, &s.Delayed, &l.coverage.delayed)
	move(x, &s.LapsedCalls, &l.coverage.lapsedCalls)
	move(x, &s.LapsedFrom, &l.coverage.lapsedFrom)
	move(x, &s.Outlasted, &l.coverage.outlasted)
	move(x, &s.Overdue, &l.coverage.overdue)
	move(x, &s.Urgent, &l.priorities.urgent)
	moveEach(x, &s.Waits, &l.waits.waits, x.span)
	if x.saving || s.Tasks.Dead != nil {
		move(x, &s.Tasks.Dead, &l.tasks.dead)
	}
	x.families(&s.Groups, &l.groups.families)
	x.families(&s.Values, &l.values.families)
	move(x, &s.Drought.Granted, &l.offers.lastGrant)
	x.poll(&s.Drought.Last, &l.offers.last)
	moveEach(x, &s.Drought.Samples, &l.offers.samples, x.poll)
	moveEach(x, &s.Late, &l.late, x.record)
	moveEach(x, &s.Answers, &l.answers.counted, func(s *stored.Answer, l *Answer) {
		move(x, &s.Call, &l.Call)
		move(x, &s.Outcome, &l.Outcome)
		move(x, &s.Text, &l.Text)
		move(x, &s.Count, &l.Count)
	})
	moveEach(x, &s.Ambient.Events, &l.notes.Events, x.note)
	moveEach(x, &s.Ambient.Unnamed, &l.notes.Taskless, x.note)
	moveEach(x, &s.Ambient.Harmless, &l.notes.Harmless, x.note)
	x.surroundings(&s.Ambient, &l.model.Around)
	x.findings(&s.Findings, &l.findings)
	var err error
	if l.jobs != nil && x.saving {
		s.Jobs, err = l.jobs.Save()
	} else if l.jobs != nil {
		err = l.jobs.Restore(s.Jobs)
	}
	x.err = errors.Join(x.err, err)
}

func (x *transfer) surroundings(s *stored.Surroundings, l *model.Surroundings) {
	move(x, &s.Gap, &l.GapEnd)
	move(x, &s.Fault, &l.FaultEnd)
	move(x, &s.Faulted, &l.FaultTotal)
	move(x, &s.Drop, &l.DropsUntil)
	move(x, &s.Until, &l.ChangesUntil)
	move(x, &s.Blocked, &l.BlocksUntil)
	move(x, &s.Blind.From, &l.Lost.From)
	move(x, &s.Blind.Until, &l.Lost.Until)
	move(x, &s.Blind.Before, &l.Lost.Before)
	move(x, &s.Blind.Shortest, &l.Lost.Shortest)
	move(x, &s.Blind.Longest, &l.Lost.Longest)
	move(x, &s.Blind.Lapses, &l.Lost.Lapses)
	move(x, &s.Blind.Uncounted, &l.Lost.Uncounted)
	// These conversions stop compiling when the live type changes.
	move(x, (*model.AgentTimes)(&s.Blind.Due), &l.Lost.Due)
	move(x, (*model.AgentTimes)(&s.Disconnected), &l.Disconnected)
	moveEach(x, &s.Stalls, &l.Stalls, x.span)
	moveEach(x, &s.Skews, &l.Skews, func(s *stored.Skew, l *model.Skew) {
		x.span(&s.Span, &l.Span)
		move(x, &s.By, &l.By)
	})
}

func (x *transfer) span(s *stored.Span, l *model.Span) { move(x, (*model.Span)(s), l) }

func (x *transfer) instant(s *stored.Instant, l *time.Duration) {
	switch {
	case x.saving && *l != model.Never:
		*s = stored.Instant{Known: true, At: *l}
	case !x.saving && s.Known:
		*l = s.At
	case !x.saving:
		*l = model.Never
	}
}

func (x *transfer) families(optional **stored.Families, l *families) {
	if x.saving {
		*optional = &stored.Families{ByName: map[string]*stored.Family{}}
		for name := range l.byName {
			(*optional).ByName[name] = new(stored.Family)
		}
	}
	s := *optional
	if s == nil {
		return
	}
	move(x, &s.Emptied, &l.emptied)
	move(x, &s.Unsure, &l.unsure)
	move(x, &s.Occupied, &l.occupied)
	for name, s := range s.ByName {
		f := l.get(name)
		l.byName[name] = f
		move(x, &s.Members, &f.members)
		move(x, &s.Unsure, &f.unsure)
		move(x, &s.Occupied, &f.occupied)
		move(x, &s.Ahead, &f.ahead)
		move(x, &s.AheadSince, &f.aheadSince)
		move(x, &s.Listed, &f.listed)
	}
}

func (x *transfer) member(optional **stored.Member, live **member) {
	if !present(x, optional, live) {
		return
	}
	s, l := *optional, *live
	move(x, &s.Name, &l.name)
	move(x, &s.Start, &l.start)
	move(x, &s.End, &l.end)
	move(x, &s.Left, &l.left)
	move(x, &s.Tested, &l.tested)
	if present(x, &s.PassedBy, &l.passedBy) {
		x.entry(s.PassedBy, l.passedBy)
	}
}

func (x *transfer) task(s *stored.Task, l *task) {
	move(x, &s.TargetTask, &l.log.Target)
	move(x, &s.Name, &l.ownName)
	move(x, &s.First, &l.First)
	move(x, &s.LastStart, &l.LastStart)
	move(x, &s.Seen, &l.Seen)
	move(x, &s.Horizon, &l.ObservedUntil)
	move(x, &s.Shortest, &l.Shortest)
	move(x, &s.Longest, &l.Longest)
	move(x, &s.AnyClaimant, &l.AnyClaimant)
	move(x, &s.Unborn, &l.CreateUnseen)
	move(x, &s.Changed, &l.changed)
	move(x, &s.Inferred, &l.inferred)
	move(x, &s.Expiry, &l.expiry)
	move(x, &s.EarlyExpiry, &l.earlyExpiry)
	move(x, &s.FirstExpiry, &l.firstExpiry)
	move(x, &s.Exists, &l.exists)
	move(x, &s.Sealed, &l.seenFinished)
	move(x, &s.Judged, &l.judged)
	move(x, &s.Granted, &l.granted)
	move(x, &s.Tokened, &l.hadToken)
	move(x, &s.Finished, &l.inFinishedLine)
	move(x, &s.Doubted, &l.inDoubtfulLine)
	move(x, &s.Failed, &l.failed)
	move(x, &s.Priority, &l.priority)
	x.instant(&s.Due, &l.due)
	x.member(&s.Group, &l.group)
	x.member(&s.Value, &l.value)
	move(x, &s.Locked, &l.offer.locked)
	move(x, &s.Ripens, &l.offer.queued)
	move(x, &s.Stuck, &l.offer.reported)
	move(x, &s.Overdue, &l.offer.excused)
	move(x, &s.BusySince, &l.BusySince)
	move(x, &s.Delayed, &l.offer.delayed)
	move(x, &s.Trail.Lost, &l.log.LostUntil)
	move(x, &s.Trail.Whole, &l.log.Whole)
	move(x, &s.Trail.Recalled, &l.log.Recalled)
	x.log(s, &l.log)
	states := l.States
	if moveEach(x, &s.States, &states, x.state); !x.saving {
		l.States = append(l.States[:0], states...)
	}
	moveEach(x, &s.Claimants, &l.Claimants, func(s *stored.Claimant, l *model.Claimant) { move(x, (*model.Claimant)(s), l) })
	moveEach(x, &s.Works, &l.works, func(s *stored.Work, l *work) {
		move(x, &s.Agent, &l.agent)
		move(x, &s.Name, &l.name)
		move(x, &s.End, &l.end)
		move(x, &s.After, &l.after)
		move(x, &s.Counted, &l.counted)
	})
	if x.saving && l.quote.step > 0 {
		s.Quote = new(stored.Quote)
	}
	if s.Quote != nil {
		move(x, &s.Quote.Start, &l.quote.start)
		move(x, &s.Quote.End, &l.quote.end)
		move(x, &s.Quote.Deadline, &l.quote.deadline)
		move(x, &s.Quote.Step, &l.quote.step)
		move(x, &s.Quote.Replica, &l.quote.replica)
	}
	if present(x, &s.Excuse, &l.excuse) {
		move(x, &s.Excuse.From, &l.excuse.from)
		x.entry(&s.Excuse.Call, &l.excuse.call)
	}
}

func (x *transfer) log(s *stored.Task, l *witness.Log) {
	var entries []witness.Entry
	switch {
	case x.saving:
		if s.Trail.Packed = l.Pack(); s.Trail.Packed == nil {
			entries = l.Entries()
			moveEach(x, &s.Trail.Entries, &entries, x.entry)
		}
	case s.Trail.Packed != nil:
		x.err = errors.Join(x.err, l.Unpack(s.Trail.Packed))
	default:
		moveEach(x, &s.Trail.Entries, &entries, x.entry)
		l.Replace(entries)
	}
}

func (x *transfer) state(s *stored.State, l *model.State) {
	move(x, &s.Lease.Earliest, &l.Earliest)
	move(x, &s.Lease.Latest, &l.Latest)
	move(x, &s.Lease.Since, &l.Since)
	move(x, &s.Lease.Timed, &l.Timed)
	move(x, &s.Lease.Holder, &l.Holder)
	move(x, &s.Lease.Token, &l.Token)
	move(x, &s.Lease.HasToken, &l.HasToken)
	move(x, &s.Lease.Blind, &l.Unanswered)
	move(x, &s.Lease.Counted, &l.OfLostClaim)
	move(x, &s.Lease.Unsized, &l.UnknownLength)
	move(x, &s.NextToken, &l.NextToken)
	move(x, &s.Done, &l.Done)
	move(x, &s.Excused, &l.Excused)
	move(x, &s.Stale, &l.Stale)
	move(x, &s.UsedLostClaim, &l.UsedLostClaim)
	move(x, &s.Delivered, &l.Delivered)
	move(x, &s.SpentLeast, &l.Spent.Least)
	move(x, &s.SpentMost, &l.Spent.Most)
	move(x, &s.SpentByLost, &l.Spent.Lost)
	move(x, &s.SpentInferred, &l.Spent.Inferred)
	x.instant(&s.DueFrom, &l.Due.From)
	x.instant(&s.DueBy, &l.Due.By)
	x.instant(&s.DueTimedFrom, &l.Due.Timed.Start)
	x.instant(&s.DueTimedBy, &l.Due.Timed.End)
	move(x, &s.NeededSkew, &l.NeededSkew)
	move(x, &s.Fell, &l.TokenFell)
	move(x, (*model.Marks)(&s.Last), &l.Last)
	if !x.saving {
		l.Status = cmp.Or(s.Phase, fabric.StatusMissing)
	} else if l.Status != fabric.StatusMissing {
		s.Phase = l.Status
	}
}

func (x *transfer) findings(s *stored.Findings, l *findings) {
	move(x, &s.Voided, &l.voided)
	move(x, &s.Violators, &l.violators)
	moveEach(x, &s.Violations, &l.violations, x.finding)
	moveEach(x, &s.Hazards, &l.hazards, x.finding)
	for i, k := range x.kinds {
		s, l := &s.Tallies[i], &l.of[k]
		move(x, &s.Found, &l.found)
		move(x, &s.Checked, &l.checked)
		move(x, &s.Undecided, &l.undecided)
		moveEach(x, &s.Witnesses, &l.witnesses, x.witness)
	}
}

func (x *transfer) finding(s *stored.Finding, l *finding) {
	move(x, &s.Task, &l.task)
	move(x, &s.At, &l.at)
	move(x, &s.Agent, &l.agent)
	move(x, &s.Inferred, &l.inferred)
	move(x, &s.Crowded, &l.crowded)
	if x.saving {
		s.Kind = uint8(slices.Index(x.kinds, l.kind))
	} else {
		l.kind = x.kinds[s.Kind]
	}
}

func (x *transfer) witness(kept *stored.KeptWitness, live *keptWitness) {
	x.finding(&kept.Finding, &live.finding)
	s, l := &kept.Witness, &live.witness
	move(x, &s.Invariant, &l.Invariant)
	move(x, &s.Hazard, &l.Hazard)
	move(x, &s.Task, &l.Task)
	move(x, &s.TargetTask, &l.TargetTask)
	move(x, &s.Sentence, &l.Sentence)
	move(x, &s.ExplainedBy, &l.ExplainedBy)
	move(x, &s.From, &l.From)
	move(x, &s.To, &l.To)
	x.header(&s.HeaderJSON, &l.Header)
	moveEach(x, &s.Records, &l.Records, x.record)
	moveEach(x, &s.Calls, &l.Calls, func(s *stored.WitnessCall, l *WitnessCall) {
		move(x, &s.Agent, &l.Agent)
		move(x, &s.Op, &l.Op)
		move(x, &s.Outcome, &l.Outcome)
		move(x, &s.Start, &l.Start)
		move(x, &s.End, &l.End)
		move(x, &s.Task, &l.Task)
		move(x, &s.Options, &l.Options)
		move(x, &s.SentAt, &l.SentAt)
		move(x, &s.Lease, &l.Lease)
		move(x, &s.Token, &l.Token)
		move(x, &s.Status, &l.Status)
		move(x, &s.Request, &l.Request)
		move(x, &s.Replica, &l.Replica)
		move(x, &s.Answer, &l.Answer)
	})
}

func (x *transfer) call(scheduled *stored.Scheduled, l *model.Call) {
	s := &scheduled.Call
	x.record(&s.Record, &l.Record)
	move(x, &s.Number, &l.Number)
	move(x, &s.Slot, &l.Slot)
	move(x, &s.Due, &l.Due)
	move(x, &s.Shortest, &l.Shortest)
	x.instant(&s.Lapsed, &l.Lapsed)
}

func (x *transfer) poll(s *stored.Poll, l *poll) {
	x.entry(&s.Call, &l.call)
	move(x, &s.Dry, &l.emptyFor)
	move(x, &s.Count, &l.count)
}

func (x *transfer) note(s *stored.Note, l *witness.Note) {
	x.entry(&s.Entry, &l.Entry)
	move(x, &s.Due, &l.Due)
}

func (x *transfer) entry(s *stored.Entry, l *witness.Entry) {
	x.record(&s.Record, &l.Record)
	move(x, &s.Number, &l.Number)
}

func (x *transfer) record(s *stored.Record, l *history.Record) {
	move(x, &s.Start, &l.Start)
	move(x, &s.End, &l.End)
	move(x, &s.Agent, &l.Agent)
	move(x, &s.Task, &l.Task)
	move(x, &s.Lease, &l.Lease)
	move(x, &s.Token, &l.Token)
	move(x, &s.HasToken, &l.HasToken)
	move(x, &s.Holder, &l.Holder)
	move(x, &s.Deadline, &l.Deadline)
	move(x, &s.DeadlineStep, &l.DeadlineStep)
	move(x, &s.By, &l.By)
	move(x, &s.Request, &l.Request)
	move(x, &s.Event, &l.Event)
	move(x, &s.Op, &l.Op)
	move(x, &s.Outcome, &l.Outcome)
	move(x, &s.Status, &l.Status)
	move(x, &s.TargetTask, &l.TargetTask)
	move(x, &s.Replica, &l.Replica)
	move(x, &s.Answer, &l.Answer)
	if present(x, &s.Options, &l.Options) {
		move(x, &s.Options.Delay, &l.Options.Delay)
		move(x, &s.Options.Group, &l.Options.Group)
		move(x, &s.Options.Unique, &l.Options.Unique)
		move(x, &s.Options.Priority, &l.Options.Priority)
		move(x, &s.Options.Max, &l.Options.Max)
		move(x, &s.Options.Wait, &l.Options.Wait)
	}
	if present(x, &s.Names, &l.Names) {
		move(x, (*history.Names)(s.Names), l.Names)
	}
}
