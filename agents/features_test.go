package agents

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

const (
	allFeatures  = fabric.FeatureDelay | fabric.FeatureGroup | fabric.FeatureUnique | fabric.FeaturePriority | fabric.FeatureBatch | fabric.FeatureWait
	testAttempts = 3
)

// queueBench is a bench that takes every option. It keeps only to unique values and attempts.
type queueBench struct{ *bench }

func (q queueBench) CreateWith(_ context.Context, key fabric.Key, _ string, options fabric.CreateOptions) (fabric.Answer, error) {
	return q.serve(func() (fabric.Answer, error) {
		if options.Unique != "" && slices.ContainsFunc(q.tasks, func(task *fakeTask) bool { return task.options.Unique == options.Unique && !task.done }) {
			return fabric.Answer{}, fabric.ErrRefused
		}
		q.tasks = append(q.tasks, &fakeTask{key: key, options: options})
		return fabric.Answer{Task: fabric.Task{ID: strconv.Itoa(len(q.tasks) - 1), Key: key}}, nil
	})
}

func (q queueBench) ClaimBatch(ctx context.Context, lease time.Duration, options fabric.ClaimOptions) (grants []fabric.Answer, _ error) {
	for range options.Max {
		if grant, err := q.ClaimNext(ctx, lease); err == nil {
			grants = append(grants, grant)
		}
	}
	if len(grants) == 0 {
		time.Sleep(options.Wait)
		return nil, fabric.ErrEmpty
	}
	return grants, nil
}

func (q queueBench) Fail(_ context.Context, held fabric.Lease) (fabric.Answer, error) {
	return q.asHolder(held, func(task *fakeTask) {
		task.fails++
		task.deadline, task.done = 0, task.fails == testAttempts
	})
}

// onQueue runs a load on a queueBench that declares the given features.
func onQueue(t *testing.T, features fabric.Features, load Load) (b *bench) {
	synctest.Test(t, func(t *testing.T) {
		b = newBench()
		config := b.config(load)
		config.Features, config.Profile.Features, config.Profile.Guarantees.Attempts = features, features, testAttempts
		config.Open = func(context.Context, Identity, int) (fabric.Client, error) { return queueBench{b}, nil }
		if err := New(config).Run(t.Context()); err != nil {
			t.Fatal(err)
		}
	})
	return b
}

var busy = Phase{Duration: 20 * time.Second, Agents: 60, Rate: 40}

func TestAutoUsesJustTheFeaturesThatTheTargetHas(t *testing.T) {
	for _, features := range []fabric.Features{0, fabric.FeatureDelay | fabric.FeatureWait, fabric.FeatureGroup | fabric.FeatureBatch, allFeatures} {
		var used fabric.Features
		for _, call := range onQueue(t, features, testLoad(everyBehaviour.WithAuto(), Phase{Duration: 5 * time.Second, Agents: 60, Rate: 40})).calls {
			used |= call.Create.Features() | call.Claim.Features()
		}
		if used != features {
			t.Errorf("used %q of %q", used, features)
		}
	}
}

func TestOptionsComeInTheirSharesAndKeepTheRate(t *testing.T) {
	b := onQueue(t, allFeatures, testLoad(Mix{Finish: 1, Delay: 0.1, Group: 0.3, Unique: 0.2, Priority: 0.1}, busy))
	count, groups := map[fabric.Features]float64{}, map[string][]recorded{}
	created := b.matching(fabric.OpCreate, fabric.OK)
	for _, call := range created {
		count[call.Create.Features()]++
		groups[call.Create.Group] = append(groups[call.Create.Group], call)
		if delay := call.Create.Delay; delay != 0 && (delay < testLease/2 || delay > testLease*3/2) || call.Create.Priority > fabric.MaxPriority {
			t.Errorf("asked for %+v", call.Create)
		}
	}
	if refused := len(b.matching(fabric.OpCreate, fabric.Refused)); len(created) != 800 || refused < 60 {
		t.Errorf("%d tasks were created, and %d refused as duplicates", len(created), refused)
	}
	for feature, want := range map[fabric.Features]float64{fabric.FeatureDelay: 0.1, fabric.FeatureGroup: 0.3, fabric.FeaturePriority: 0.1} {
		if share := count[feature] / 800; math.Abs(share-want) > want/3 {
			t.Errorf("%v has a share of %v, want %v", feature, share, want)
		}
	}
	delete(groups, "")
	for name, members := range groups {
		for i := 1; i < len(members); i++ {
			if members[i].at-serviceTime < members[i-1].at {
				t.Errorf("two creates of group %s overlap, so their order is unknown", name)
			}
		}
	}
}

