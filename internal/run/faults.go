package run

import (
	"context"
	"io"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/workflowapi"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/sys/process"
	"github.com/leasesoak/leasesoak/internal/sys/secrets"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

const (
	// commandLimit bounds each of the scenario's commands.
	commandLimit = 5 * time.Minute
	// timerLead has the workflow's timer, which may fire a second late, wake
	// early; inject waits out the rest.
	timerLead = time.Second
)

// awaitLoad waits for a time under load, and reports whether the load is still on.
func (s *soak) awaitLoad(ctx context.Context, at time.Duration) (elapsed time.Duration, on bool, err error) {
	judge := s.open()
	if judge == nil {
		return 0, false, nil
	}
	err = waitUntil(ctx, func() bool {
		var started, over bool
		elapsed, started, over = judge.Elapsed()
		on = !over
		return over || started && elapsed >= at
	})
	return elapsed, on && err == nil, err
}

func (s *soak) nextFault(ctx context.Context, previous *faults.Planned) (workflowapi.DueFault, error) {
	elapsed, on, err := s.awaitLoad(ctx, 0)
	if !on {
		return workflowapi.DueFault{}, err
	}
	if previous == nil {
		// The first fault is not skipped because this activity came a little late.
		elapsed = 0
	}
	fault, found := s.live.FaultSchedule(s.judge.Load().Terms().Profile.Lease).Next(elapsed, previous)
	if !found {
		return workflowapi.DueFault{}, nil
	}
	return workflowapi.DueFault{Planned: &fault, In: max(fault.At-elapsed-timerLead, 0)}, nil
}

func (s *soak) inject(ctx context.Context, fault faults.Planned) error {
	if _, on, err := s.awaitLoad(ctx, fault.At); !on {
		return err
	}
	s.striking.Lock()
	defer s.striking.Unlock()
	if s.over() {
		return nil
	}
	fresh, err := s.judge.Load().BeginFault(s.run.life, fault)
	if fresh && !fault.OnNetwork() {
		err = s.logged(s.run.life, "faults.log", func(ctx context.Context, log io.Writer) error {
			return faults.Inject(ctx, s.live.Faults, s.fleet, fault, log)
		})
	}
	if err != nil {
		s.abort("cannot inject a fault: " + s.redact(err.Error()))
	}
	return nil
}

// heal ends the fault in force, if there is one.
func (s *soak) heal(ctx context.Context) {
	s.striking.Lock()
	defer s.striking.Unlock()
	err := s.judge.Load().EndFault(ctx, func(fault faults.Planned) error {
		return s.logged(ctx, "faults.log", func(ctx context.Context, log io.Writer) error {
			return faults.Heal(ctx, s.live.Faults, s.fleet, fault, log)
		})
	})
	if err != nil {
		s.abort("a fault may still be in force, as healing it failed: " + s.redact(err.Error()))
	}
}

// command runs one of the scenario's commands.
func (s *soak) command(written scenario.Command, logName string, env ...string) error {
	argv := make([]string, len(written))
	for i, word := range written {
		var err error
		if argv[i], err = secrets.Expand(word); err != nil {
			return err
		}
	}
	return s.logged(s.run.life, logName, func(ctx context.Context, log io.Writer) error {
		return process.Run(ctx, argv, env, log)
	})
}

// logged gives a command its time limit and a log that keeps no secret.
func (s *soak) logged(ctx context.Context, logName string, do func(context.Context, io.Writer) error) error {
	file, err := openLog(s.dir, logName)
	if err != nil {
		return err
	}
	defer file.Close()
	ctx, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	return do(ctx, redacting{file, s.written.Redactor()})
}

type redacting struct {
	to     io.Writer
	redact func(string) string
}

func (r redacting) Write(data []byte) (int, error) {
	_, err := io.WriteString(r.to, r.redact(string(data)))
	return len(data), err
}
