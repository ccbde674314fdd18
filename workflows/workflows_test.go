package workflows

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.temporal.io/api/enums/v1"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	temporallog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/sys/units"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

const week = 7 * 24 * time.Hour

var quiet = temporallog.NewStructuredLogger(slog.New(slog.DiscardHandler))

// stage stands in for the activities, in the test environment's skipping time.
type stage struct {
	interceptor.WorkerInterceptorBase
	env      *testsuite.TestWorkflowEnvironment
	began    time.Time
	shape    workflowapi.Prepared
	duration time.Duration
	// faultEvery spaces the faults, and cohortErrors fail the first incarnations.
	faultEvery   time.Duration
	cohortErrors []error
	rounds       int

	mutex   sync.Mutex
	log     []string
	aborted string
	// cohortLife, if set, is how long each incarnation runs before it is lost.
	cohortLife time.Duration
	// events has the length of each workflow's longest history, and carried the most bytes
	// that one took to its next, on each day.
	events  map[string]*[7]int
	carried [7]int
}

func newStage(shape workflowapi.Prepared, duration time.Duration) *stage {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(quiet)
	s := &stage{env: suite.NewTestWorkflowEnvironment(), shape: shape, duration: duration, faultEvery: time.Minute, events: map[string]*[7]int{}}
	s.began = s.env.Now()
	s.env.SetTestTimeout(time.Minute)
	s.env.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{s}, DeadlockDetectionTimeout: time.Minute})
	Register(s.env, func(workflowapi.SoakID) (bus.Progress, bool) {
		return bus.Progress{Stage: bus.Loading, Elapsed: s.elapsed().Seconds()}, true
	})
	play(s, workflowapi.Prepare, func(workflowapi.SoakID) (workflowapi.Prepared, error) { return s.shape, nil })
	play(s, workflowapi.Judge, func(workflowapi.SoakID) (workflowapi.ProgressReply, error) {
		return workflowapi.ProgressReply{Over: s.over()}, nil
	})
	play(s, workflowapi.Place, func(workflowapi.Cohort) (workflowapi.Placement, error) {
		return workflowapi.Placement{Queue: "worker"}, nil
	})
	play(s, workflowapi.RunCohort, func(workflowapi.Cohort) (done bool, err error) {
		if s.cohortLife > 0 && !s.over() {
			return false, temporal.NewTimeoutError(enums.TIMEOUT_TYPE_SCHEDULE_TO_START, nil)
		}
		if len(s.cohortErrors) > 0 {
			err, s.cohortErrors = s.cohortErrors[0], s.cohortErrors[1:]
		}
		return true, err
	})
	play(s, workflowapi.Abort, func(reason workflowapi.AbortReason) (bool, error) {
		s.aborted = reason.Text
		return true, nil
	})
	play(s, workflowapi.NextFault, func(last workflowapi.Fault) (workflowapi.DueFault, error) {
		half := units.Span{Fixed: s.faultEvery / 2}
		schedule := faults.Schedule{Duration: 2 * week, Faults: []faults.Fault{{Kind: faults.Reset, At: half, Every: units.Span{Fixed: s.faultEvery}, For: half}}}
		next, _ := schedule.Next(s.elapsed(), last.Planned)
		return workflowapi.DueFault{Planned: &next, In: next.At - s.elapsed()}, nil
	})
	play(s, workflowapi.Inject, func(workflowapi.Fault) (bool, error) { return true, nil })
	for _, name := range []string{workflowapi.Heal, workflowapi.Settle} {
		play(s, name, func(workflowapi.SoakID) (bool, error) { return true, nil })
	}
	play(s, workflowapi.Conclude, func(workflowapi.SoakID) (string, error) { return "pass", nil })
	play(s, workflowapi.NextRound, func(round workflowapi.Round) ([]workflowapi.SoakID, error) {
		if round.Number == s.rounds {
			return nil, nil
		}
		name := strings.Repeat("x", round.Number)
		return []workflowapi.SoakID{{Run: "a" + name}, {Run: "b" + name}}, nil
	})
	return s
}

