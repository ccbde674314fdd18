package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/load/worker"
)

func newWorkerCommand(drivers *driverSet) *cobra.Command {
	var servers serverFlags
	var metricsAddress string
	host := cohort.Host{Drivers: drivers.all}
	command := &cobra.Command{
		Use:   "worker",
		Short: "Take cohorts from a shared Temporal and NATS",
		Long: "Take cohorts from any run that uses the same Temporal namespace and NATS. Every ${NAME}\n" +
			"in a scenario's target must be set here. On Ctrl-C or SIGTERM its cohorts move elsewhere.",
		Example: "  leasesoak worker --temporal localhost:7233 --nats nats://localhost:4222",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			access, err := servers.resolve()
			if err != nil {
				return err
			}
			if !access.Shared() {
				return usageError{errors.New("a worker needs both --temporal and --nats")}
			}
			served, err := serveMetrics(metricsAddress)
			if err != nil {
				return err
			}
			machine, err := os.Hostname()
			if err != nil {
				return err
			}
			// Containers repeat both their names and their process ids.
			host.Name, host.Observe = fmt.Sprintf("%s-%d-%04x", machine, os.Getpid(), rand.N(1<<16)), served.ObserveTally

			ctx, restoreSignals := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer restoreSignals()
			surviveBrokenPipes()
			context.AfterFunc(ctx, restoreSignals)
			if host.Bus, err = access.ConnectNATS(); err != nil {
				return err
			}
			defer host.Bus.Close()
			temporal, err := access.ConnectTemporal(ctx, slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
			if err != nil {
				return err
			}
			defer temporal.Close()
			return worker.Serve(ctx, temporal, access.Namespace, host, newLog())
		},
	}
	servers.bind(command)
	bindMetrics(command, &metricsAddress)
	command.Flags().BoolVar(&host.AllowCommands, "allow-commands", false, "let scenarios run their commands on this machine")
	return command
}
