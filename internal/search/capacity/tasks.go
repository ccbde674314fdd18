package capacity

import (
	"fmt"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/internal/result"
)

// estimateByTasks sets the tasks that a load asks for against those that the target got
// through while others waited. That places a limit on one kind of call, such as grants,
// which leaves most calls prompt.
func (p *plan) estimateByTasks(steps []step) estimate {
	calm := calmWait(steps)
	var stretches []stretch
	waited, gaveWay := map[string]bool{}, false
	for _, s := range steps {
		_, points := s.split(func(point result.Point) bool {
			// At first tasks are only taken in hand, and none comes back.
			return point.At >= s.lease().Seconds() && point.Backlog > (3*calm+s.lease().Seconds()/50)*point.CompletedPerSecond+fewestTasks
		})
		queued := stretch{step: &s}
		for i := 1; i < len(points); i++ {
			// With the tasks taken in hand, a count does not depend on when their work happens to end.
			queued.counts = append(queued.counts, points[i].CompletedPerSecond+(points[i].Held-points[i-1].Held)/points[i].Seconds)
		}
		stretches, waited[s.Folder] = append(stretches, queued), len(queued.counts) >= fewestQueued
		gaveWay = gaveWay || waited[s.Folder] && s.Outcome != result.StepHeld
	}
	ceiling, spread := ceilingOf(stretches, 0)
	if !gaveWay || ceiling == 0 {
		return estimate{}
	}
	last := &steps[len(steps)-1]
	demand := func(load float64) float64 { return p.tasksAt(load, last.lease()) * (1 - last.heldBack()) }
	return estimate{load: p.loadBringing(ceiling, demand), spread: spread, basis: "the tasks that the target completed in a second", saturation: func(s *step) string {
		if !waited[s.Folder] {
			return ""
		}
		return fmt.Sprintf("the load brings %s tasks a second, and they queued: the target completes %s", figure(demand(s.Load)), figure(ceiling))
	}}
}

// calmWait is for how many seconds a task waits under a load that the target takes with
// ease, as it does for a poll or a reaper. It is zero until there has been such a load.
func calmWait(steps []step) float64 {
	const seconds = int(shortestStep / time.Second)
	var waits []float64
	for _, s := range steps {
		points := slices.DeleteFunc(slices.Clone(s.points), func(point result.Point) bool { return point.Phase == warmUp })
		if s.Outcome == result.StepRamp && len(points) > 2*seconds {
			points = points[:seconds]
		} else if s.Outcome != result.StepHeld {
			continue
		}
		if tasks := meanOf(points, completed); tasks > 0 {
			waits = append(waits, meanOf(points, func(point result.Point) float64 { return point.Backlog })/tasks)
		}
	}
	if len(waits) == 0 {
		return 0
	}
	return slices.Min(waits)
}
