package run

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/leasesoak/leasesoak/internal/cluster"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/load/worker"
	"github.com/leasesoak/leasesoak/internal/run/runfolder"
	"github.com/leasesoak/leasesoak/workflows"
)

// runWorkflow starts the workflow, or finds it still there, and waits for its end.
func (r *Runner) runWorkflow() error {
	if err := os.MkdirAll(filepath.Join(r.folder.Dir, runfolder.LogsDir), 0o755); err != nil {
		return err
	}
	nats, err := r.connectNATS()
	if err != nil {
		return err
	}
	server, err := r.connectTemporal()
	if err != nil {
		return err
	}
	// The run's task queue is named after its workflow.
	queue := r.id().WorkflowID()
	host := r.soaks.Connect(nats, queue, func(id workflowapi.SoakID, abort func(string)) {
		cluster.EndIfTooManyChildren(r.life, server, r.folder.Cluster.Namespace, id.WorkflowID(), abort)
	})
	poller := cluster.NewWorker(server, queue, true)
	workflows.Register(poller, r.soaks.ProgressOf)
	r.registerActivities(poller)
	worker.Register(r.life, poller, host, hclog.NewNullLogger())
	if err := poller.Start(); err != nil {
		return fmt.Errorf("cannot take work from Temporal: %w", err)
	}
	options := client.StartWorkflowOptions{ID: queue, TaskQueue: queue, WorkflowTaskTimeout: 5 * time.Second}
	execution, err := server.ExecuteWorkflow(r.life, options, r.folder.Workflow, workflowapi.Round{SoakID: r.id()})
	if err != nil {
		return fmt.Errorf("cannot start the workflow: %w", err)
	}
	return awaitWorkflow(r.life, server, execution)
}

// temporalPatience is how long Temporal may be out of reach.
const temporalPatience = 5 * time.Minute

func awaitWorkflow(life context.Context, server client.Client, execution client.WorkflowRun) error {
	for reached := time.Now(); ; time.Sleep(time.Second) {
		// The SDK retries a broken wait for as long as its context lasts.
		ctx, cancel := context.WithTimeout(life, time.Minute)
		err := execution.Get(ctx, nil)
		cancel()
		if _, ended := errors.AsType[*temporal.WorkflowExecutionError](err); ended || err == nil || life.Err() != nil {
			return err
		}
		if _, err := server.DescribeWorkflowExecution(life, execution.GetID(), ""); err == nil {
			reached = time.Now()
		} else if time.Since(reached) > temporalPatience {
			return fmt.Errorf("lost the workflow on Temporal: %w", err)
		}
	}
}

// connectNATS reaches NATS, embedded if need be, and answers `status` and `stop` there.
func (r *Runner) connectNATS() (*bus.Bus, error) {
	if r.folder.Cluster.NATS == "" {
		url, stop, err := r.config.StartNATS(r.folder.ServerFiles("nats"))
		if err != nil {
			return nil, err
		}
		r.onClose(stop)
		if err := r.folder.SetEmbeddedNATS(url); err != nil {
			return nil, err
		}
	}
	nats, err := r.folder.Access().ConnectNATS()
	if err != nil {
		return nil, err
	}
	r.onClose(nats.Close)
	_, err = nats.Channel(r.folder.ID).ServeUsers(r.Progress, func() { go r.Stop("asked to stop") })
	return nats, err
}

func (r *Runner) connectTemporal() (_ client.Client, err error) {
	access := r.folder.Cluster
	if access.Temporal == "" {
		stateDir, logFile := r.folder.ServerFiles("temporal")
		if access.Temporal, err = r.config.StartTemporal(stateDir, logFile, access.Namespace); err != nil {
			return nil, err
		}
	}
	log, err := runfolder.OpenLog(r.folder.Dir, "workflow.log")
	if err != nil {
		return nil, err
	}
	return access.ConnectTemporal(r.life, slog.NewTextHandler(log, nil))
}
