package consumers

import (
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/process"
)

// tick is the time between two looks at the consumers.
func (p *Pool) tick() time.Duration { return process.SampleEvery(p.lease / 4) }

// watch records what disturbs the consumers, slice by slice, until they are gone.
func (p *Pool) watch(gone <-chan struct{}) {
	recorder := p.config.Recorder
	defer recorder.Release()
	for last := time.Now(); ; {
		recorder.Hold()
		held := time.Now()
		select {
		case <-gone:
			return
		case <-time.After(p.tick()):
		}
		for seat := range p.seats {
			c := p.seats[seat].Load()
			if c == nil || c.child.Ended() {
				continue
			}
			starved := c.starvation.Sample(c.child)
			event := history.Event(c.undergoing.Load())
			if event != history.NoEvent {
				p.record(c, event, time.Since(last))
			}
			if starved && (event == history.NoEvent || event == history.Clock) {
				p.record(c, history.Starve, time.Since(last))
			}
		}
		// If this process was held up, so may all on its machine have been.
		if time.Since(last)-p.tick() > p.lease/4 {
			recorder.Event(history.Record{Event: history.Starve}, time.Since(held), 0)
		}
		last = time.Now()
	}
}