func play[Input, Output any](s *stage, name string, do func(Input) (Output, error)) {
	s.env.RegisterActivityWithOptions(func(_ context.Context, input Input) (Output, error) {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.log = append(s.log, name)
		return do(input)
	}, activity.RegisterOptions{Name: name})
}

func (s *stage) elapsed() time.Duration { return s.env.Now().Sub(s.began) }
func (s *stage) day() int               { return min(int(s.elapsed()/(week/7)), 6) }
func (s *stage) over() bool             { return s.aborted != "" || s.elapsed() >= s.duration }

func (s *stage) count(name string) int {
	return len(slices.DeleteFunc(slices.Clone(s.log), func(played string) bool { return played != name }))
}

func (s *stage) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &inbound{interceptor.WorkflowInboundInterceptorBase{Next: next}, s}
}

type inbound struct {
	interceptor.WorkflowInboundInterceptorBase
	stage *stage
}

func (i *inbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return i.Next.Init(&outbound{WorkflowOutboundInterceptorBase: interceptor.WorkflowOutboundInterceptorBase{Next: next}, stage: i.stage})
}

// outbound counts what one history would hold, and lets a watch take its time.
type outbound struct {
	interceptor.WorkflowOutboundInterceptorBase
	stage  *stage
	events int
}

// A server adds three events for an activity or a child, two for a timer, and three for the workflow task that follows.
const (
	activityEvents = 6
	timerEvents    = 5
)

func (o *outbound) note(ctx workflow.Context, events int) {
	o.events += events
	name := workflow.GetInfo(ctx).WorkflowType.Name
	if o.stage.events[name] == nil {
		o.stage.events[name] = new([7]int)
	}
	longest := &o.stage.events[name][o.stage.day()]
	*longest = max(*longest, o.events)
}

func (o *outbound) Sleep(ctx workflow.Context, length time.Duration) error {
	o.note(ctx, timerEvents)
	return o.Next.Sleep(ctx, length)
}

func (o *outbound) ExecuteActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	o.note(ctx, activityEvents)
	if name == workflowapi.RunCohort && o.stage.cohortLife > 0 {
		_ = o.Next.Sleep(ctx, o.stage.cohortLife)
	}
	if name == workflowapi.Judge {
		o.awaitEnd(ctx)
	}
	return o.Next.ExecuteActivity(ctx, name, args...)
}

func (o *outbound) awaitEnd(ctx workflow.Context) {
	for !o.stage.over() && ctx.Err() == nil {
		_ = o.Next.Sleep(ctx, max(o.stage.duration/100, time.Second))
	}
}

func (o *outbound) ExecuteChildWorkflow(ctx workflow.Context, name string, args ...any) workflow.ChildWorkflowFuture {
	o.note(ctx, activityEvents)
	return o.Next.ExecuteChildWorkflow(ctx, name, args...)
}

func (o *outbound) NewContinueAsNewError(ctx workflow.Context, name any, args ...any) error {
	input, err := json.Marshal(args)
	carried := &o.stage.carried[o.stage.day()]
	*carried = max(*carried, len(input))
	return cmp.Or(err, o.Next.NewContinueAsNewError(ctx, name, args...))
}

func (s *stage) run(t *testing.T, name string) {
	t.Helper()
	s.env.ExecuteWorkflow(name, workflowapi.Round{SoakID: workflowapi.SoakID{Run: "test"}})
	if err := s.env.GetWorkflowError(); err != nil {
		t.Fatal(err)
	}
	if got := s.log[len(s.log)-2:]; name == workflowapi.Soak && !slices.Equal(got, []string{workflowapi.Settle, workflowapi.Conclude}) {
		t.Fatalf("the soak ended with %v", got)
	}
}

