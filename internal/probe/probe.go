// Package probe finds out what a target really does, by a few scripted experiments
// on tasks of its own, and states that as guarantees.
//
// It knows no driver, and nothing of agents, histories or the checker. A finding
// rests on answers that were understood: an experiment that meets any other is
// tried once more, and then tells nothing.
package probe

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

const (
	// allowed is the time for starting, preparing and all the experiments. Cleaning up comes on top.
	allowed = 50 * time.Second
	// longestLease is the most that is asked for, since several leases are waited out.
	longestLease = 2 * time.Second
	// patience is how long a task that should be free is waited for.
	patience = 12 * time.Second
)

// Config says what to probe.
type Config struct {
	// NewDriver is called once, and again after a restart.
	NewDriver func() (fabric.Driver, error)
	// Prepare, if set, calls the driver's Prepare, with patience for a target that has just started.
	Prepare func(context.Context, fabric.Driver, fabric.Run) (fabric.Profile, error)
	// Lease, Timeout and Guarantees are the scenario's.
	Lease, Timeout time.Duration
	Guarantees     map[string]string
	// Restart, if set, stops the target and returns once it is ready again.
	Restart func(context.Context) error
	// Starting is how long the target took to start. It counts against the probe's time.
	Starting time.Duration
	// Progress, if set, is told what each experiment is about as it begins.
	Progress func(subject string)
}

// experiment finds some guarantees. Each may rely on what those before it measured.
type experiment struct {
	subject string
	run     func(*bench)
}

var experiments = []experiment{
	{"how soon a new task is offered", timeOffers},
	{"admission", tryAdmission},
	{"reads", watchReads},
	{"calls by those who hold no lease", tryOtherCallers},
	{"when a lease ends", timeLapses},
	{"a lapsed lease", tryLateHolder},
	{"retries", walkAttempts},
	{"a holder's disconnect", tryDisconnect},
	{"renewal", tryRenewal},
}

// Run makes the experiments and cleans up. An error means that it could make none, or had to stop.
func Run(ctx context.Context, config Config) (*Report, error) {
	s := &study{config: config, end: time.Now().Add(max(allowed-config.Starting, allowed/2)), found: map[string]Finding{}}
	b, err := s.prepare(ctx, min(config.Lease, longestLease))
	if err != nil {
		return nil, err
	}
	s.declared, s.assumed, s.lease = b.profile.Guarantees, b.profile.Guarantees, b.lease
	for _, key := range slices.Sorted(maps.Keys(config.Guarantees)) {
		err = errors.Join(err, s.assumed.Set(key, config.Guarantees[key]))
	}
	for _, next := range experiments {
		if err == nil {
			err = b.conduct(next)
		}
	}
	if err == nil {
		b.conclude()
	}
	b.close()
	if err == nil && config.Restart != nil {
		err = s.studyRestart(ctx, b.lateness())
	}
	if err == nil && len(s.found) == 0 {
		err = errors.New("no experiment worked: " + strings.Join(s.notes, " "))
	}
	if err != nil {
		return nil, err
	}
	return s.report(), nil
}

// study is what has been found out so far.
type study struct {
	config Config
	end    time.Time
	lease  time.Duration
	// declared are the driver's guarantees, and assumed those with the scenario's on top.
	declared, assumed fabric.Guarantees
	found             map[string]Finding
	notes             []string
	// slack and offerDelay bound, with a margin, how late the target was seen to be. Zero is on time.
	slack, offerDelay time.Duration
	// slackKnown says that leases were seen to end, and staleReads that a read lagged.
	slackKnown, staleReads bool
	// sawEarlyEnd says that a lease ended early for no reason.
	sawEarlyEnd bool
}

// prepare makes a run, and sees to it that its queue holds nobody else's tasks.
func (s *study) prepare(ctx context.Context, lease time.Duration) (_ *bench, err error) {
	b := &bench{study: s, ctx: ctx, run: fabric.Run{ID: "p" + strings.ToLower(rand.Text()[:11]), Lease: lease, Payload: len(payload)}}
	if b.driver, err = s.config.NewDriver(); err != nil {
		return nil, err
	}
	preparing, cancel := context.WithDeadline(ctx, s.end)
	defer cancel()
	if s.config.Prepare != nil {
		b.profile, err = s.config.Prepare(preparing, b.driver, b.run)
	} else {
		b.profile, err = b.driver.Prepare(preparing, b.run)
	}
	if err != nil {
		return nil, errors.Join(err, b.driver.Close())
	}
	b.lease = cmp.Or(b.profile.Lease, lease)
	b.run.Lease, b.profile.Lease, b.free = b.lease, b.lease, slices.Clone(b.profile.Items)
	b.holder, b.rival = b.open(), b.open()
	if b.checkQueue(); b.err != nil {
		defer b.close()
		return nil, b.err
	}
	return b, nil
}

// conduct makes one experiment. It returns an error only where the probe must stop.
func (b *bench) conduct(e experiment) error {
	if b.config.Progress != nil {
		b.config.Progress(e.subject)
	}
	for tries := 1; ; tries++ {
		found, notes, evidence := maps.Clone(b.found), len(b.notes), b.evidence
		b.err = nil
		b.recoverItems()
		if b.ok() {
			e.run(b)
		}
		err := b.err
		if b.abandonTasks(); b.halted != nil || b.ctx.Err() != nil {
			return cmp.Or(b.halted, b.ctx.Err())
		} else if err == nil {
			return nil
		}
		b.found, b.notes, b.evidence = found, b.notes[:notes], evidence
		if tries == 2 || errors.As(err, new(inconclusive)) {
			b.note("The experiment on %s told nothing: %v.", e.subject, err)
			return nil
		}
	}
}

// inconclusive ends an experiment that there is no use in repeating.
type inconclusive string

func (i inconclusive) Error() string { return string(i) }

const errNoTime = inconclusive("there was no time left for it")

func (s *study) note(format string, values ...any) {
	if text := fmt.Sprintf(format, values...); !slices.Contains(s.notes, text) {
		s.notes = append(s.notes, text)
	}
}
