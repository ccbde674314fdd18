package agents

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

var steady = Phase{Duration: 20 * time.Second, Agents: 10, Rate: 3}

// after runs a load in virtual time and hands over what happened.
func after(t *testing.T, load Load, inspect func(*testing.T, *bench)) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		if err := New(b.config(load)).Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		inspect(t, b)
	})
}

func TestEachBehaviourLeavesItsMark(t *testing.T) {
	type mark struct {
		op      fabric.Op
		outcome fabric.Outcome
	}
	completed, renewed := mark{fabric.OpComplete, fabric.OK}, mark{fabric.OpHeartbeat, fabric.OK}
	for name, c := range map[string]struct {
		mix         Mix
		made, never []mark
	}{
		"finish":      {Mix{Finish: 1}, []mark{completed, renewed}, []mark{{fabric.OpComplete, fabric.Refused}}},
		"finish late": {Mix{FinishLate: 1}, []mark{completed, renewed}, []mark{{fabric.OpComplete, fabric.Refused}}},
		"release":     {Mix{Release: 1}, []mark{{fabric.OpRelease, fabric.OK}}, []mark{completed}},
		"abandon":     {Mix{Abandon: 1}, []mark{{fabric.OpClaimNext, fabric.OK}}, []mark{completed, renewed}},
		"zombie":      {Mix{Zombie: 1}, []mark{{fabric.OpHeartbeat, fabric.Refused}, {fabric.OpComplete, fabric.Refused}, {fabric.OpRelease, fabric.Refused}}, []mark{completed, renewed}},
		"reclaim":     {Mix{Abandon: 1, Reclaim: 1}, []mark{{fabric.OpClaim, fabric.OK}, completed}, nil},
		"audit":       {Mix{Finish: 1, Audit: 1}, []mark{{fabric.OpClaim, fabric.Refused}, {fabric.OpHeartbeat, fabric.Refused}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			after(t, testLoad(c.mix, steady), func(t *testing.T, b *bench) {
				for _, m := range c.made {
					if len(b.matching(m.op, m.outcome)) == 0 {
						t.Errorf("no %v was %v", m.op, m.outcome)
					}
				}
				for _, m := range c.never {
					found := b.matching(m.op, m.outcome)
					if m == renewed && len(found) == renewals && found[0].at > steady.Duration-testLease {
						// One of the last leases is renewed before it lapses.
						continue
					}
					if len(found) > 0 {
						t.Errorf("a %v was %v: %+v", m.op, m.outcome, found[0])
					}
				}
			})
		})
	}
}

var everyBehaviour = Mix{Finish: 6, FinishLate: 1, Release: 1, Abandon: 1, Disconnect: 1, Zombie: 1, Reclaim: 2, Audit: 2}

func TestAnAgentsOwnTimeIsNeverTakenForLatency(t *testing.T) {
	load := testLoad(everyBehaviour, Phase{Duration: 20 * time.Second, Agents: 50, Rate: 20})
	load.Races = Races{Rate: 5, Rivals: 2, Stampede: 1, Ambush: 1, ReleaseClaim: 1}
	after(t, load, func(t *testing.T, b *bench) {
		for _, call := range b.calls {
			if call.Behind > 2*serviceTime {
				t.Fatalf("the %v at %v counts from %v before it was sent", call.Op, call.at, call.Behind)
			}
		}
	})
}

func TestHoldersDoNotAllFinishAsTheLoadEnds(t *testing.T) {
	load := testLoad(Mix{Finish: 1}, Phase{Duration: 10 * time.Second, Agents: 200, Rate: 50})
	load.Work, load.Heartbeat = 3*testLease, testLease*9/10
	after(t, load, func(t *testing.T, b *bench) {
		together := map[time.Duration]int{}
		for _, call := range b.matching(fabric.OpComplete, fabric.OK) {
			if together[call.at.Truncate(10*time.Millisecond)]++; together[call.at.Truncate(10*time.Millisecond)] > 15 {
				t.Fatalf("over 15 completes came together at %v", call.at)
			}
		}
		if left, _ := b.unfinished(t.Context()); len(b.matching(fabric.OpComplete, fabric.Refused)) > 0 || len(left.Tasks) > 15 {
			t.Errorf("leases were left to lapse, or %d tasks unfinished", len(left.Tasks))
		}
	})
}

