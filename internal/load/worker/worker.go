// Package worker offers this process to Temporal as a place for cohorts to run.
// It does not know which runs there are.
package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	temporalworker "go.temporal.io/sdk/worker"

	"github.com/leasesoak/leasesoak/internal/cluster"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
)

// Cohorts is the activity that runs cohorts in this process.
type Cohorts struct {
	host cohort.Host
	log  hclog.Logger
	// life ends when the process is to stop.
	life    context.Context
	count   atomic.Int64
	running sync.WaitGroup
}

// Register adds the activity to a Temporal worker. Its cohorts finish what they
// hold and close when life ends.
func Register(life context.Context, registry temporalworker.ActivityRegistry, host cohort.Host, log hclog.Logger) *Cohorts {
	c := &Cohorts{host: host, log: log, life: life}
	registry.RegisterActivityWithOptions(c.run, activity.RegisterOptions{Name: workflowapi.RunCohort})
	return c
}

// run ignores the activity's cancellation, which the SDK also signals when
// Temporal is merely out of reach. A cohort takes its stop from the judge.
func (c *Cohorts) run(ctx context.Context, order workflowapi.Cohort) error {
	c.running.Add(1)
	defer c.running.Done()
	c.count.Add(1)
	defer c.count.Add(-1)
	defer cluster.Heartbeat(ctx)()

	log := c.log.With("run", order.Run, "cohort", order.Number)
	log.Info("cohort starting")
	err := c.host.Run(c.life, order.Run, order.Number)
	if err == nil {
		log.Info("cohort finished")
		return nil
	}
	log.Warn("cohort ended early", "cause", err)
	if _, unfit := errors.AsType[cohort.UnfitError](err); unfit {
		return temporal.NewNonRetryableApplicationError(err.Error(), workflowapi.Unfit, nil)
	}
	if _, fatal := errors.AsType[cohort.FatalError](err); fatal {
		return temporal.NewNonRetryableApplicationError(err.Error(), workflowapi.Fatal, nil)
	}
	return err
}

// Serve takes cohorts from any run in the namespace until ctx ends.
func Serve(ctx context.Context, temporal client.Client, namespace string, host cohort.Host, log hclog.Logger) error {
	queue := "leasesoak-worker-" + host.Name
	poller := cluster.NewWorker(temporal, queue, false)
	cohorts := Register(ctx, poller, host, log)
	if err := poller.Start(); err != nil {
		return fmt.Errorf("cannot take work from Temporal: %w", err)
	}
	defer poller.Stop()
	leave, err := host.Bus.ServeWorker(func() bus.Worker {
		return bus.Worker{Format: bus.Format, Name: host.Name, Namespace: namespace, Queue: queue, Cohorts: int(cohorts.count.Load())}
	})
	if err != nil {
		return err
	}
	log.Info("worker ready", "name", host.Name)
	<-ctx.Done()
	leave()
	cohorts.running.Wait()
	return nil
}
