package mcp

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

var (
	holderTools = []string{toolHeartbeat, toolRelease, toolComplete}
	everyChange = slices.Concat(holderTools, []string{toolClaim, toolAdmit, toolInvalidate})
)

// scene is a state of a task in which some calls have to be refused.
type scene struct {
	// needs are the optional tools that staging uses, and refuses those to provoke.
	needs, refuses []string
	// stage brings a probe task into that state.
	stage func(context.Context) (staged, error)
}

// staged is a probe task in a scene, and who calls about it.
type staged struct {
	by   *client
	held fabric.Lease
	// title is the task's, which an error may quote.
	title string
}

func (g grant) as(by *client) staged { return staged{by, g.held, g.view.title} }

// scenes returns those that need no waiting.
func (s *survey) scenes() []scene {
	// after has s.first claim a task and use a tool on it. A successor then claims it, if there is one.
	after := func(tool string, successor, caller *client) func(context.Context) (staged, error) {
		return func(ctx context.Context) (staged, error) {
			got, err := s.takeProbe(ctx, s.first, s.longestAsked)
			if err == nil && tool != "" {
				_, err = s.use(ctx, s.first, tool, got.held)
			}
			if err == nil && successor != nil {
				_, err = s.claimProbe(ctx, successor, got.view.id, s.longestAsked)
			}
			return got.as(caller), err
		}
	}
	release := []string{toolRelease}
	scenes := []scene{
		{nil, []string{toolClaim, toolAdmit}, after("", nil, s.first)},
		{nil, []string{toolClaim}, after("", nil, s.stranger)},
		{release, append([]string{toolAdmit}, holderTools...), after(toolRelease, nil, s.first)},
		{nil, everyChange, after(toolComplete, nil, s.first)},
		{nil, holderTools, after(toolComplete, nil, s.stranger)},
		{[]string{toolInvalidate}, everyChange, after(toolInvalidate, nil, s.first)},
	}
	if !s.profile.Guarantees.SharedHolders {
		scenes = append(scenes, scene{nil, holderTools, after("", nil, s.stranger)}, scene{release, holderTools, after(toolRelease, s.stranger, s.first)})
	}
	if s.surface.Tokens {
		scenes = append(scenes, scene{release, holderTools, after(toolRelease, s.first, s.first)})
	}
	if s.profile.Guarantees.Admission {
		scenes = append(scenes, scene{nil, []string{toolClaim}, func(ctx context.Context) (staged, error) {
			view, err := s.createProbe(ctx, s.surface.Domain)
			return staged{s.first, bare(view.id), view.title}, err
		}})
	}
	return scenes
}

// missingScene is about an id that no task has. Only get_task can show that,
// so it comes first, and nothing is changed unless it found no task.
func (s *survey) missingScene() scene {
	absent := staged{by: s.first, held: s.yardstick.held}
	absent.held.Task.ID = unusedID(absent.held.Task.ID)
	return scene{[]string{toolGet}, append([]string{toolGet}, everyChange...), func(context.Context) (staged, error) { return absent, nil }}
}

// unusedID keeps the form of a real id, since a server has other words for a
// malformed one. A long id is taken to be random, and a short one to count.
func unusedID(id string) string {
	const shortestRandom, filler = 16, "9999999"
	if len(id) >= shortestRandom {
		id = id[:len(id)-len(filler)]
	}
	return id + filler
}

// longestLapse is the longest lease that Prepare waits out.
const longestLapse = 30 * time.Second

// lapsing are probe tasks whose leases are running out.
type lapsing struct {
	grants []grant
	// over is when the last has surely lapsed.
	over time.Time
}

// beginLapses claims tasks for the shortest lease that the server grants. It
// returns none where that is too long to wait for.
func (s *survey) beginLapses(ctx context.Context) (lapsing, error) {
	const tasks = 4
	var begun lapsing
	lengths := []int64{1, 10, s.surface.Asked}
	for len(begun.grants) < tasks {
		got, err := s.takeProbe(ctx, s.first, min(lengths[0], s.surface.Asked))
		if turnedDown(err) && len(lengths) > 1 {
			lengths = lengths[1:]
			continue
		} else if err != nil {
			return lapsing{}, err
		}
		over := s.surelyOver(got)
		// Half of Prepare's time is kept for the rest of it.
		deadline, bounded := ctx.Deadline()
		if wait := time.Until(over); wait > s.driver.longestLapse+3*time.Second || bounded && wait > time.Until(deadline)/2 {
			return lapsing{}, nil
		}
		begun = lapsing{append(begun.grants, got), over}
	}
	return begun, nil
}

// surelyOver tells when a lease ends from its deadline's distance to that of the yardstick.
func (s *survey) surelyOver(got grant) time.Time {
	margin := 20 * time.Millisecond
	if s.wholeSeconds {
		margin += time.Second
	}
	if slack := s.profile.Guarantees.ExpirySlack; slack <= longestLapse {
		margin += slack
	}
	latest := got.received.Add(s.profile.Lease)
	deadline, _ := got.view.deadline()
	if known, _ := s.yardstick.view.deadline(); s.driver.options.FixedLease == 0 && !known.IsZero() && !deadline.IsZero() {
		latest = s.yardstick.received.Add(s.profile.Lease + deadline.Sub(known))
	}
	return latest.Add(margin)
}

var errNoneLapsed = lastError{errors.New("no lapsed probe task is left")}

// lapsedScenes are a lapsed lease, and one whose task a stranger has claimed since.
func (s *survey) lapsedScenes(lapsed []grant) []scene {
	next := func(context.Context) (staged, error) {
		if len(lapsed) == 0 {
			return staged{}, errNoneLapsed
		}
		got := lapsed[0]
		lapsed = lapsed[1:]
		return got.as(s.first), nil
	}
	reclaimed := func(ctx context.Context) (staged, error) {
		task, err := next(ctx)
		if err == nil {
			_, err = s.claimProbe(ctx, s.stranger, task.held.Task.ID, s.longestAsked)
		}
		return task, err
	}
	if s.profile.Guarantees.SharedHolders {
		return []scene{{nil, holderTools, next}}
	}
	return []scene{{nil, holderTools, next}, {nil, holderTools, reclaimed}}
}
