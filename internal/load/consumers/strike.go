package consumers

import (
	"context"
	"time"

	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// backlogPerSlot is more than any library prefetches by default.
const backlogPerSlot = 6

// obey carries out the faults that fall to this cohort. They take turns among those that have consumers.
func (p *Pool) obey(ctx context.Context) {
	share := p.config.Agents
	for {
		select {
		case <-ctx.Done():
			return
		case fault := <-p.config.Faults:
			if (fault.Index+fault.Lane)%min(share.Cohorts, share.Profile.Consumers) == share.Position {
				p.strike(ctx, fault)
			}
		}
	}
}

func (p *Pool) strike(ctx context.Context, fault faults.Planned) {
	wanted := min(2, p.config.Header.Library.Slots)
	if fault.Kind == faults.Restart && !p.isLock {
		// A deploy loses jobs only if the consumer has some in hand.
		for left := backlogPerSlot * p.slots(); left > 0 && ctx.Err() == nil; left-- {
			p.producer.Add()
		}
		wanted = p.config.Header.Library.Slots
		sleep(ctx, p.tick())
	}
	// A fault on a consumer that runs nothing tests little, so it waits for one that does.
	for began := time.Now(); ctx.Err() == nil; sleep(ctx, p.tick()/8) {
		waited := time.Since(began)
		victim := p.busiest()
		// A cohort among several may rightly get no job, and so cannot tell that its consumers have started.
		starting := p.executions.Load() == 0 && p.config.Agents.Cohorts == 1
		if victim == nil || starting || int(victim.open.Load()) < wanted && (waited < p.lease || victim.open.Load() == 0 && waited < 3*p.lease) {
			continue
		}
		select {
		case victim.strikes <- fault:
			return
		default:
		}
	}
}

// busiest returns the consumer with the most executions, of those that are not being harmed.
func (p *Pool) busiest() (busiest *consumer) {
	for seat := range p.seats {
		c := p.seats[seat].Load()
		if c != nil && !c.child.Ended() && c.undergoing.Load() == 0 && (busiest == nil || c.open.Load() > busiest.open.Load()) {
			busiest = c
		}
	}
	return busiest
}
