package agents

import (
	"context"

	"github.com/leasesoak/leasesoak/fabric"
)

// Puppet is an agent that decides nothing: it makes the calls that it is given, one at a time.
type Puppet struct{ agent *agent }

// NewPuppet returns the only agent of a cohort. The cohort's position picks its endpoint and credential.
func NewPuppet(config Config) Puppet { return Puppet{New(config).newAgent(0, config.Position)} }

// Connect opens its client, unless it has one.
func (p Puppet) Connect() error { return p.agent.connect() }

// Identity changes when reconnecting has made it a new holder.
func (p Puppet) Identity() Identity { return p.agent.identity }

// Send makes and records a call, and returns it with its answer. It fills in the
// lease, and the key of a task to create.
func (p Puppet) Send(call Call) Call {
	a := p.agent
	if call.Op.Takes(fabric.ArgLease) {
		call.Lease = a.config.Profile.Lease
	}
	if call.Op == fabric.OpCreate {
		call.Create.Delay = a.inSteps(call.Create.Delay)
		a.create(a.newKey(), call.Create, a.config.Clock.Now())
		return a.call
	}
	call.Claim.Wait = a.inSteps(call.Claim.Wait)
	a.call = call
	a.send(a.config.Clock.Now())
	return a.call
}

// HangUp disconnects without giving any lease back.
func (p Puppet) HangUp() { p.agent.disconnect() }

// Halted says why it must send no more, as after it met another's task, or is nil.
func (p Puppet) Halted() error { return context.Cause(p.agent.halted) }
