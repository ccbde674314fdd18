package agents

import (
	"context"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// Cue asks rivals, in whichever cohorts they are, to make a call at one time.
type Cue struct {
	// From is the position of the cohort that set the race up.
	From int
	// Op is claim, admit or invalidate.
	Op     fabric.Op
	Task   fabric.Task
	Rivals int
	// The first rival fires at At, and each other Stagger after the one before.
	At, Stagger time.Duration
}

// Cues carries cues to every cohort, the sender's too. A lost cue costs a race.
type Cues interface {
	Send(Cue)
	Received() <-chan Cue
}

const (
	// cueLead is the time that a cue has to reach its rivals.
	cueLead = 40 * time.Millisecond
	// timerSlop is how late a timer may fire; Clock.Await covers that stretch.
	timerSlop = 1500 * time.Microsecond
	// racersPerLane bounds the races under way; beyond it, races are skipped.
	racersPerLane = 256
)

// race sets up this cohort's share of the races and answers everyone's cues.
func (c *Cohort) race(ctx context.Context) {
	races, end := c.config.Load.Races, c.config.Load.Duration()
	ctx, cancel := context.WithTimeout(ctx, end-c.config.Clock.Now())
	defer cancel()
	c.running.Go(func() { c.answerCues(ctx) })

	organisers := c.newPool(0, racersPerLane)
	defer organisers.close()
	finder := &expiryFinder{earliest: -c.config.Profile.Lease / 20, latest: c.slack() + c.config.Profile.Lease/20}
	interval := time.Duration(float64(time.Second) / races.Rate)
	due := max(c.config.Clock.Now(), 0) + interval*time.Duration(c.config.Position)
	for ; c.sleepUntil(ctx, due); due += interval * time.Duration(c.config.Cohorts) {
		start := due
		organisers.offer(func(a *agent) { a.runRace(ctx, start, finder) })
	}
}

func (c *Cohort) answerCues(ctx context.Context) {
	// Each rival of a race comes from its own lane, and so uses its own endpoint.
	lanes := make([]*pool, max(c.config.Load.Races.Rivals, 1))
	for rival := range lanes {
		lanes[rival] = c.newPool(rival+1, racersPerLane)
		defer lanes[rival].close()
	}
	for {
		select {
		case <-ctx.Done():
			return
		case cue := <-c.config.Cues.Received():
			for rival, lane := range lanes[:min(cue.Rivals, len(lanes))] {
				if (cue.From+1+rival)%c.config.Cohorts == c.config.Position {
					lane.offer(func(a *agent) { a.rival(ctx, cue, cue.At+time.Duration(rival)*cue.Stagger) })
				}
			}
		}
	}
}

// runRace runs one race. A kind that the fabric has no calls for becomes an ambush.
func (a *agent) runRace(ctx context.Context, due time.Duration, finder *expiryFinder) {
	r := a.config.Load.Races
	kind := pick(a.random, r.Ambush, r.Stampede, r.ReleaseClaim, r.InvalidateComplete, r.AdmitClaim)
	makesTasks := len(a.config.Profile.Items) == 0
	switch {
	case kind == 1 && makesTasks:
		if task, published := a.publish(fabric.CreateOptions{}, due); published {
			at := a.cue(fabric.OpClaim, task, r.Rivals, 0)
			a.rival(ctx, Cue{Op: fabric.OpClaim, Task: task}, at)
		}
	case kind == 2 && a.offers[fabric.OpRelease]:
		if held, granted := a.obtain(due); granted {
			a.presentOnCue(ctx, fabric.OpRelease, &held, a.cue(fabric.OpClaim, held.Task, r.Rivals, a.width(fabric.OpRelease)))
		}
	case kind == 3 && makesTasks && a.offers[fabric.OpInvalidate]:
		if held, granted := a.obtain(due); granted {
			// Either call may be the one with the window.
			offset := a.between(0, 1, a.width(fabric.OpInvalidate)) - a.between(0, 1, a.width(fabric.OpComplete))
			a.presentOnCue(ctx, fabric.OpComplete, &held, a.cue(fabric.OpInvalidate, held.Task, 1, 0)+max(offset/2, -cueLead/2))
			a.samples.note(sampleFinished, held.Task, 0)
		}
	case kind == 4 && makesTasks && a.needsAdmit():
		a.raceAdmit(ctx, due)
	default:
		if held, granted := a.obtain(due); granted {
			a.ambush(ctx, &held, finder)
		}
	}
}

// raceAdmit pits two admits against the claims: the slower admit must not
// reopen a task that has been claimed since the faster one.
func (a *agent) raceAdmit(ctx context.Context, due time.Duration) {
	task, created := a.create(a.newKey(), fabric.CreateOptions{}, due)
	if !created {
		return
	}
	at := a.cue(fabric.OpClaim, task, a.config.Load.Races.Rivals, 0) - a.between(0, 1, min(a.width(fabric.OpAdmit), cueLead/2))
	a.config.Cues.Send(Cue{From: a.config.Position, Op: fabric.OpAdmit, Task: task, Rivals: 1, At: at})
	a.rival(ctx, Cue{Op: fabric.OpAdmit, Task: task}, at)
}

// obtain gets a lease to race on.
func (a *agent) obtain(due time.Duration) (lease, bool) {
	if len(a.config.Profile.Items) > 0 {
		return a.claimAny(fabric.ClaimOptions{}, due)
	}
	task, published := a.publish(fabric.CreateOptions{}, due)
	if !published {
		return lease{}, false
	}
	return a.claimFor(task, a.answered, false)
}

// cue spreads rivals over a width from an instant just ahead, and returns that instant.
func (a *agent) cue(op fabric.Op, task fabric.Task, rivals int, width time.Duration) time.Duration {
	at := a.config.Clock.Now() + cueLead
	a.config.Cues.Send(Cue{From: a.config.Position, Op: op, Task: task, Rivals: rivals, At: at, Stagger: stagger(width, rivals)})
	return at
}

func (a *agent) awaitCue(ctx context.Context, at time.Duration) bool {
	if !a.sleepUntil(ctx, at-timerSlop) {
		return false
	}
	a.config.Clock.Await(at)
	return true
}

func (a *agent) presentOnCue(ctx context.Context, op fabric.Op, held *lease, at time.Duration) fabric.Outcome {
	if !a.awaitCue(ctx, at) {
		return fabric.Failed
	}
	a.prepare(op, held.Task).Cued = true
	return a.sendUnder(held, at)
}

func (a *agent) rival(ctx context.Context, cue Cue, at time.Duration) {
	if !a.awaitCue(ctx, at) {
		return
	}
	if cue.Op != fabric.OpClaim {
		if a.offers[cue.Op] {
			a.prepare(cue.Op, cue.Task).Cued = true
			a.send(at)
		}
		return
	}
	if held, granted := a.claimFor(cue.Task, at, true); granted {
		a.keepBriefly(ctx, &held)
	}
}

// keepBriefly holds a won task until the race's other calls have landed, so
// that a second winner overlaps the first, and then completes it.
func (a *agent) keepBriefly(ctx context.Context, held *lease) {
	due, _ := a.pause(ctx, a.answered+min(cueLead+2*a.widths.widest(), a.config.Profile.Lease/4))
	a.complete(held, due)
}
