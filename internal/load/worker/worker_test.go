package worker

import (
	"context"
	"errors"
	"testing"

	"github.com/hashicorp/go-hclog"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	temporalworker "go.temporal.io/sdk/worker"

	"go.temporal.io/sdk/activity"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/dev/testjudge"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
)

// scripted is a workload that only runs.
type scripted struct {
	cohort.Workload
	run func(context.Context) error
}

func (scripted) Connect(context.Context)         {}
func (s scripted) Run(ctx context.Context) error { return s.run(ctx) }
func (scripted) Close()                          {}

// registry passes an activity to the SDK's test environment.
type registry struct {
	temporalworker.ActivityRegistry
	env *testsuite.TestActivityEnvironment
}

func (r registry) RegisterActivityWithOptions(do any, options activity.RegisterOptions) {
	r.env.RegisterActivityWithOptions(do, options)
}

func TestTheWorkflowLearnsWhetherToTryACohortAgain(t *testing.T) {
	const plain = "target: {url: http://127.0.0.1:1/mcp}\nagents: 1\n"
	for name, test := range map[string]struct {
		scenario string
		run      func(ctx context.Context, endWorker func()) error
		want     string
	}{
		"it finishes":        {plain, func(context.Context, func()) error { return nil }, "done"},
		"the worker stops":   {plain, func(ctx context.Context, end func()) error { end(); <-ctx.Done(); return nil }, "again"},
		"the workload fails": {plain, func(context.Context, func()) error { return errors.New("not ours") }, workflowapi.Fatal},
		"it lacks a driver":  {"target: {driver: other}\n", nil, workflowapi.Unfit},
	} {
		t.Run(name, func(t *testing.T) {
			life, end := context.WithCancel(t.Context())
			defer end()
			var cohorts *Cohorts
			host := cohort.Host{Bus: testjudge.Start(t, test.scenario).Bus, Drivers: testjudge.Drivers}
			host.NewWorkload = func(cohort.Environment) (cohort.Workload, error) {
				if running := cohorts.count.Load(); running != 1 {
					t.Errorf("a roll call would be told of %d cohorts", running)
				}
				return scripted{run: func(ctx context.Context) error { return test.run(ctx, end) }}, nil
			}
			env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
			cohorts = Register(life, registry{env: env}, host, hclog.NewNullLogger())

			var order workflowapi.Cohort
			order.Run, order.Number = testjudge.RunID, 1
			_, err := env.ExecuteActivity(workflowapi.RunCohort, order)
			got := "done"
			if failure, is := errors.AsType[*temporal.ApplicationError](err); is && failure.NonRetryable() {
				got = failure.Type()
			} else if err != nil {
				got = "again"
			}
			if got != test.want || cohorts.count.Load() != 0 {
				t.Errorf("got %s (%v), with %d cohorts left", got, err, cohorts.count.Load())
			}
		})
	}
}
