// Package conform checks, in scripted steps, that a server offers the memory
// surface over MCP and keeps the protocol's rules on the wire.
//
// It speaks MCP and runs the operator's commands, and knows nothing else of the
// server, nor anything of agents, histories or load.
package conform

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/sys/process"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

// maxLeaseSeconds is a third of the surface's ceiling, since a heartbeat asks
// for three leases.
const maxLeaseSeconds = 28800

// Config says what to check. The steps write into the server's record.
type Config struct {
	// Target has one URL or a command.
	Target fabric.Target
	// Operator runs export DIR, import DIR and reindex. Without it steps 6 and
	// 7 are skipped.
	Operator Command
	// DropIndex loses the server's derived state. It may be nil.
	DropIndex Command
	// Domain defaults to the first that has a T0 resource.
	Domain       string
	LeaseSeconds int
	// Timeout is the wait for one answer. A command gets ten times as long.
	Timeout time.Duration
	// Protocol is auto, modern, legacy or a version.
	Protocol string
	// CommandLines are searched for credentials to redact, beside the target
	// and the environment.
	CommandLines [][]string
	// Progress, if set, gets each step as it ends.
	Progress func(Step)
}

// Command administers the server. An error that wraps errCannotStart says
// nothing of the server; any other is a refusal.
type Command func(ctx context.Context, args ...string) error

// errCannotStart is a command that never ran.
var errCannotStart = errors.New("cannot start the command")

// Program is the Command that runs argv with the arguments appended, or nil
// for no argv.
func Program(argv []string) Command {
	if len(argv) == 0 {
		return nil
	}
	return func(ctx context.Context, args ...string) error {
		if _, err := exec.LookPath(argv[0]); err != nil {
			return fmt.Errorf("%w: %w", errCannotStart, err)
		}
		return process.Run(ctx, slices.Concat(argv, args), nil, nil)
	}
}

// step is a numbered group of scenarios. A scenario stops at its first failed
// check, and the next one still runs.
type step struct {
	name, title string
	scenarios   []scenario
}

type scenario struct {
	name string
	play func(*trial)
}

func steps() []step {
	return []step{
		{"server", "the server, its tools and its T0 resource", []scenario{{"handshake", handshake}, {"tools", toolList}, {"t0-resource", t0Resource}}},
		{"write", "a session writes a decision and a handoff", []scenario{{"bodiless-write", bodilessWrite}, {"write", writeEntries}}},
		{"t0", "a fresh session finds the handoff in T0", []scenario{{"t0", freshT0}}},
		{"read", "search, get, list and recall find what was written", []scenario{{"search", search}, {"get", get}, {"list", list}, {"recall", recall}}},
		{"tasks", "a task is leased, renewed, completed, lost and given back", []scenario{{"completion", completion}, {"expiry", expiry}}},
		{"bundle", "export writes a bundle; import lands it once and refuses a tampered one", []scenario{{"export-import", exportImport}}},
		{"reindex", "the index is rebuilt from the record", []scenario{{"reindex", reindex}}},
		{"wire-legacy", "the wire, in the legacy era", wireScenarios(false)},
		{"wire-modern", "the wire, in the modern era", wireScenarios(true)},
	}
}

// run is what the steps share.
type run struct {
	Config
	dialer *mcpwire.Dialer
	redact redactor
	// pinned is the version that the user asked for, if any.
	pinned string
	// mirrors are the arguments that tools/list asked to have repeated in headers.
	mirrors mcpwire.Mirrors
	// handoffWord is only in this run's handoff, and sharedWord in both its entries.
	handoffWord, sharedWord string
	// replies and faults tally every reply, by whether its era is modern.
	replies map[bool]int
	faults  map[bool][]Failure
	findings
}

// findings is what earlier steps learned or made. Empty is not yet known.
type findings struct {
	server, version string
	// offered is the versions that server/discover lists.
	offered                 []string
	dialect, domain         string
	decision, handoff, task string
	// completed is the server's word for a completed task.
	completed string
}

// Run runs every step. It returns an error only for a mistake in the config.
func Run(ctx context.Context, config Config) (*Report, error) {
	r, err := newRun(config)
	if err != nil {
		return nil, err
	}
	defer r.dialer.Close()
	report := &Report{Format: reportFormat, Verdict: result.Pass}
	for i, s := range steps() {
		outcome := r.play(ctx, s)
		outcome.Number = i + 1
		report.add(outcome)
		if config.Progress != nil {
			config.Progress(outcome)
		}
	}
	report.Server, report.Domain = r.redact.text(r.server), r.redact.text(r.domain)
	report.Protocol, report.Dialect = r.version, r.dialect
	return report, nil
}

func newRun(config Config) (*run, error) {
	if config.LeaseSeconds < 1 || config.LeaseSeconds > maxLeaseSeconds {
		return nil, fmt.Errorf("the lease must be from 1 to %d seconds, a third of the surface's ceiling", maxLeaseSeconds)
	}
	if config.Timeout <= 0 || config.Timeout > 24*time.Hour {
		return nil, errors.New("the timeout must be above 0 and at most a day")
	}
	tag := "conf" + strings.ToLower(rand.Text()[:8])
	r := &run{
		Config: config, redact: newRedactor(config), handoffWord: tag + "x", sharedWord: tag + "y",
		replies: map[bool]int{}, faults: map[bool][]Failure{}, mirrors: mcpwire.Mirrors{},
	}
	var err error
	if r.pinned, err = mcpwire.ParseProtocol(config.Protocol); err != nil {
		return nil, err
	}
	r.dialer, err = mcpwire.NewDialer(config.Target, 0)
	return r, err
}

func (r *run) play(ctx context.Context, s step) Step {
	outcome := Step{Name: s.name, Title: s.title, ByCheck: map[string]int{}}
	began := time.Now()
	var blocked, skipped string
	for _, scenario := range s.scenarios {
		t := &trial{run: r, ctx: ctx, step: &outcome, scenario: scenario.name}
		if ctx.Err() != nil {
			t.block("interrupted")
		} else {
			scenario.play(t)
			t.hangUp()
		}
		if blocked == "" {
			blocked = t.blocked
		}
		if skipped = t.skipped; skipped != "" {
			break
		}
	}
	outcome.Seconds = time.Since(began).Seconds()
	outcome.decide(blocked, skipped)
	return outcome
}