func TestFinishingLateLeansOnTheWholeLease(t *testing.T) {
	after(t, testLoad(Mix{FinishLate: 1}, steady), func(t *testing.T, b *bench) {
		renewedAt, lastAct := map[string]time.Duration{}, ""
		for _, call := range b.calls {
			if call.Op != fabric.OpComplete {
				// Only one of the last leases is renewed so late, and it is then completed at once.
				if call.Op == fabric.OpHeartbeat && lastAct == "" && call.at > steady.Duration-testLease && call.at-renewedAt[call.Task.ID] >= testLease*84/100 {
					lastAct = call.Task.ID
				}
				renewedAt[call.Task.ID] = call.at
			} else if used := call.at - renewedAt[call.Task.ID]; used < testLease*84/100 && call.at < steady.Duration && call.Task.ID != lastAct {
				t.Errorf("task %s was completed after only %v", call.Task.ID, used)
			}
		}
	})
}

func TestHangingUpAtTheEndIsRecordedWhereItEndsLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		config := b.config(testLoad(Mix{Abandon: 1}, steady))
		config.Profile.Guarantees.DisconnectDrops = true
		if err := New(config).Run(t.Context()); err != nil || b.disconnects < steady.Agents {
			t.Fatalf("%d agents left %d disconnects (%v)", steady.Agents, b.disconnects, err)
		}
	})
}

func TestDisconnectingMakesANewHolder(t *testing.T) {
	after(t, testLoad(Mix{Disconnect: 1}, steady), func(t *testing.T, b *bench) {
		grants, holders := b.matching(fabric.OpClaimNext, fabric.OK), map[Identity]bool{}
		for _, grant := range grants {
			holders[grant.who] = true
		}
		if len(grants) == 0 || b.disconnects != len(grants) || len(holders) != len(grants) {
			t.Errorf("%d grants to %d holders, and %d disconnects", len(grants), len(holders), b.disconnects)
		}
	})
}

func TestWorkPastTheLeaseIsRecorded(t *testing.T) {
	load := testLoad(Mix{Finish: 1}, steady)
	after(t, load, func(t *testing.T, b *bench) {
		if b.overworked > 0 {
			t.Errorf("%d agents overworked while renewing on time", b.overworked)
		}
	})
	load.Work, load.Heartbeat = 3*testLease, time.Hour
	after(t, load, func(t *testing.T, b *bench) {
		if b.overworked == 0 {
			t.Error("no overwork with no renewals")
		}
	})
}

func TestFloodKeepsTheBacklogShort(t *testing.T) {
	load := testLoad(Mix{Finish: 50, Release: 1}, Phase{Duration: 100 * time.Millisecond, Agents: 4, Rate: MaxRate})
	load.Work = 0
	after(t, load, func(t *testing.T, b *bench) {
		left, _ := b.unfinished(t.Context())
		// Four agents make a call every 100 µs.
		if len(b.calls) < 3900 || len(left.Tasks) > 12 {
			t.Errorf("%d calls left %d tasks", len(b.calls), len(left.Tasks))
		}
	})
}

func TestTheSeedFixesTheChoices(t *testing.T) {
	ops := func(seed uint64) (made []fabric.Op) {
		synctest.Test(t, func(t *testing.T) {
			b := newBench()
			config := b.config(testLoad(Mix{Finish: 1, FinishLate: 1, Release: 1, Abandon: 1, Disconnect: 1, Zombie: 1, Reclaim: 1, Audit: 1}, Phase{Duration: 30 * time.Second, Agents: 1, Rate: 0.7}))
			config.Seed = seed
			if err := New(config).Run(t.Context()); err != nil {
				t.Fatal(err)
			}
			for _, call := range b.calls {
				made = append(made, call.Op)
			}
		})
		return made
	}
	if !slices.Equal(ops(1), ops(1)) || slices.Equal(ops(1), ops(2)) {
		t.Errorf("seed 1 gave %v, then %v, and seed 2 %v", ops(1), ops(1), ops(2))
	}
}

func TestStoppingFinishesWhatIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if err := New(b.config(testLoad(Mix{Finish: 1}, steady))).Run(ctx); err != nil {
			t.Fatal(err)
		}
		granted, completed := len(b.matching(fabric.OpClaimNext, fabric.OK)), len(b.matching(fabric.OpComplete, fabric.OK))
		if granted == 0 || granted != completed || b.Now() > 5*time.Second+time.Millisecond {
			t.Errorf("%d granted, %d completed, stopped at %v", granted, completed, b.Now())
		}
	})
}

func TestForeignTasks(t *testing.T) {
	earlier := fabric.Key{Run: "earlier", Number: 7}
	for name, c := range map[string]struct {
		key      fabric.Key
		takeOver bool
		stops    string
	}{
		"a stranger's":               {fabric.Key{}, false, "not created by leasesoak (it was given back)"},
		"a stranger's, taking over":  {fabric.Key{}, true, "not created by leasesoak (it was given back)"},
		"another run's":              {earlier, false, "belongs to leasesoak run earlier (it was given back)"},
		"another run's, taking over": {earlier, true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBench()
				foreign := &fakeTask{key: c.key}
				b.tasks = append(b.tasks, foreign)
				config := b.config(testLoad(Mix{Finish: 1}, steady))
				config.TakeOver = c.takeOver
				err := New(config).Run(t.Context())
				if c.stops == "" && (err != nil || !foreign.done) {
					t.Errorf("error %v, task %+v", err, foreign)
				}
				if c.stops != "" && (err == nil || !strings.Contains(err.Error(), c.stops) || foreign.done || foreign.deadline > 0) {
					t.Errorf("error %v, task %+v", err, foreign)
				}
				if slices.ContainsFunc(b.calls, func(call recorded) bool { return call.Task.ID == "0" }) {
					t.Error("the task is in the history")
				}
			})
		})
	}
}

func TestSettlingWaitsOutLeasesAndLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		cohort := New(b.config(testLoad(Mix{Abandon: 1}, Phase{Duration: 3 * time.Second, Agents: 5, Rate: 10})))
		if err := cohort.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		// One lease will never end.
		b.tasks[0].deadline = time.Hour
		coverage, err := cohort.Settle(t.Context(), Settling{Unfinished: b.unfinished, Outage: time.Minute})
		if err != nil || coverage.Drained != 29 || coverage.Unaccounted != 1 {
			t.Errorf("%+v, %v", coverage, err)
		}
		if took := b.Now() - 3*time.Second; took < 3*testLease || took > 4*testLease {
			t.Errorf("waited %v for a lease and the two that a fabric has to offer the task", took)
		}
	})
}

func TestSettlingStillWaitsForOffersAfterALongDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		for n := range uint64(2) {
			b.tasks = append(b.tasks, &fakeTask{key: fabric.Key{Run: testRun, Number: n + 1}, deadline: time.Duration(n) * time.Hour})
		}
		b.stallTo = 10 * testLease
		coverage, err := New(b.config(testLoad(Mix{}, steady))).Settle(t.Context(), Settling{Unfinished: b.unfinished, Outage: time.Minute})
		if err != nil || coverage.Drained != 1 || b.Now() < b.stallTo+2*testLease {
			t.Errorf("settled at %v: %+v, %v", b.Now(), coverage, err)
		}
	})
}

func TestSettlingSendsNoGetToAClientThatHasNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		b.tasks = append(b.tasks, &fakeTask{key: fabric.Key{Run: testRun, Number: 1}, deadline: time.Hour})
		config, tries := b.config(testLoad(Mix{}, steady)), map[int]int{}
		config.Open = func(_ context.Context, _ Identity, number int) (client fabric.Client, err error) {
			b.locked(func() {
				if tries[number]++; tries[number] < 3 {
					err = errors.New("connection refused")
				}
			})
			return b, err
		}
		coverage, err := New(config).Settle(t.Context(), Settling{Unfinished: b.unfinished, Outage: time.Minute})
		if err != nil || coverage.Unaccounted != 1 || coverage.ReadBack != 0 {
			t.Errorf("%+v, %v", coverage, err)
		}
	})
}

