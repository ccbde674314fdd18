package agents

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
)

// slowReader takes a second over each answer to an admit, once that has come.
type slowReader struct {
	*bench
	replied time.Duration
}

func (r *slowReader) ElapsedAtLastReply() time.Duration { return r.replied }

func (r *slowReader) Admit(ctx context.Context, task fabric.Task) (fabric.Answer, error) {
	defer time.Sleep(time.Second)
	answer, err := r.bench.Admit(ctx, task)
	if err == nil {
		r.replied = monotonic.Elapsed()
	}
	return answer, err
}

func TestOnlyASuccessEndsWhenItsReplyCame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		b.tasks = []*fakeTask{{}}
		config := b.config(testLoad(Mix{Finish: 1}, Phase{Agents: 1, Duration: time.Second}))
		config.Open = func(context.Context, Identity, int) (fabric.Client, error) { return &slowReader{bench: b}, nil }
		a := &agent{Cohort: &Cohort{config: config}}
		for _, want := range []time.Duration{serviceTime + time.Second, serviceTime} {
			outcome := a.ask(fabric.OpAdmit, fabric.Task{ID: "0"}, 0)
			if ended := b.At(b.calls[len(b.calls)-1].Ended); ended != a.answered || ended-a.sent != want {
				t.Errorf("%v: sent at %v, answered at %v and recorded until %v; it took %v", outcome, a.sent, a.answered, ended, want)
			}
		}
	})
}
