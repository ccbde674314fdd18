package mcp

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/leasesoak/leasesoak/fabric"
)

const (
	// repeats is how many times in a row a new error text must come back before it is taken
	// for a refusal. A stray error that hits one call in twenty then passes once in 64
	// million.
	repeats = 5
	// trials bounds the attempts to get one call's refusal.
	trials = 12
	// maxSetbacks is how often a call may be accepted, or a step be given up, before it is left alone.
	maxSetbacks = 3
)

// learnRefusals makes calls that have to be refused, and keeps the words that
// come back. It passes no judgement: what a server wrongly accepts here is for
// the run to find.
func (s *preparation) learnRefusals(ctx context.Context) (err error) {
	if s.stranger, err = s.open(ctx, holderProbes[probeOther]); err != nil {
		return err
	}
	leases, err := s.beginLapses(ctx)
	if err != nil {
		return err
	}
	for _, next := range append(s.refusalCases(), s.missingCase()) {
		s.learnCase(ctx, next)
	}
	if len(leases.grants) > 0 {
		if err := sleepUntil(ctx, leases.over); err != nil {
			return err
		}
		for _, next := range s.lapsedCases(leases.grants) {
			s.learnCase(ctx, next)
		}
	}
	const advice = "are not taken for refusals, unless target.options.refused names their words."
	if len(s.driver.options.Refused) == 0 && s.unlearned != "" {
		s.note("The server answers calls that it should refuse with %q, which could be a failure too. Such answers "+advice, s.unlearned)
	}
	if len(s.driver.options.Refused) == 0 && len(leases.grants) == 0 {
		s.note("The server's shortest lease is too long to wait out beforehand, so errors in new words about a lapsed lease " + advice)
	}
	return ctx.Err()
}

// learnCase provokes each refusal of one case.
func (s *preparation) learnCase(ctx context.Context, example refusalCase) {
	if slices.ContainsFunc(example.needs, func(tool string) bool { return !s.has(tool) }) {
		return
	}
	var task refusalProbe
	for _, tool := range example.refuses {
		if !s.has(tool) || tool == toolAdmit && !s.profile.Guarantees.Admission {
			continue
		}
		var found probeResult
		for trial, accepted := 0, 0; trial < trials && accepted < maxSetbacks && s.failedControls[tool] < maxSetbacks; trial++ {
			if task.by == nil {
				if retry(ctx, func() (err error) { task, err = example.setUp(ctx); return err }) != nil {
					return
				}
			}
			if found = s.provoke(ctx, task, tool); found == nothingNew {
				break
			} else if found == tookEffect {
				task, accepted = refusalProbe{}, accepted+1
			}
		}
		if tool == toolGet && found != nothingNew {
			return
		}
	}
}

// probeResult is what came of provoking a refusal.
type probeResult int

const (
	// tryAgain means that the answers were inconsistent.
	tryAgain probeResult = iota
	// nothingNew means that the answer is now known, so the case is done.
	nothingNew
	// tookEffect means that the server accepted the call, so a fresh task is needed.
	tookEffect
)

// provoke makes a call that has to be refused. It learns new words only if they
// come again and again, leave the task as it was, and are not what the same tool
// says to a call that it has no reason to refuse.
func (s *preparation) provoke(ctx context.Context, task refusalProbe, tool string) probeResult {
	said, found := s.tryCall(ctx, task, tool)
	if said == nil {
		return found
	}
	words := s.wordingFor(task, said)
	if slices.ContainsFunc(s.heard[tool == toolGet], words.fits) {
		return nothingNew
	}
	before := s.read(ctx, task, tool)
	for i := range repeats {
		if i == repeats/2 && !s.worksWhenAllowed(ctx, tool, words) {
			return tryAgain
		}
		again, found := s.tryCall(ctx, task, tool)
		if again == nil {
			return found
		}
		if !slices.Equal(s.wordingFor(task, again), words) {
			return tryAgain
		}
	}
	if s.read(ctx, task, tool) != before {
		return tryAgain
	}
	s.heard[tool == toolGet] = append(s.heard[tool == toolGet], words)
	switch {
	case !words.isDistinctive() || neverRan(tool, said.verbatim):
		s.unlearned = said.shown
	case tool == toolGet:
		s.surface.Missing = append(s.surface.Missing, words)
	default:
		s.surface.Refusals = append(s.surface.Refusals, words)
	}
	return nothingNew
}

// tryCall makes the call. If it fails with a text that is not yet known, it returns that
// error; otherwise it returns what the answer means for the probe.
func (s *preparation) tryCall(ctx context.Context, task refusalProbe, tool string) (said *toolError, found probeResult) {
	_ = retry(ctx, func() error {
		view, err := s.use(ctx, task.by, tool, task.held)
		switch {
		case errors.Is(err, fabric.ErrRefused), errors.Is(err, errNoSuchTask), view.none:
			found = nothingNew
		case err == nil:
			found = tookEffect
		case !errors.As(err, &said):
			return err
		}
		return nil
	})
	return said, found
}

func (s *preparation) wordingFor(task refusalProbe, said *toolError) wording {
	hide := task.by.session.Hide
	var names []string
	for _, name := range s.names {
		names = append(names, hide(name))
	}
	// The longest goes first, since a holder may be made from an agent's name.
	slices.SortFunc(names, func(a, b string) int { return len(b) - len(a) })
	// The title of an agent's task is one word with a number in it.
	return wordingOf(hide(replaceWhole(said.verbatim, task.title, "0")), task.held.Task.ID, names...)
}

// read returns all that get_task shows of a task's lease, or nothing.
func (s *preparation) read(ctx context.Context, task refusalProbe, tool string) (state string) {
	if !s.has(toolGet) || tool == toolGet {
		return ""
	}
	_ = retry(ctx, func() error {
		view, err := s.use(ctx, s.first, toolGet, task.held)
		if err == nil {
			deadline, _ := view.deadline()
			state = strings.Join([]string{view.status, view.holder, view.token(), deadline.String()}, " ")
		} else if errors.Is(err, errNoSuchTask) || view.none {
			return nil
		}
		return err
	})
	return state
}

// worksWhenAllowed is the control experiment: it reports whether a tool succeeds on a
// task that is ready for it, without ever answering in the given words.
func (s *preparation) worksWhenAllowed(ctx context.Context, tool string, words wording) bool {
	err := retry(ctx, func() error {
		task, err := s.readyFor(ctx, tool)
		if err == nil {
			_, err = s.use(ctx, s.first, tool, task.held)
		}
		if said, worded := errors.AsType[*toolError](err); worded && slices.Equal(s.wordingFor(task, said), words) {
			return lastError{err}
		}
		return err
	})
	if s.failedControls[tool]++; err == nil {
		s.failedControls[tool] = 0
	}
	return err == nil
}

func (s *preparation) readyFor(ctx context.Context, tool string) (refusalProbe, error) {
	var view taskView
	var err error
	switch tool {
	case toolAdmit, toolInvalidate, toolGet:
		view, err = s.createProbe(ctx, s.surface.Domain)
	case toolClaim:
		view, err = s.openProbe(ctx)
	default:
		got, err := s.takeProbe(ctx, s.first, s.longestAsked)
		return got.as(s.first), err
	}
	return refusalProbe{s.first, withoutToken(view.id), view.title}, err
}
