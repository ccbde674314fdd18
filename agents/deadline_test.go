package agents

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
)

func TestACallsContextEndsLikeAnyOther(t *testing.T) {
	for _, waitedOn := range []bool{false, true} {
		for want, finish := range map[error]func(*callContext){
			context.DeadlineExceeded: func(*callContext) { time.Sleep(time.Second) },
			context.Canceled:         (*callContext).end,
		} {
			synctest.Test(t, func(t *testing.T) {
				ctx := new(callContexts).next(monotonic.Elapsed() + time.Second)
				watched := context.Context(ctx)
				if waitedOn {
					child, cancel := context.WithCancel(ctx)
					defer cancel()
					watched = child
				}
				if err := watched.Err(); err != nil {
					t.Fatalf("at first: %v", err)
				}
				finish(ctx)
				synctest.Wait()
				if err := watched.Err(); !errors.Is(err, want) {
					t.Errorf("waited on: %v; got %v, want %v", waitedOn, err, want)
				}
				<-watched.Done()
			})
		}
	}
}