func TestSettlingThatRunsOutOfTimeSaysSo(t *testing.T) {
	for _, tasks := range []uint64{10, 2000} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench()
			b.tasks = append(b.tasks, &fakeTask{key: fabric.Key{Run: testRun, Number: 1}, deadline: time.Hour})
			for n := range tasks {
				b.tasks = append(b.tasks, &fakeTask{key: fabric.Key{Run: testRun, Number: n + 2}})
			}
			plan := Settling{Unfinished: b.unfinished, Outage: time.Minute, Deadline: 10 * time.Millisecond}
			if coverage, err := New(b.config(testLoad(Mix{}, steady))).Settle(t.Context(), plan); err != nil || !coverage.Cut {
				t.Errorf("with %d tasks: %+v, %v", tasks, coverage, err)
			}
		})
	}
}

func TestAnAgentBehindOnHeartbeatsStillStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		load := testLoad(Mix{Finish: 1}, Phase{Duration: time.Second, Agents: 1, Rate: 1})
		load.Work, load.Heartbeat = time.Minute, serviceTime/2
		if err := New(b.config(load)).Run(t.Context()); err != nil || b.Now() > 2*time.Second {
			t.Errorf("it ended at %v: %v", b.Now(), err)
		}
	})
}

func TestLostAdmitsAreMadeGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		config := b.config(testLoad(Mix{Finish: 1}, steady))
		config.Profile.Guarantees.Admission = true
		if err := New(config).Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		if failed, admitted := len(b.matching(fabric.OpAdmit, fabric.Failed)), len(b.matching(fabric.OpAdmit, fabric.OK)); failed != 30 || admitted != 60 {
			t.Errorf("of 60 tasks, %d admits failed and %d were admitted", failed, admitted)
		}
	})
}

func testedInPart(string) Extent { return InPart }

func lacksExpires(invariant string) Extent { return map[string]Extent{"expires": NotAtAll}[invariant] }

func TestSettlingTestsExpiryWhileNobodyPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		plan := Settling{Unfinished: b.unfinished, Outage: time.Minute, Tested: lacksExpires}
		coverage, err := New(b.config(testLoad(Mix{Zombie: 1}, steady))).Settle(t.Context(), plan)
		sinceClaims := b.calls[slices.IndexFunc(b.calls, func(call recorded) bool { return call.Op == fabric.OpClaim }):]
		// The create is that of the handover.
		next := slices.IndexFunc(sinceClaims, func(call recorded) bool {
			return call.Op == fabric.OpClaimNext || call.Op == fabric.OpCreate && call.at > testLease
		})
		refused := slices.DeleteFunc(sinceClaims[:next], func(call recorded) bool { return fabric.OutcomeOf(call.Err) != fabric.Refused })
		const staged = 2
		offered := []fabric.Op{fabric.OpHeartbeat, fabric.OpRelease, fabric.OpComplete}
		if err != nil || len(refused) != len(offered)*staged || coverage.Drained != staged {
			t.Errorf("%+v, %v, after %+v", coverage, err, refused)
		}
		for _, op := range offered {
			if tried := slices.DeleteFunc(slices.Clone(refused), func(call recorded) bool { return call.Op != op }); len(tried) != staged {
				t.Errorf("%v was refused %d times", op, len(tried))
			}
		}
	})
}

func TestNothingIsStagedThatTheDeadlineWouldCutShort(t *testing.T) {
	for deadline := testLease / 2; deadline < 16*testLease; deadline += testLease / 4 {
		for _, team := range []int{1, 4} {
			synctest.Test(t, func(t *testing.T) {
				b := newBench()
				plan := Settling{Unfinished: b.unfinished, Outage: time.Minute, Deadline: deadline, Tested: testedInPart}
				coverage, err := New(b.config(testLoad(everyBehaviour, Phase{Duration: testLease, Agents: team}))).Settle(t.Context(), plan)
				if err != nil || coverage.Cut || coverage.Unaccounted > 0 || b.Now() > deadline {
					t.Errorf("%d agents with %v ended at %v: %+v, %v", team, deadline, b.Now(), coverage, err)
				}
			})
		}
	}
}

