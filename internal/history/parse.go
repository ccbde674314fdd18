package history

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/leasesoak/leasesoak/fabric"
)

// parser turns lines into entries, and keeps what must hold across a file.
type parser struct {
	header Header
	// opening is the first line, if that is a header.
	opening string
	// tokensDeclared says that the header names the kind of token.
	tokensDeclared bool
	// noOptions says that it has an empty list of features.
	noOptions bool
	// misplaced is one of laterGuarantees that it has outside "guarantees".
	misplaced string
	// numberToken and textToken are the first lines with a token of each kind.
	numberToken, textToken int
	times                  timeline
	agents                 agentTable
}

// parse reads a line that is not blank. A header gives no entry.
func (p *parser) parse(text []byte, line int) (e entry, isRecord bool, err error) {
	f := splitFields(text)
	if f.err != nil {
		return e, false, f.err
	}
	if f.has(fieldVersion) {
		return e, false, p.parseHeader(string(text), f.values[fieldVersion])
	}
	e.line = line
	parseKind(&f, &e.Record)
	p.parseTimes(&f, &e)
	p.parseNames(&f, &e.Record)
	p.parseToken(&f, &e)
	p.parseOptions(&f, &e.Record)
	if f.has(fieldRequest) {
		// Users have request ids of their own under this name; they prove nothing.
		if request, err := strconv.ParseUint(f.values[fieldRequest], 10, 32); err == nil {
			e.Request = uint32(request)
		}
	}
	return e, true, f.err
}

func parseKind(f *fields, r *Record) {
	switch {
	case f.has(fieldOp) && f.has(fieldEvent):
		f.fail(errors.New(`it has both "op" and "event", and must be one or the other`))
	case f.has(fieldOp):
		parseCall(f, r)
	case f.has(fieldEvent):
		parseEvent(f, r)
	default:
		f.fail(errors.New(`"op" is missing: a line is a call with "op", an "event", or a header with "leasesoak_history"`))
	}
}

func parseCall(f *fields, r *Record) {
	f.word(fieldOp, &r.Op)
	f.need("a call", fieldAgent, fieldStart, fieldEnd, fieldOutcome)
	f.word(fieldOutcome, &r.Outcome)
	r.Lease = f.length(fieldLease)
	if r.Outcome != fabric.OK {
		r.Answer = f.name(fieldAnswer)
	}
	if needsTask(r) {
		f.need("this call", fieldTask)
	}
	if r.Op.Takes(fabric.ArgLease) && (r.Outcome == fabric.OK || r.Outcome == fabric.Unknown) {
		f.need("a claim or heartbeat that may have taken effect", fieldLease)
	}
	if r.Outcome == fabric.Empty && r.Op.Role() != fabric.RoleGrant {
		f.reject(fieldOutcome, fmt.Errorf("means nothing to claim, and does not fit %s", r.Op))
	}
	if r.Op.Role() != fabric.RoleRead {
		// On other calls, a user's "status" is as likely to be HTTP's.
		_ = r.Status.UnmarshalText([]byte(f.values[fieldStatus]))
		return
	}
	if r.Outcome == fabric.OK {
		f.need("an ok get", fieldStatus)
	}
	if f.values[fieldStatus] != none {
		f.word(fieldStatus, &r.Status)
	}
}

func needsTask(r *Record) bool {
	return r.Event == Work || r.Event == NoEvent && (r.Op.Takes(fabric.ArgTask) || r.Outcome == fabric.OK)
}

func parseEvent(f *fields, r *Record) {
	index := slices.Index(eventNames, normalKey(f.values[fieldEvent]))
	if index <= 0 {
		f.reject(fieldEvent, fmt.Errorf("is not one of %s", strings.Join(eventNames[1:], ", ")))
		return
	}
	r.Event, r.Lease = Event(index), f.length(fieldLease)
	f.need("an event", fieldStart, fieldEnd)
	if r.Event == Disconnect || r.Event == Work || r.Event >= Kill && r.Event < Starve {
		f.need("this event", fieldAgent)
	}
	if r.Event == Clock {
		r.By = f.shift(fieldBy)
	}
	if needsTask(r) {
		f.need("this event", fieldTask)
	}
}

