// Package hunt picks the trials that look for a violation, turn it into a script of
// a few calls, shrink the scenario that found it, and measure how often what is
// left reproduces it.
//
// It reads results and writes scenarios. To pick a trial it starts nothing and reads
// no clock, so a resumed hunt goes on as the first would have.
package hunt

import (
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/series"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// DefaultBudget is how long a hunt looks for a violation unless told otherwise.
const DefaultBudget = 2 * time.Minute

// Strategy is a hunt's [series.Strategy].
type Strategy struct {
	base   *scenario.Scenario
	budget time.Duration
	// width is how many trials run side by side.
	width int
}

// New hunts with variations of a scenario. The budget is the time for looking;
// shrinking and measuring have limits that follow from it.
func New(base *scenario.Scenario, budget time.Duration) *Strategy {
	return &Strategy{base: base, budget: budget, width: widthFor(base)}
}

// stage is a part of a hunt.
type stage interface {
	// plan returns the next round's trials, or none once the stage is over.
	plan() []*scenario.Scenario
	// learn takes the trials of the last plan.
	learn(round []series.Trial)
}

// progress is how far a hunt has come.
type progress struct {
	*Strategy
	searching *searching
	scripting *scripting
	shrinking *shrinking
	measuring *measuring
	trials    []result.HuntTrial
	// obstacle is why the latest round could not run, which ends the hunt.
	obstacle string
}

// Next returns the trials of the next round.
func (s *Strategy) Next(rounds [][]series.Trial) []*scenario.Scenario {
	p := s.replay(rounds)
	if p.obstacle != "" {
		return nil
	}
	current, _ := p.stage()
	return current.plan()
}

func (s *Strategy) replay(rounds [][]series.Trial) *progress {
	// The stages share a copy, whose width follows the rounds.
	shared := new(*s)
	p := &progress{Strategy: shared, searching: newSearching(shared)}
	for _, round := range rounds {
		current, name := p.stage()
		if name == result.HuntScript && round[0].Scenario.Name != scriptTrial {
			// An earlier version began this hunt, and went straight on to shrinking.
			p.scripting.over = true
			current, name = p.stage()
		}
		if current.learn(round); name != result.HuntScript {
			p.width, p.obstacle = p.widthAfter(round), obstacle(round)
		}
		for _, trial := range round {
			p.trials = append(p.trials, result.HuntTrial{
				Folder: trial.Folder, Stage: name, Tried: trial.Scenario.Name, Calls: trial.Result.Calls,
				Failures: failures(trial), Doubt: whyInconclusive(trial),
			})
		}
	}
	return p
}

// stage moves on to the stage that the next round belongs to.
func (p *progress) stage() (stage, result.HuntStage) {
	found := p.searching.found
	if found == nil {
		return p.searching, result.HuntSearch
	}
	if p.scripting == nil {
		p.scripting = newScripting(*found)
	}
	if !p.scripting.over {
		return p.scripting, result.HuntScript
	}
	if p.shrinking == nil {
		p.shrinking = newShrinking(p.Strategy, *found)
		if left, hurried := p.scripting.timeLeft(p.base); hurried {
			p.shrinking.hurry(left, found.Result)
		}
	}
	if p.measuring == nil && len(p.shrinking.plan()) > 0 {
		return p.shrinking, result.HuntShrink
	}
	if p.measuring == nil {
		p.measuring = newMeasuring(p.Strategy, *found, p.shrinking.smallest)
		if left, hurried := p.scripting.timeLeft(p.base); hurried {
			p.measuring.haste = max(left-p.shrinking.elapsed.spent, 1)
		}
	}
	return p.measuring, result.HuntMeasure
}
