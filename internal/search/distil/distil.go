// Package distil turns a hunt's finding into a script of a few timed calls.
//
// It starts from all the calls on a witness's tasks, and lets the checker cut them
// down on paper. The target then decides which of the resulting scripts still show
// the bug, and which further cuts they can take.
package distil

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/run/replay"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

// The time for each part, in leases or seconds, whichever are longer. A round also gets the length of its longest script.
const (
	seekFor, improveFor, measureFor = 60, 12, 8
	roundFor                        = 3
)

const (
	// mostWitnesses is how many are tried, the shortest first.
	mostWitnesses = 3
	// longScript is the most steps that a reader takes in at a glance.
	longScript = 10
	// A script is believed after so many failures, compared after more, and measured until the most.
	believed, compared, measured = 2, 5, 12
	// fewestMeasured tries keep a run of luck from passing for a bug that always shows.
	fewestMeasured = 20
	// firstTries is how many a script gets before the next kind has its turn.
	firstTries = 100
	// A smaller script is worth this many times the tries.
	worthSmaller = 3
)

// candidate is a draft, and how its script fared in its latest round.
type candidate struct {
	draft
	steps scenario.Script
	replay.Tally
}

func (c candidate) rate() float64 { return float64(c.Failed) / float64(max(c.Tries, 1)) }

// size orders scripts by what a reader has to take in.
func (c candidate) size() []int {
	var extras int
	for _, step := range c.steps {
		for _, extra := range []bool{step.Features() != 0, step.Call == fabric.OpClaimNext.String(), step.After != scenario.Span{}, step.Race} {
			if extra {
				extras++
			}
		}
	}
	return []int{len(c.steps) - c.steps.Calls(), len(c.steps), len(c.steps.Agents()), extras + len(c.closeCalls()), int(c.length() * 4 / c.lease)}
}

func (d draft) length() time.Duration { return d.moves[len(d.moves)-1].at - d.moves[0].at }

type search struct {
	stage *replay.Stage
	unit  time.Duration
	// tries counts all that went as written, and whyVoid says why others did not.
	tries   int
	whyVoid string
}

// Script returns the finding's scenario with the smallest steps that show it, and how they fared.
func Script(ctx context.Context, stage *replay.Stage, finding Finding) (*scenario.Scenario, replay.Tally, error) {
	s := &search{stage: stage, unit: max(stage.Terms().Profile.Lease, time.Second)}
	// A script that breaks what the hunt reports comes first, unless it would be long.
	var own, others []draft
	for _, d := range finding.drafts {
		if d.breaks == finding.Scenario.Breaks && len(d.smallest(keepFaults).moves) <= longScript {
			own = append(own, d)
		} else {
			others = append(others, d)
		}
	}
	best, err := s.seek(ctx, slices.Concat(kinds(own), kinds(others)))
	if err != nil {
		return nil, replay.Tally{}, err
	}
	// A target that breaks down from here on leaves the script that there is.
	stage.Breaks = best.Failure.Broke
	best = s.measure(ctx, s.improve(ctx, best))
	script := finding.Scenario.Clone()
	script.Steps, script.Breaks, script.Seen = best.steps, best.Failure.Broke, scenario.Seen{Failed: best.Failed, Tries: best.Tries}
	script.Faults = slices.DeleteFunc(script.Faults, func(f scenario.Fault) bool {
		return !slices.ContainsFunc(best.steps, func(step scenario.Step) bool { return step.Fault == f.Kind })
	})
	if len(script.Faults) == 0 {
		script.Faults = nil
	}
	// The flaws are the bug, and not part of what shows it. The features that they switch on are.
	if reference := &script.Target.Reference; len(reference.Flaws) > 0 {
		reference.Flaws, reference.Features = nil, stage.Terms().Profile.Features != 0
	}
	return script, best.Tally, nil
}

