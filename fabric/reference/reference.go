// Package reference is a correct lease fabric, served over MCP, in which the
// bugs of real fabrics can be switched on. It is what leasesoak is tested
// against, and knows nothing of agents, histories or the checker.
package reference

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasesoak/leasesoak/fabric/reference/internal/flaw"
	"github.com/leasesoak/leasesoak/fabric/reference/internal/journal"
	"github.com/leasesoak/leasesoak/fabric/reference/internal/ledger"
	"github.com/leasesoak/leasesoak/fabric/reference/internal/memory"
)

const maxConcurrency = 1 << 20

// Options configures a server. The zero value is a correct one, in memory.
type Options struct {
	// Flaws are the bugs to switch on, each NAME or NAME=RATE.
	Flaws []string
	// RaceWindow is the time between the read and the write of racy-claim,
	// racy-unique and expiry-race. Zero leaves each its usual one.
	RaceWindow time.Duration
	// DataDir keeps every acknowledged change across restarts.
	DataDir string
	// ServiceTime is how long each tool call takes.
	ServiceTime time.Duration
	// Concurrency is how many calls spend their ServiceTime at once, which makes
	// the capacity Concurrency/ServiceTime calls a second. Zero is no limit.
	Concurrency int
	// Dialect is "v1" or "v2". Empty is v1's status words with v2's fencing.
	Dialect string
	// Features adds fail, with a backoff and a limit on attempts, and every one of
	// fabric.Features. So does a flaw or a guarantee that concerns them.
	Features bool
	// Guarantees, each KEY=VALUE as in a scenario, are what the server promises in
	// place of its usual ones. It then takes the liberties that they allow.
	Guarantees []string
}

// Validate reports a mistake in the options, without touching DataDir.
func (o Options) Validate() error {
	rates, err := flaw.Parse(o.Flaws...)
	if err != nil {
		return err
	}
	for _, f := range []flaw.Flaw{flaw.VolatileCreate, flaw.VolatileComplete, flaw.RestartShorten} {
		if rates[f] > 0 && o.DataDir == "" {
			return fmt.Errorf("flaw %s shows only across a restart, so it needs a data folder", f)
		}
	}
	switch {
	case o.ServiceTime < 0 || o.ServiceTime >= ledger.RequestLifetime:
		return fmt.Errorf("the service time must be from 0 to under %s, the request lifetime", ledger.RequestLifetime)
	case o.RaceWindow < 0 || o.RaceWindow >= ledger.RequestLifetime:
		return fmt.Errorf("the race window must be from 0 to under %s, the request lifetime", ledger.RequestLifetime)
	case o.Concurrency < 0 || o.Concurrency > maxConcurrency:
		return fmt.Errorf("the concurrency must be from 0 to %d", maxConcurrency)
	case o.Concurrency > 0 && o.ServiceTime == 0:
		return errors.New("a concurrency limits nothing without a service time")
	}
	if _, err := o.terms(rates); err != nil {
		return err
	}
	_, err = dialectNamed(o.Dialect)
	return err
}

// Flaws lists the names that [Options.Flaws] takes.
func Flaws() []string { return flaw.Names() }

// Server is one fabric. Its transports share its state.
type Server struct {
	terms
	dialect      dialect
	flaws        flaw.Rates
	ledger       *ledger.Ledger
	memory       *memory.Store
	serviceSlots serviceSlots
	leak         leak
	mcp          *mcp.Server
	closers      []io.Closer
}

// New starts a server, loading and locking its data folder if it has one.
func New(options Options) (*Server, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	s := &Server{serviceSlots: serviceSlots{serviceTime: options.ServiceTime, freeAt: make([]time.Time, options.Concurrency)}}
	s.flaws, _ = flaw.Parse(options.Flaws...)
	s.dialect, _ = dialectNamed(options.Dialect)
	s.terms, _ = options.terms(s.flaws)
	// A token would tell holders apart.
	s.dialect.fenced = s.dialect.fenced && !s.promised.SharedHolders
	s.dialect.scrambled = s.promised.OpaqueTokens
	if err := s.open(options.DataDir); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.ledger.RaceWindow = options.RaceWindow
	s.mcp = mcp.NewServer(&mcp.Implementation{Name: "leasesoak-reference", Version: "1"}, &mcp.ServerOptions{
		// There are no prompts, but the SDK answers prompts/list, so it must be declared.
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}, Resources: &mcp.ResourceCapabilities{}, Prompts: &mcp.PromptCapabilities{}},
	})
	s.mcp.AddReceivingMiddleware(s.declare)
	s.addTaskTools()
	s.addMemoryTools()
	return s, nil
}

func (s *Server) open(dir string) (err error) {
	if dir != "" {
		lock, err := journal.Lock(dir)
		if err != nil {
			return err
		}
		s.closers = append(s.closers, lock)
	}
	if s.ledger, err = ledger.Open(dir, s.flaws, s.promised); err != nil {
		return err
	}
	s.closers = append(s.closers, s.ledger)
	if s.memory, err = memory.Open(dir); err != nil {
		return err
	}
	s.closers = append(s.closers, s.memory)
	return nil
}

// ServeStdio serves one session on standard input and output, until the input
// or the context ends.
func (s *Server) ServeStdio(ctx context.Context) error {
	err := s.mcp.Run(ctx, &mcp.StdioTransport{})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Close ends every session and frees the data folder.
func (s *Server) Close() error {
	if s.mcp != nil {
		for session := range s.mcp.Sessions() {
			session.Close()
		}
	}
	var err error
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer.Close())
	}
	s.closers = nil
	return err
}
