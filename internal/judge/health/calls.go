package health

import (
	"fmt"
	"maps"
	"slices"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/latency"
)

const (
	// failingMargin is by how many a kind's errors must outnumber its answers, so
	// that one lost reply to a rare call is not taken for a pattern.
	failingMargin = 3
	// A kind of call is broken once it has failed this often, in this many seconds
	// in which other kinds worked, without ever being answered.
	brokenErrors  = 10
	brokenSeconds = 3
)

// callHealth counts one kind of call, outside faults and outages.
type callHealth struct {
	Answered, Errors uint64
	// FailingAlone counts the seconds in which it failed while another kind worked.
	FailingAlone uint64
}

func (c callHealth) failing() bool { return c.Errors >= c.Answered+failingMargin }

func (c callHealth) broken() bool {
	return c.Answered == 0 && c.Errors >= brokenErrors && c.FailingAlone >= brokenSeconds
}

// callCounts has the counts of each kind of call.
type callCounts map[fabric.Op]callHealth

// observe takes a second, unless the target answered nothing at all in it.
func (c *callCounts) observe(second *latency.Second) {
	if second.Answered() == 0 {
		return
	}
	if *c == nil {
		*c = callCounts{}
	}
	someWorked := slices.ContainsFunc(second.Calls[:], func(calls latency.Calls) bool { return calls.Answered() > calls.Errors() })
	for op, calls := range second.Calls {
		sum := (*c)[fabric.Op(op)]
		sum.Answered, sum.Errors = sum.Answered+calls.Answered(), sum.Errors+calls.Errors()
		if someWorked && calls.Errors() > calls.Answered() {
			sum.FailingAlone++
		}
		(*c)[fabric.Op(op)] = sum
	}
}

func (c callCounts) kinds(such func(callHealth) bool) []fabric.Op {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(op fabric.Op) bool { return !such(c[op]) })
}

// Failing lists the kinds of call that have mostly failed so far, for long enough
// that it is no passing trouble.
func (h *Health) Failing() []fabric.Op {
	return h.Calls.kinds(func(c callHealth) bool { return c.failing() && c.FailingAlone >= brokenSeconds })
}

// Broken lists the kinds of call that have never worked, while others have.
func (h *Health) Broken() []fabric.Op { return h.Calls.kinds(callHealth.broken) }

// Describe says how often a kind of call failed, and quotes its commonest error.
func (h *Health) Describe(op fabric.Op, answers []check.Answer) string {
	var commonest check.Answer
	for _, answer := range answers {
		isError := answer.Outcome == fabric.Failed || answer.Outcome == fabric.Unknown
		if answer.Call == op && isError && answer.Count > commonest.Count {
			commonest = answer
		}
	}
	calls := h.Calls[op]
	text := fmt.Sprintf("%s did not work in %d of %d calls", op, calls.Errors, calls.Errors+calls.Answered)
	if commonest.Text != "" {
		text += ": " + commonest.Text
	}
	return text
}
