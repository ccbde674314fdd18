package mcp

import (
	"context"
	"errors"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/httpconn"
)

const (
	// attempts is enough that a target which spoils one call in five fails a step once in ten million.
	attempts = 10
	// longestStep is how long a step goes on being tried again.
	longestStep = 15 * time.Second
	// stepTimeout is the longest wait for any one of Prepare's answers.
	stepTimeout = 10 * time.Second
)

// lastError ends a step, and with it every step that it is part of.
type lastError struct{ error }

func (e lastError) Unwrap() error { return e.error }

// retry repeats a step until it works. The step must do no harm when repeated:
// this is for probes and handshakes, never for an agent's calls.
func retry(ctx context.Context, step func() error) error {
	giveUp := time.Now().Add(longestStep)
	if deadline, bounded := ctx.Deadline(); bounded && deadline.Before(giveUp) {
		giveUp = deadline
	}
	for attempt := 1; ; attempt++ {
		err := step()
		if err == nil {
			return nil
		}
		pause := min(time.Millisecond<<attempt, 125*time.Millisecond)
		if errors.Is(err, fabric.ErrThrottled) {
			pause *= 8
		}
		next := time.Now().Add(pause)
		if isPermanent(err) || attempt == attempts || next.After(giveUp) || sleepUntil(ctx, next) != nil {
			return lastError{err}
		}
	}
}

func isPermanent(err error) bool {
	return errors.As(err, new(lastError)) || errors.Is(err, fabric.ErrUnauthorized) ||
		errors.Is(err, fabric.ErrClientLost) || errors.Is(err, httpconn.ErrCannotConnect)
}

// adaptiveTimeout is how long to wait for an answer before taking it for lost. It
// follows the target's pace, so that a lost answer costs a fast target little.
type adaptiveTimeout struct{ limit time.Duration }

// run gives a step its time, and allows later ones more if it was slow.
func (p *adaptiveTimeout) run(ctx context.Context, step func(context.Context) error) error {
	const least = 500 * time.Millisecond
	limit, began := min(max(p.limit, least), stepTimeout), time.Now()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := step(ctx)
	if took := time.Since(began); took >= limit {
		p.limit = 2 * limit
	} else {
		p.limit = max(4*took, limit*7/8)
	}
	return err
}

// retry repeats a step that is one request, or a handshake.
func (p *adaptiveTimeout) retry(ctx context.Context, step func(context.Context) error) error {
	return retry(ctx, func() error { return p.run(ctx, step) })
}

func sleepUntil(ctx context.Context, when time.Time) error {
	select {
	case <-time.After(time.Until(when)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
