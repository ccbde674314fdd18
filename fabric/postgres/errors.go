package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// refuses reports whether an error is one by which the user's SQL turns a call down.
func (r *routine) refuses(err error) bool {
	reported, is := errors.AsType[*pgconn.PgError](err)
	return is && r.isCall && reported.SeverityUnlocalized == "ERROR" &&
		slices.ContainsFunc(r.refusals, func(code string) bool { return strings.EqualFold(code, reported.Code) })
}

// classify gives the outcome of a statement that would have committed.
func (r *routine) classify(err error) error {
	if r.refuses(err) {
		return fmt.Errorf("%w: %w", driverkit.Denial(r.op), err)
	}
	return classifyError(err)
}

// classifyError marks the errors after which the server has surely rolled back.
func classifyError(err error) error {
	reported, is := errors.AsType[*pgconn.PgError](err)
	if !is || len(reported.Code) != 5 {
		return err
	}
	switch code, class := reported.Code, reported.Code[:2]; {
	case class == "28", code == "42501":
		return fmt.Errorf("%w: %w", fabric.ErrUnauthorized, err)
	case code == "53300":
		return fmt.Errorf("%w: %w", fabric.ErrThrottled, err)
	// A lost connection, a shutdown, a cancellation or a fault in the server
	// may have come after the commit. So may any error of a pooler's own.
	case reported.SeverityUnlocalized != "ERROR", code == "40003", slices.Contains([]string{"08", "53", "57", "58", "XX"}, class):
		return err
	case code == "P0001":
		err = fmt.Errorf("%w; if that is a refusal, list the code in refused_codes", err)
	case code == "2D000":
		err = fmt.Errorf("%w; a procedure cannot commit in a list's transaction or behind a pooler", err)
	}
	return driverkit.Failed(err)
}

// classifyUnsent marks an error from before a statement was sent, which is always a failure.
func classifyUnsent(err error) error {
	// PgBouncer has one code for all of its errors.
	if reported, is := errors.AsType[*pgconn.PgError](err); is && reported.Code == "08P01" {
		switch words := reported.Message; {
		case strings.Contains(words, "authentication failed"), strings.HasPrefix(words, "no such user"):
			return fmt.Errorf("%w: %w", fabric.ErrUnauthorized, err)
		case words == "query_wait_timeout", strings.HasPrefix(words, "no more connections allowed"):
			return fmt.Errorf("%w: %w", fabric.ErrThrottled, err)
		}
	}
	return driverkit.Failed(classifyError(err))
}