func (p *parser) parseTimes(f *fields, e *entry) {
	if f.err != nil {
		return
	}
	e.Start, e.End = f.instant(fieldStart, &p.times).floor, f.instant(fieldEnd, &p.times).ceiling
	if e.End < e.Start {
		f.reject(fieldEnd, fmt.Errorf("is before start %.60q", f.values[fieldStart]))
	}
	e.order = e.Start
	if f.has(fieldReported) {
		e.order = max(e.Start, f.instant(fieldReported, &p.times).floor)
	}
	f.fail(p.times.cover(e.Start, max(e.End, e.order)))
	if f.has(fieldDeadline) {
		deadline := f.instant(fieldDeadline, &p.times)
		e.Deadline, e.DeadlineStep = deadline.floor, deadline.step
		if step := f.length(fieldDeadlineStep); step > 0 {
			e.DeadlineStep = step
		}
	}
}

func (p *parser) parseNames(f *fields, r *Record) {
	r.TargetTask, r.Replica = f.name(fieldTargetTask), f.name(fieldReplica)
	r.Names = &Names{Agent: f.name(fieldAgent), Task: f.name(fieldTask), Holder: f.name(fieldHolder)}
	r.Task = parseTask(r.Names.Task)
	var err error
	r.Agent, err = p.agents.id(r.Names.Agent)
	f.fail(err)
	r.Holder, err = p.agents.id(r.Names.Holder)
	f.fail(err)
}

func (p *parser) parseToken(f *fields, e *entry) {
	if !f.has(fieldToken) {
		return
	}
	text := f.name(fieldToken)
	e.HasToken, e.Names.Token = true, text
	opaque := p.header.Guarantees.OpaqueTokens
	// Data frames write a column of whole numbers with gaps as 7.0.
	number, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, 64)
	first := &p.numberToken
	if err != nil || opaque && strconv.FormatUint(number, 10) != text {
		number, first = hashToken(text), &p.textToken
	}
	e.Token = number
	if *first == 0 {
		*first = e.line
	}
	const remedy = `if tokens have no order, set the guarantee "tokens" to "opaque"`
	switch {
	case opaque || p.textToken == 0:
	case p.tokensDeclared:
		f.reject(fieldToken, errors.New("is not a whole number: "+remedy))
	case p.numberToken > 0:
		f.fail(fmt.Errorf("the token on line %d is a whole number and that on line %d is not: %s", p.numberToken, p.textToken, remedy))
	}
}

// agentTable numbers a file's agents. Unlike tasks, they are held in memory.
type agentTable struct {
	ids   map[string]AgentID
	bytes int
}

func (t *agentTable) id(name string) (AgentID, error) {
	if id, known := t.ids[name]; known || name == "" {
		return id, nil
	}
	if t.bytes += len(name); len(t.ids) == maxAgents || t.bytes > maxAgentBytes {
		return 0, fmt.Errorf("too many agents: the limit is %d, with %d MiB of names", maxAgents, maxAgentBytes>>20)
	}
	// A run's names keep their ids, which lie above all that are given out here.
	id := ParseAgent(name)
	if id>>sourceShift == 0 {
		id = AgentID(len(t.ids) + 1)
	}
	t.ids[name] = id
	return id, nil
}

// parseTask returns the id behind a name that a run gave, and otherwise zero.
func parseTask(name string) TaskID {
	source, digits, found := strings.Cut(name, ".t")
	if !found || !strings.HasPrefix(source, "c") {
		return 0
	}
	// What does not parse is zero, and then fails the round trip.
	cohortDigits, incarnationDigits, reborn := strings.Cut(source[1:], "i")
	var s Source
	s.Cohort, _ = strconv.Atoi(cohortDigits)
	if reborn {
		s.Incarnation, _ = strconv.Atoi(incarnationDigits)
	}
	number, _ := strconv.ParseUint(digits, 10, sourceShift)
	if id := s.Task(number); s.Cohort > 0 && id.String() == name {
		return id
	}
	return 0
}