func TestSoakRunsEachCohortAndShowsProgress(t *testing.T) {
	s := newStage(workflowapi.Prepared{Cohorts: 3}, time.Minute)
	var progress bus.Progress
	s.env.RegisterDelayedCallback(func() {
		answer, err := s.env.QueryWorkflow(workflowapi.ProgressQuery)
		if err != nil || answer.Get(&progress) != nil {
			t.Errorf("the query failed: %v", err)
		}
	}, 32*time.Second)
	s.run(t, workflowapi.Soak)
	if s.log[0] != workflowapi.Prepare || s.count(workflowapi.RunCohort) != 3 || s.count(workflowapi.Inject) != 0 || s.aborted != "" {
		t.Errorf("%v", s.log)
	}
	if progress.Stage != "load" || progress.Elapsed != 32 {
		t.Errorf("after 32 s the query gave %+v", progress)
	}
}

func TestAnUnpreparedSoakStillConcludes(t *testing.T) {
	s := newStage(workflowapi.Prepared{}, 0)
	if s.run(t, workflowapi.Soak); len(s.log) != 3 {
		t.Errorf("%v", s.log)
	}
}

func TestALostCohortIsPlacedAgain(t *testing.T) {
	s := newStage(workflowapi.Prepared{Cohorts: 1}, time.Minute)
	s.cohortErrors = []error{errors.New("lost"), errors.New("lost")}
	if s.run(t, workflowapi.Soak); s.count(workflowapi.Place) != 3 || s.count(workflowapi.RunCohort) != 3 || s.aborted != "" {
		t.Errorf("%v", s.log)
	}
}

func TestAFatalCohortEndsTheRun(t *testing.T) {
	s := newStage(workflowapi.Prepared{Cohorts: 1}, time.Hour)
	s.cohortErrors = []error{temporal.NewNonRetryableApplicationError("not our task", workflowapi.Fatal, nil)}
	if s.run(t, workflowapi.Soak); s.aborted != "not our task" || s.count(workflowapi.RunCohort) != 1 || s.elapsed() > time.Minute {
		t.Errorf("after %v: %q, %v", s.elapsed(), s.aborted, s.log)
	}
}

func TestACancelledSoakHealsItsFault(t *testing.T) {
	s := newStage(workflowapi.Prepared{Cohorts: 1, Faults: true}, time.Hour)
	s.env.RegisterDelayedCallback(s.env.CancelWorkflow, 45*time.Second)
	if s.run(t, workflowapi.Soak); s.count(workflowapi.Inject) != 1 || s.count(workflowapi.Heal) != 1 || s.aborted == "" {
		t.Errorf("%v", s.log)
	}
}

func TestALoopContinuesAsNewWhereItLeftOff(t *testing.T) {
	s := newStage(workflowapi.Prepared{}, 0)
	s.rounds = turnsPerHistory + 1
	s.env.ExecuteWorkflow(workflowapi.Hunt, workflowapi.Round{})
	again, continues := errors.AsType[*workflow.ContinueAsNewError](s.env.GetWorkflowError())
	var round workflowapi.Round
	if !continues || converter.GetDefaultDataConverter().FromPayloads(again.Input, &round) != nil {
		t.Fatal(s.env.GetWorkflowError())
	}
	if again.WorkflowType.Name != workflowapi.Hunt || round.Number != turnsPerHistory {
		t.Errorf("it goes on as %s with %+v", again.WorkflowType.Name, round)
	}
}

func TestSearchesRunTheirTrialsAsSoaks(t *testing.T) {
	for _, name := range []string{workflowapi.Hunt, workflowapi.Capacity} {
		s := newStage(workflowapi.Prepared{Cohorts: 1}, 0)
		s.rounds = 3
		if s.run(t, name); s.count(workflowapi.Conclude) != 6 || s.count(workflowapi.NextRound) != 4 {
			t.Errorf("%s: %v", name, s.log)
		}
	}
}