// kinds returns the first scripts to try, in lists that are each played together. The
// likeliest to be short, and the cheapest to play, come first.
func kinds(witnesses []draft) [][]candidate {
	type pair struct{ whole, small draft }
	var pairs []pair
	for _, whole := range witnesses {
		pairs = append(pairs, pair{whole, whole.smallest(keepFaults)})
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(len(a.small.moves), len(b.small.moves)) })
	var tidied, asRecorded []draft
	for _, p := range pairs[:min(len(pairs), mostWitnesses)] {
		forms := []draft{p.whole}
		if named, possible := p.whole.byID(); possible {
			forms = append(forms, named)
		}
		for _, form := range forms {
			for _, bold := range []boldness{keepNothing, keepFaults} {
				small := form.smallest(bold)
				brisk := small.orderly().brisk()
				tidied, asRecorded = slices.Concat(tidied, []draft{brisk.rushed(), brisk}, brisk.roomy(), brisk.swept()), slices.Concat(asRecorded, []draft{small}, brisk.nudged())
			}
			fuller := form.smallest(keepChanges)
			tidied, asRecorded = append(tidied, fuller.orderly().brisk().roomy()...), append(asRecorded, fuller)
		}
		brisk := p.small.smallest(keepNothing).orderly().brisk()
		tidied = slices.Concat(tidied, brisk.rushed().withSpares(), brisk.roomy()[0].withSpares())
	}
	// A step that is sent just before a deadline may owe its effect to a busy machine.
	fragile := func(d draft) bool { return len(d.closeCalls()) > 0 }
	first := candidates(slices.DeleteFunc(slices.Clone(tidied), fragile), nil)
	return append(byCost(first), byCost(candidates(append(tidied, asRecorded...), first))...)
}

// byCost keeps apart the scripts that would slow each other down.
func byCost(all []candidate) [][]candidate {
	const byID, faulty, quick, slow, faultyPolls = 0, 1, 2, 3, 4
	lists := make([][]candidate, faultyPolls+1)
	for _, c := range all {
		polls := slices.ContainsFunc(c.moves, func(m move) bool { return m.is(fabric.OpClaimNext) })
		kind := slow
		switch hasFault := c.steps.Calls() < len(c.steps); {
		case hasFault && polls:
			kind = faultyPolls
		case hasFault:
			kind = faulty
		case !polls:
			kind = byID
		case !replay.TakesTime(c.steps):
			kind = quick
		}
		lists[kind] = append(lists[kind], c)
	}
	return slices.DeleteFunc(lists, func(list []candidate) bool { return len(list) == 0 })
}

// candidates returns the drafts whose scripts differ from each other and from the known ones, the smallest first.
func candidates(drafts []draft, known []candidate) []candidate {
	all := slices.Clone(known)
	for _, d := range drafts {
		steps := d.script()
		if len(steps) <= scenario.MaxSteps && !slices.ContainsFunc(all, func(c candidate) bool { return slices.Equal(c.steps, steps) }) {
			all = append(all, candidate{draft: d, steps: steps})
		}
	}
	return slices.SortedStableFunc(slices.Values(all[len(known):]), func(a, b candidate) int { return slices.Compare(a.size(), b.size()) })
}

// play gives the candidates one round, of so many units of time beyond the longest of them.
func (s *search) play(ctx context.Context, list []candidate, units time.Duration, enough func([]replay.Tally, int) bool) error {
	var scripts []scenario.Script
	var longest time.Duration
	for _, c := range list {
		scripts, longest = append(scripts, c.steps), max(longest, c.length())
	}
	tallies, err := s.stage.Play(ctx, scripts, longest+units*s.unit, enough)
	for index, tally := range tallies {
		list[index].Tally = tally
		s.tries, s.whyVoid = s.tries+tally.Tries, cmp.Or(s.whyVoid, tally.WhyVoid())
	}
	return err
}