func TestStagingDoesNotWaitAgainForATaskThatWasGivenUp(t *testing.T) {
	settle := func(lost int) (took time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			b := newBench()
			unfinished := func(ctx context.Context) (Leftovers, error) {
				left, err := b.unfinished(ctx)
				left.Tasks = append(left.Tasks, make([]fabric.Task, lost)...)
				return left, err
			}
			coverage, err := New(b.config(testLoad(Mix{Zombie: 1}, steady))).Settle(t.Context(), Settling{Unfinished: unfinished, Outage: time.Minute, Tested: lacksExpires})
			if took = b.Now(); err != nil || coverage.Unaccounted != lost {
				t.Errorf("%+v, %v", coverage, err)
			}
		})
		return took
	}
	if longer := settle(1) - settle(0); longer > 4*testLease {
		t.Errorf("one lost task took %v", longer)
	}
}

func TestAWhollyUntestedRuleGetsWhatTimeThereIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		plan := Settling{Unfinished: b.unfinished, Outage: time.Minute, Deadline: testLease * 3 / 2, Tested: lacksExpires}
		coverage, err := New(b.config(testLoad(Mix{Zombie: 1}, steady))).Settle(t.Context(), plan)
		if err != nil || coverage.Cut || len(b.matching(fabric.OpComplete, fabric.Refused)) != 1 {
			t.Errorf("%+v, %v, after %+v", coverage, err, b.calls)
		}
	})
}

func TestARivalClaimsWhileOnlyRenewalsKeepALease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		tested := func(invariant string) Extent { return map[string]Extent{"exclusive": InPart}[invariant] }
		coverage, err := New(b.config(testLoad(Mix{FinishLate: 1}, steady))).Settle(t.Context(), Settling{Unfinished: b.unfinished, Outage: time.Minute, Tested: tested})
		granted, refused := b.matching(fabric.OpClaim, fabric.OK), b.matching(fabric.OpClaim, fabric.Refused)
		if err != nil || coverage.Unaccounted > 0 || len(granted) != 1 || len(refused) != 1 || len(b.matching(fabric.OpComplete, fabric.OK)) != 1 {
			t.Fatalf("%+v, %v, after %+v", coverage, err, b.calls)
		}
		if refused[0].at < granted[0].at+testLease || refused[0].who == granted[0].who {
			t.Errorf("%+v came after %+v", refused[0], granted[0])
		}
	})
}

func TestQuickSettlingWaitsForNoLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, load := newBench(), testLoad(everyBehaviour, steady)
		load.SettlesQuickly = true
		_, err := New(b.config(load)).Settle(t.Context(), Settling{Unfinished: b.unfinished, Outage: time.Minute, Tested: testedInPart})
		if err != nil || b.Now() > testLease/2 {
			t.Errorf("it took %v: %v", b.Now(), err)
		}
	})
}

func TestALockIsLeftToLapseBothWithARenewalAndWithout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		b.tasks = []*fakeTask{{}}
		config := b.config(testLoad(Mix{Zombie: 1}, steady))
		config.Profile.Items = []string{"0"}
		_, err := New(config).Settle(t.Context(), Settling{Unfinished: b.unfinished, Outage: time.Minute, Tested: lacksExpires})
		renewed, refused := b.matching(fabric.OpHeartbeat, fabric.OK), b.matching(fabric.OpHeartbeat, fabric.Refused)
		if err != nil || len(renewed) != renewals || len(refused) != 2 {
			t.Fatalf("%d heartbeats were ok and %d refused: %v", len(renewed), len(refused), err)
		}
		if second := b.matching(fabric.OpClaim, fabric.OK)[1]; second.at < refused[0].at {
			t.Errorf("the lock was taken again at %v, before its first lease was tried at %v", second.at, refused[0].at)
		}
	})
}

// A credentials file may have just a line for each agent, and two holders on one line are one to the server.
func TestSettlersTakeTheNumbersOfPollers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		config := b.config(testLoad(Mix{Zombie: 1}, Phase{Duration: testLease, Agents: 3}))
		config.Endpoints = 2
		if _, err := New(config).Settle(t.Context(), Settling{Unfinished: b.unfinished, Outage: time.Minute, Tested: testedInPart}); err != nil {
			t.Fatal(err)
		}
		numbers := map[int]int{}
		for who, number := range b.numbers {
			numbers[who.Index] = number
		}
		if got := slices.Sorted(maps.Values(numbers)); !slices.Equal(got, []int{0, 1, 2}) {
			t.Errorf("their numbers are %v", got)
		}
	})
}
