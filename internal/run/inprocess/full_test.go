package inprocess_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/inprocess"
)

// fullTarget is a driver, and its client, for a target with no room for any task.
type fullTarget struct {
	fabric.Client
	cleaned atomic.Bool
}

func (f *fullTarget) Prepare(context.Context, fabric.Run) (fabric.Profile, error) {
	return fabric.Profile{}, nil
}

func (f *fullTarget) Open(context.Context, fabric.Run, fabric.Profile, fabric.Agent) (fabric.Client, error) {
	return f, nil
}

func (f *fullTarget) Cleanup(ctx context.Context, _ fabric.Run, _ fabric.Profile) error {
	f.cleaned.Store(ctx.Err() == nil)
	return nil
}

func (f *fullTarget) Close() error { return nil }

func (f *fullTarget) Create(context.Context, fabric.Key, string) (fabric.Answer, error) {
	return fabric.Answer{}, fabric.FullError("raise the quota")
}

func (f *fullTarget) ClaimNext(context.Context, time.Duration) (fabric.Answer, error) {
	return fabric.Answer{}, fabric.ErrEmpty
}

func TestASoakStopsWhenTheTargetIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, began := new(fullTarget), time.Now()
		found, err := inprocess.Soak(t.Context(), target, inprocess.Config{Run: fabric.Run{ID: "r", Lease: time.Second}, Load: inprocess.UsualLoad(10)})
		if err == nil || !strings.Contains(err.Error(), "raise the quota") || found.Verdict != result.Inconclusive || time.Since(began) > time.Second || !target.cleaned.Load() {
			t.Errorf("%v after %v: %v", found.Verdict, time.Since(began), err)
		}
	})
}