// choose returns the smallest that fails not much less often than any, of those with so many failures.
func choose(list []candidate, failures int) (best candidate, found bool) {
	list = slices.DeleteFunc(slices.Clone(list), func(c candidate) bool { return c.Failed < failures })
	if len(list) == 0 {
		return best, false
	}
	highest := slices.MaxFunc(list, func(a, b candidate) int { return cmp.Compare(a.rate(), b.rate()) }).rate()
	list = slices.DeleteFunc(list, func(c candidate) bool { return c.rate()*worthSmaller < highest })
	return slices.MinFunc(list, func(a, b candidate) int {
		return cmp.Or(slices.Compare(a.size(), b.size()), cmp.Compare(b.rate(), a.rate()))
	}), true
}

// seek plays each list in turn, and for longer each time round, until a script fails.
func (s *search) seek(ctx context.Context, lists [][]candidate) (candidate, error) {
	if len(lists) == 0 {
		return candidate{}, fmt.Errorf("its witnesses need over %d steps", scenario.MaxSteps)
	}
	for turn, began := 0, time.Now(); time.Since(began) < seekFor*s.unit; turn++ {
		list, pass := lists[turn%len(lists)], 1+turn/len(lists)
		err := s.play(ctx, list, time.Duration(pass)*roundFor, func(tallies []replay.Tally, index int) bool {
			t := tallies[index]
			return t.Tries+t.Void >= pass*firstTries || slices.ContainsFunc(tallies, func(t replay.Tally) bool { return t.Failed >= believed })
		})
		if best, found := choose(list, 1); found {
			return best, nil
		}
		if ctx.Err() != nil {
			return candidate{}, errors.New("the hunt was stopped")
		}
		if err != nil {
			return candidate{}, err
		}
	}
	if s.tries == 0 {
		return candidate{}, fmt.Errorf("no try of the witnesses' calls went as written, as %s", s.whyVoid)
	}
	return candidate{}, fmt.Errorf("the witnesses' calls did not show it again in %s, so it may need the load around them", phrase.Count(s.tries, "try"))
}

// improve tries each change of one part beside the script that it has, and goes on from the best.
func (s *search) improve(ctx context.Context, best candidate) candidate {
	known := []candidate{best}
	for began := time.Now(); time.Since(began) < improveFor*s.unit && ctx.Err() == nil; {
		drafts := slices.DeleteFunc(append(best.cuts(keepNothing), best.smallest(keepNothing), best.unadmitted()), func(d draft) bool { return !d.shows() })
		drafts = slices.Concat(drafts, []draft{best.rushed(), best.brisk()}, best.roomy(), best.quicker(), best.calmer(), best.nudged(), best.swept())
		if named, possible := best.byID(); possible {
			drafts = append(drafts, named)
		}
		changes := candidates(drafts, known)
		if len(changes) == 0 {
			break
		}
		known = append(known, changes...)
		// A change that is good enough should fail within so many tries.
		patience := int(believed * worthSmaller / best.rate())
		list := append(changes, best)
		err := s.play(ctx, list, roundFor, func(tallies []replay.Tally, index int) bool {
			t := tallies[index]
			return t.Failed >= compared || t.Tries+t.Void >= patience+t.Failed*patience
		})
		next, found := choose(list, believed)
		// Between scripts of one size, a small lead in failures is only luck.
		if !found || err != nil || slices.Compare(next.size(), best.size()) >= 0 && next.rate() <= 2*list[len(changes)].rate() {
			break
		}
		best = next
	}
	return best
}

// measure counts fresh tries, since the script was chosen for how it fared in the earlier ones.
func (s *search) measure(ctx context.Context, best candidate) candidate {
	list, began := []candidate{best}, time.Now()
	// A rate that rests on a failure or two would make every replay that passes very long.
	err := s.play(ctx, list, 3*measureFor, func(tallies []replay.Tally, _ int) bool {
		t := tallies[0]
		return t.Failed >= measured && t.Tries >= fewestMeasured || t.Failed >= compared && time.Since(began) > measureFor*s.unit
	})
	if list[0].Failed > 0 && err == nil {
		return list[0]
	}
	best.Tries += list[0].Tries - list[0].Failed
	return best
}
