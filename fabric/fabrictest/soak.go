package fabrictest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/inprocess"
)

// The errors of [Soak] wrap one of these, unless it could not run at all.
var (
	// ErrViolated says that the fabric broke an invariant.
	ErrViolated = errors.New("invariant violated")
	// ErrInconclusive says that the soak left something untested.
	ErrInconclusive = errors.New("inconclusive")
)

// SoakOptions shapes a [Soak].
type SoakOptions struct {
	// Agents is how many work at once. Zero is 50.
	Agents int
	// Lease is the length to ask for. Zero is 500 ms.
	Lease time.Duration
	// Duration is the time under load. Zero is ten leases.
	Duration time.Duration
	// Seed fixes the agents' choices. Zero draws one, which an error names.
	Seed uint64
}

// Soak runs agents with every behaviour against the driver, settles, and checks
// the history. It returns nil only if leasesoak run would pass, going by the
// same rules. It also runs in a testing/synctest bubble.
func Soak(ctx context.Context, driver fabric.Driver, options SoakOptions) error {
	if options.Agents < 0 || options.Lease < 0 || options.Duration < 0 {
		return errors.New("a soak's agents, lease and duration cannot be negative")
	}
	seed := cmp.Or(options.Seed, rand.Uint64())
	found, err := inprocess.Soak(ctx, driver, inprocess.Config{
		Run:  newRun(cmp.Or(options.Lease, shortLease)),
		Seed: seed,
		Load: func(lease time.Duration) agents.Load {
			load := inprocess.UsualLoad(cmp.Or(options.Agents, 50))(lease)
			load.Phases[0].Duration = cmp.Or(options.Duration, load.Phases[0].Duration)
			return load
		},
	})
	err = cmp.Or(err, ctx.Err())
	if found != nil {
		err = errors.Join(reasons(found), err)
	}
	if err != nil {
		return fmt.Errorf("soak with seed %d:\n%w", seed, err)
	}
	return nil
}

// violations gives each broken invariant with its first witness.
func violations(report check.Report) error {
	var all error
	for _, invariant := range report.Invariants {
		if invariant.Violations == 0 {
			continue
		}
		text := fmt.Sprintf("%s (%d)", invariant.Name, invariant.Violations)
		if i := slices.IndexFunc(report.Witnesses, func(w check.Witness) bool { return w.Invariant == invariant.Name }); i >= 0 {
			text += ": " + report.Witnesses[i].Sentence
			for _, call := range report.Witnesses[i].Calls {
				text += fmt.Sprintf("\n\t%.6f to %.6f s  %s %s %s %s %s", call.Start, call.End, call.Agent, call.Op, call.Outcome, call.Token, call.Answer)
			}
		}
		all = errors.Join(all, fmt.Errorf("%w: %s", ErrViolated, text))
	}
	return all
}

// reasons gives a verdict other than a pass as an error.
func reasons(found *result.Result) error {
	if found.Verdict == result.Pass {
		return nil
	}
	all := violations(found.Report)
	for _, doubt := range found.Doubts {
		all = errors.Join(all, fmt.Errorf("%w: %s", ErrInconclusive, doubt))
	}
	for _, answer := range found.Answers {
		if answer.Outcome == fabric.Failed || answer.Outcome == fabric.Unknown {
			all = errors.Join(all, fmt.Errorf("\t%d calls of %s were %s: %s", answer.Count, answer.Call, answer.Outcome, answer.Text))
		}
	}
	return all
}
