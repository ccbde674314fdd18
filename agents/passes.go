package agents

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// passFinder learns when one of the target's background passes writes, from when
// the tasks that waited for it turn up again. A pass that acts on an old read is
// at its weakest just before that, however long ago it read.
type passFinder struct {
	// blur is how long after a pass its first task is usually seen.
	blur time.Duration

	mutex   sync.Mutex
	waiting []overdue
	// lastPass is when the latest pass first showed, and lastSeen when it last did.
	lastPass, lastSeen time.Duration
	// gaps are the latest times between passes, and delays the latest waits of tasks.
	gaps, delays []time.Duration
}

// overdue is a task that a pass may take from some time on.
type overdue struct {
	task  fabric.Task
	since time.Duration
	// taken says that an agent is already aiming at it.
	taken bool
}

const (
	rememberedTasks  = 256
	rememberedGaps   = 16
	rememberedDelays = 64
	// A sighting is seldom more than this many blurs late.
	mostBlurs = 8
)

func appendRecent[T any](list []T, item T, most int) []T {
	return append(list[max(len(list)-most+1, 0):], item)
}

// logUniform makes each order of magnitude between two lengths as likely as the next.
func logUniform(random *rand.Rand, shortest, longest time.Duration) time.Duration {
	shortest = max(shortest, 1)
	return time.Duration(float64(shortest) * math.Pow(float64(longest)/float64(shortest), random.Float64()))
}

func (f *passFinder) expect(task fabric.Task, since time.Duration) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.waiting = appendRecent(f.waiting, overdue{task: task, since: since}, rememberedTasks)
}

// forget returns since when the task was waiting, if it was.
func (f *passFinder) forget(task fabric.Task) (since time.Duration, waited bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for index := range f.waiting {
		if entry := &f.waiting[index]; entry.task.Key.Number == task.Key.Number {
			since = entry.since
			f.waiting = slices.Delete(f.waiting, index, index+1)
			return since, true
		}
	}
	return 0, false
}

// take hands out, once only, the task that has most lately begun to wait. It has
// none while tasks turn up about as soon as anyone polls, which shows no pass at all.
func (f *passFinder) take(now time.Duration) (overdue, bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	slow := 0
	for _, delay := range f.delays {
		if delay > mostBlurs/2*f.blur {
			slow++
		}
	}
	if 2*slow <= len(f.delays) {
		return overdue{}, false
	}
	for index := len(f.waiting) - 1; index >= 0; index-- {
		if entry := &f.waiting[index]; !entry.taken && entry.since <= now {
			entry.taken = true
			return *entry, true
		}
	}
	return overdue{}, false
}

// learn takes the news that a task, which waited since one time, had moved on by another.
func (f *passFinder) learn(since, seen time.Duration) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if seen <= since || seen < f.lastSeen {
		return
	}
	f.delays = appendRecent(f.delays, seen-since, rememberedDelays)
	// The tasks of one pass turn up in a burst, which a stall may split. Their waits
	// are spread evenly over a period, so the middle half of them spans half of one.
	sorted := slices.Sorted(slices.Values(f.delays))
	halfPeriod := sorted[len(sorted)*3/4] - sorted[len(sorted)/4]
	afterSilence := seen-f.lastSeen > max(mostBlurs*f.blur, f.lastSeen-f.lastPass, halfPeriod/2)
	if seen-f.lastPass > halfPeriod && (since > f.lastPass || afterSilence) {
		if f.lastPass != 0 {
			f.gaps = appendRecent(f.gaps, seen-f.lastPass, rememberedGaps)
		}
		f.lastPass = seen
	}
	f.lastSeen = seen
}

// period returns the time between passes and how much it varies, or zero. A pass
// that had no task goes unseen, so only the shorter gaps count.
func (f *passFinder) period() (mean, spread time.Duration) {
	if len(f.gaps) == 0 {
		return 0, 0
	}
	sorted := slices.Sorted(slices.Values(f.gaps))
	usual := sorted[len(sorted)/4]
	single := slices.DeleteFunc(sorted, func(gap time.Duration) bool { return gap < usual/2 || gap > usual*3/2 })
	for _, gap := range single {
		mean += gap / time.Duration(len(single))
	}
	return mean, single[len(single)-1] - single[0]
}

// soonest is how long no pass is likely to take a task, such as a reaper's grace.
func (f *passFinder) soonest() time.Duration {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if len(f.delays) == 0 {
		return 0
	}
	return slices.Min(f.delays) * 3 / 4
}

// aim returns a time, from now on, at which a pass may have read a task and not yet
// written it. Until a task has been seen to wait, limit is the guess at how long it may.
func (f *passFinder) aim(random *rand.Rand, since, now, limit time.Duration) time.Duration {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if len(f.delays) == 0 {
		return now + time.Duration(random.Float64()*random.Float64()*float64(limit))
	}
	// One call in four ignores the period, since passes need not have one.
	if period, spread := f.period(); period > 0 && random.IntN(4) > 0 {
		// The lead has only to make up for the error of the forecast, which is mostly late.
		lead := logUniform(random, max(f.blur/4, spread/16), max(mostBlurs*f.blur, 2*spread))
		if random.IntN(5) == 0 {
			lead = -lead
		}
		at := f.lastPass + period*(1+(now-f.lastPass)/period) - lead
		if at > now && at < since+2*slices.Max(f.delays) {
			return at
		}
	}
	taken := since + f.delays[random.IntN(len(f.delays))]
	return now + time.Duration(random.Float64()*float64(max(taken-now, 0)))
}