func TestPoisonedTasksFailUntilTheyAreDead(t *testing.T) {
	for _, mix := range []Mix{{Finish: 1, Poison: 0.1, Batch: 0.5}, {Finish: 1, Fail: 1}} {
		b, dead := onQueue(t, allFeatures, testLoad(mix, busy)), 0.0
		for _, task := range b.tasks {
			if task.fails == testAttempts {
				dead++
			} else if mix.Fail == 0 && task.done && task.fails > 0 {
				t.Errorf("a poisoned task was completed after %d fails", task.fails)
			}
		}
		if share, want := dead/float64(len(b.tasks)), mix.DyingShare(true, fabric.Guarantees{Attempts: testAttempts}); math.Abs(share-want) > want/4 {
			t.Errorf("with %+v a share of %v died, want %v", mix, share, want)
		}
	}
}

func TestEveryTaskOfABatchIsWorkedOn(t *testing.T) {
	b := onQueue(t, allFeatures, testLoad(Mix{Finish: 1, Batch: 1}, Phase{Duration: 10 * time.Second, Agents: 4, Rate: 20}))
	granted, claims := 0, b.matching(fabric.OpClaimNext, fabric.OK)
	for _, call := range claims {
		if granted += 1 + len(call.Rest); call.Claim.Max < 2 || call.Claim.Max > fabric.MaxBatch {
			t.Errorf("asked for %+v", call.Claim)
		}
	}
	if completed := len(b.matching(fabric.OpComplete, fabric.OK)); completed != granted || granted < 2*len(claims) {
		t.Errorf("%d claims were granted %d tasks, and %d were completed", len(claims), granted, completed)
	}
}

func TestAnyTaskOfABatchMayBeKept(t *testing.T) {
	b := onQueue(t, allFeatures, testLoad(Mix{Finish: 1, Batch: 1}, Phase{Duration: 30 * time.Second, Agents: 4, Rate: 20}))
	renewed := map[fabric.Key]bool{}
	for _, call := range b.matching(fabric.OpHeartbeat, fabric.OK) {
		renewed[call.Task.Key] = true
	}
	keptAt := map[int]bool{}
	for _, call := range b.matching(fabric.OpClaimNext, fabric.OK) {
		if len(call.Rest) > 0 {
			keptAt[slices.IndexFunc(append([]fabric.Answer{call.Answer}, call.Rest...), func(grant fabric.Answer) bool { return renewed[grant.Task.Key] })] = true
		}
	}
	for place := range fabric.MaxBatch {
		if !keptAt[place] {
			t.Errorf("no task was worked on from place %d of a batch", place)
		}
	}
}

func TestAWaitIsShortAndMakesNoCallLate(t *testing.T) {
	for poll, want := range map[time.Duration]time.Duration{time.Second / 4: time.Second / 4, 3 * time.Second: time.Second} {
		load := testLoad(Mix{Finish: 1, Wait: 1}, steady)
		load.Poll = poll
		empty := onQueue(t, allFeatures, load).matching(fabric.OpClaimNext, fabric.Empty)
		if len(empty) == 0 || slices.ContainsFunc(empty, func(call recorded) bool { return call.Claim.Wait != want || call.Behind > serviceTime }) {
			t.Errorf("polling every %v gave %+v", poll, empty)
		}
	}
}

// The sum is that of the release before there were features, with the same seed.
func TestALoadWithoutFeaturesIsAsItAlwaysWas(t *testing.T) {
	for _, mix := range []Mix{everyBehaviour, everyBehaviour.WithAuto()} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench()
			config := b.config(testLoad(mix, Phase{Duration: 5 * time.Minute, Agents: 1, Rate: 0.7}))
			config.Offers = func(op fabric.Op) bool { return op != fabric.OpFail }
			if err := New(config).Run(t.Context()); err != nil {
				t.Fatal(err)
			}
			// That release tried a lease which lapsed after the load with one call only.
			b.calls = slices.CompactFunc(b.calls, func(x, y recorded) bool {
				return min(x.at, y.at) > 5*time.Minute && x.Task == y.Task && errors.Is(x.Err, fabric.ErrRefused) && errors.Is(y.Err, fabric.ErrRefused)
			})
			sum := crc32.NewIEEE()
			for _, call := range b.calls {
				fmt.Fprintln(sum, call.Op, call.Task.ID, call.at, call.Err)
			}
			if got := fmt.Sprintf("%d calls, sum %x", len(b.calls), sum.Sum32()); got != "1567 calls, sum 7b387d0c" {
				t.Error(got)
			}
		})
	}
}
