package cohort

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/dev/testjudge"
	"github.com/leasesoak/leasesoak/internal/history"
)

// creator is a workload without agents or a driver. It records creates.
type creator struct {
	Environment
	steps []string
	// run is what it does under load.
	run func(context.Context, *creator) error
}

func (c *creator) create(number uint64, answer error) bool {
	if !c.Recorder.Begin(agents.Identity{}) {
		return false
	}
	key := fabric.Key{Run: c.RunID, Number: uint64(c.Plan.Source.Task(number))}
	c.Recorder.End(agents.Identity{}, &agents.Call{Op: fabric.OpCreate, Task: fabric.Task{Key: key}, Err: answer})
	return true
}

func (c *creator) Connect(context.Context) { c.steps = append(c.steps, "connect") }
func (c *creator) Close()                  { c.steps = append(c.steps, "close") }

func (c *creator) Run(ctx context.Context) error {
	c.steps = append(c.steps, "run")
	return c.run(ctx, c)
}

func (c *creator) Settle(context.Context, agents.Settling) (agents.Coverage, error) {
	c.steps = append(c.steps, "settle")
	c.create(1, nil)
	return agents.Coverage{Drained: 1}, nil
}

const plainScenario = "target: {url: http://127.0.0.1:1/mcp}\nagents: 1\n"

func hostOf(j *testjudge.Judge, c *creator) Host {
	return Host{Name: "here", Bus: j.Bus, Drivers: testjudge.Drivers, NewWorkload: func(env Environment) (Workload, error) {
		c.Environment = env
		return c, nil
	}}
}

// shipped checks the order of the batches, and returns their tasks and how many creates they measured.
func shipped(t *testing.T, j *testjudge.Judge) (tasks []history.TaskID, measured uint64) {
	t.Helper()
	batches := j.Batches()
	var watermark time.Duration
	for i, batch := range batches {
		if batch.Sequence != uint64(i) || batch.Last != (i == len(batches)-1) {
			t.Errorf("batch %d of %d has sequence %d and last %v", i, len(batches), batch.Sequence, batch.Last)
		}
		for _, call := range batch.Records {
			if tasks = append(tasks, call.Task); call.Start < watermark {
				t.Errorf("a call started at %v, before the watermark %v", call.Start, watermark)
			}
		}
		for _, second := range batch.Tallies {
			measured += second.Tally.Calls[fabric.OpCreate].Service.Count()
		}
		watermark = batch.Watermark
	}
	return tasks, measured
}

func TestAnotherWorkloadRunsThroughACohort(t *testing.T) {
	j := testjudge.Start(t, plainScenario)
	var want []history.TaskID
	c := &creator{run: func(_ context.Context, c *creator) error {
		for number := range uint64(5) {
			c.create(number+1, nil)
			want = append(want, history.Source{Cohort: 1}.Task(number+1))
			time.Sleep(shipEvery / 2)
		}
		return nil
	}}
	err := hostOf(j, c).Run(t.Context(), testjudge.RunID, 1)
	if tasks, measured := shipped(t, j); err != nil || !slices.Equal(tasks, want) || measured != 5 || !slices.Equal(c.steps, []string{"connect", "run", "close"}) {
		t.Errorf("%v shipped %v and measured %d: %v", c.steps, tasks, measured, err)
	}
}

func TestSettlingIsRecordedButNotMeasured(t *testing.T) {
	j, c := testjudge.Start(t, plainScenario), new(creator)
	err := hostOf(j, c).Settle(t.Context(), testjudge.RunID, 2, func(workload Workload, _ agents.Clock) error {
		_, err := workload.Settle(t.Context(), agents.Settling{})
		return err
	})
	if tasks, measured := shipped(t, j); err != nil || len(tasks) != 1 || measured != 0 || !slices.Equal(c.steps, []string{"settle", "close"}) {
		t.Errorf("%v shipped %v and measured %d: %v", c.steps, tasks, measured, err)
	}
}

func TestHowACohortEndsEarly(t *testing.T) {
	for name, test := range map[string]struct {
		cause        func(*testjudge.Judge, *creator) error
		fatal        string
		mayStillSend bool
	}{
		"the judge asks":        {func(j *testjudge.Judge, _ *creator) error { j.Stop.Store(true); return nil }, "", true},
		"the judge gives it up": {func(j *testjudge.Judge, _ *creator) error { j.Dismiss.Store(true); return nil }, "", false},
		"the workload fails":    {func(*testjudge.Judge, *creator) error { return errors.New("not ours") }, "not ours", false},
		"the target is full":    {func(_ *testjudge.Judge, c *creator) error { c.create(1, fabric.FullError("no room")); return nil }, "no room", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j, sent := testjudge.Start(t, plainScenario), false
			c := &creator{run: func(ctx context.Context, c *creator) error {
				if err := test.cause(j, c); err != nil {
					return err
				}
				<-ctx.Done()
				sent = c.create(2, nil)
				return nil
			}}
			err := hostOf(j, c).Run(t.Context(), testjudge.RunID, 1)
			_, fatal := errors.AsType[FatalError](err)
			if fatal != (test.fatal != "") || !fatal && !errors.Is(err, errInterrupted) || !strings.Contains(err.Error(), test.fatal) || sent != test.mayStillSend {
				t.Errorf("got %v, and a further call was sent: %v", err, sent)
			}
			shipped(t, j)
		})
	}
}

func TestAHostRunsCommandsOnlyIfAllowed(t *testing.T) {
	j, c := testjudge.Start(t, "target: {driver: mcp, command: [some-server]}\n"), new(creator)
	err := hostOf(j, c).Run(t.Context(), testjudge.RunID, 1)
	if _, unfit := errors.AsType[UnfitError](err); !unfit || !strings.Contains(err.Error(), "--allow-commands") || c.Scenario != nil {
		t.Errorf("got %v", err)
	}
}
