package driverkit

import (
	"context"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

type callsClient struct{ Calls }

func (callsClient) Close() error { return nil }

func TestCallsPassesOnEveryKindWithItsArguments(t *testing.T) {
	key := fabric.Key{Run: "r", Number: 7}
	sent := fabric.Request{Task: fabric.Task{Key: key}, Token: "3", Lease: time.Second, Payload: "body"}
	for op := range fabric.Ops() {
		called := false
		client := callsClient{func(_ context.Context, got fabric.Op, r fabric.Request) (fabric.Answer, error) {
			called = true
			if got != op || (r.Task == sent.Task) != op.Takes(fabric.ArgTask) || (r.Token == sent.Token) != op.Takes(fabric.ArgToken) ||
				(r.Lease == sent.Lease) != op.Takes(fabric.ArgLease) || (r.Payload == sent.Payload) != op.Takes(fabric.ArgPayload) {
				t.Errorf("%v arrived as %v with %+v", op, got, r)
			}
			return fabric.Answer{}, nil
		}}
		if !(fabric.Profile{}).Offers(client, op) {
			t.Fatalf("Calls has no method for %v", op)
		}
		if _, err := op.Send(t.Context(), client, sent); err != nil || !called {
			t.Errorf("%v was not passed on: %v", op, err)
		}
	}
}
