package fabrictest_test

import (
	"context"
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/fabrictest"
)

// altered is the queue behind another client.
type altered struct {
	*queue
	client fabric.Client
}

func (a altered) Open(context.Context, fabric.Run, fabric.Profile, fabric.Agent) (fabric.Client, error) {
	return a.client, nil
}

// hasty grants half the lease that it was asked for.
type hasty struct{ *queue }

func (h hasty) ClaimNext(ctx context.Context, lease time.Duration) (fabric.Answer, error) {
	return h.queue.ClaimNext(ctx, lease/2)
}

// trusting completes a task for whoever asks.
type trusting struct{ *queue }

func (q trusting) Complete(ctx context.Context, held fabric.Lease) (answer fabric.Answer, err error) {
	for token := range 100 {
		held.Token = strconv.Itoa(token)
		if answer, err = q.queue.Complete(ctx, held); err == nil {
			break
		}
	}
	return answer, err
}

// full takes no task, so that nothing can go wrong and nothing is tested.
type full struct{ *queue }

func (full) Create(context.Context, fabric.Key, string) (fabric.Answer, error) {
	return fabric.Answer{}, fabric.ErrThrottled
}

func TestSoak(t *testing.T) {
	for name, c := range map[string]struct {
		client func(*queue) fabric.Client
		want   error
		says   string
	}{
		"correct":        {client: func(q *queue) fabric.Client { return q }},
		"short leases":   {func(q *queue) fabric.Client { return hasty{q} }, fabrictest.ErrViolated, "violated: exclusive"},
		"no owner check": {func(q *queue) fabric.Client { return trusting{q} }, fabrictest.ErrViolated, "violated: fenced"},
		"nothing tested": {func(q *queue) fabric.Client { return full{q} }, fabrictest.ErrInconclusive, "throttled"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := &queue{}
				err := fabrictest.Soak(t.Context(), altered{q, c.client(q)}, fabrictest.SoakOptions{Seed: 1})
				if !errors.Is(err, c.want) || err != nil && !strings.Contains(err.Error(), c.says) {
					t.Fatalf("got %v, want %v with %q", err, c.want, c.says)
				}
			})
		})
	}
}

func TestLifecycle(t *testing.T) {
	fabrictest.Lifecycle(t, &queue{}, fabrictest.LifecycleOptions{})
}

func TestLinksNoServer(t *testing.T) {
	linked, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, heavy := range []string{"go.temporal.io", "github.com/nats-io"} {
		if strings.Contains(string(linked), heavy) {
			t.Errorf("the package links %s", heavy)
		}
	}
}
