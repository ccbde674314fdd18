package testserver

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// CheckKillConnections wants the server to end one run's connections, and to spare those of another on the same login.
func CheckKillConnections(t *testing.T, newDriver func() fabric.Driver) {
	victim, bystander := OpenQueue(t, newDriver(), time.Minute), OpenQueue(t, newDriver(), time.Minute)
	kill := func(q Queue) int {
		killed, err := q.Driver.(interface {
			KillConnections(context.Context, fabric.Run, fabric.Profile) (int, error)
		}).KillConnections(t.Context(), q.Run, q.Profile)
		must(t, err)
		return killed
	}
	victim.Add(t, 1)
	bystander.Add(t, 1)
	if kill(victim) == 0 {
		t.Fatal("no connection was killed")
	}
	Eventually(t, func() error {
		if kill(victim) > 0 {
			return errors.New("its connections are still there")
		}
		return nil
	})
	if kill(bystander) == 0 {
		t.Error("another run's connections were killed too")
	}
	Take(t, victim.Client, time.Minute)
}

// CheckLongTransaction takes a function that counts the server's open transactions.
func CheckLongTransaction(t *testing.T, driver fabric.Driver, open func() string) {
	queue := OpenQueue(t, driver, time.Minute)
	await := func(want string) {
		Eventually(t, func() error {
			if got := open(); got != want {
				return fmt.Errorf("%s transactions are open, want %s", got, want)
			}
			return nil
		})
	}
	end, err := driver.(interface {
		HoldTransaction(context.Context, fabric.Run) (func(context.Context) error, error)
	}).HoldTransaction(t.Context(), queue.Run)
	must(t, err)
	await("1")
	queue.Add(t, 1)
	Take(t, queue.Client, time.Minute)
	must(t, end(t.Context()))
	await("0")
}
