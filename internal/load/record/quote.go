package record

import (
	"strings"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

// quote is a driver's error, made fit to keep.
type quote struct {
	raw string
	// whole has no secrets and is one short line. answer is the same without the
	// words that only repeat the call's outcome.
	whole, answer string
}

// quotes remembers the latest error of each kind of call, since most repeat.
type quotes [fabric.OpCount]quote

func (q *quotes) of(call *agents.Call, redact func(string) string) quote {
	raw := call.Err.Error()
	if q[call.Op].raw == raw {
		return q[call.Op]
	}
	whole := phrase.Clip(redact(raw))
	answer := whole
	for _, outcome := range []error{fabric.ErrRefused, fabric.ErrEmpty, fabric.ErrFailed} {
		if rest, found := strings.CutPrefix(whole, outcome.Error()); found && (rest == "" || strings.HasPrefix(rest, ": ")) {
			answer = strings.TrimPrefix(rest, ": ")
		}
	}
	q[call.Op] = quote{raw, whole, answer}
	return q[call.Op]
}
