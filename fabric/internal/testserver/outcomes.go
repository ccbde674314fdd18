package testserver

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// Password is what the test servers ask for.
const Password = "right-secret"

// Credential gives every agent the same secret.
func Credential(secret string) func(context.Context, fabric.Agent) (string, error) {
	return func(context.Context, fabric.Agent) (string, error) { return secret, nil }
}

// NewDriver makes the driver under test for a target.
type NewDriver func(fabric.Target) (fabric.Driver, error)

// Queue is a prepared run with one client.
type Queue struct {
	fabric.Client
	Driver  fabric.Driver
	Run     fabric.Run
	Profile fabric.Profile
}

var runs atomic.Uint32

// OpenQueue prepares a run, which is cleaned up with the test, and opens a client.
func OpenQueue(t testing.TB, driver fabric.Driver, lease time.Duration) Queue {
	t.Helper()
	queue := Queue{Driver: driver, Run: fabric.Run{ID: fmt.Sprint("q", runs.Add(1)), Lease: lease}}
	var err error
	queue.Profile, err = driver.Prepare(t.Context(), queue.Run)
	must(t, err)
	t.Cleanup(func() { must(t, driver.Cleanup(context.Background(), queue.Run, queue.Profile)) })
	queue.Client = queue.Another(t, "a1")
	return queue
}

// Another opens a further client.
func (q Queue) Another(t testing.TB, name string) fabric.Client {
	t.Helper()
	client, err := q.Driver.Open(t.Context(), q.Run, q.Profile, fabric.Agent{Name: name})
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Add creates a task.
func (q Queue) Add(t testing.TB, number uint64) fabric.Task {
	t.Helper()
	answer, err := q.Create(t.Context(), fabric.Key{Run: q.Run.ID, Number: number}, "payload")
	must(t, err)
	return answer.Task
}

// Take claims until the client is granted a task.
func Take(t testing.TB, client fabric.Client, lease time.Duration) (held fabric.Lease) {
	t.Helper()
	Eventually(t, func() error {
		answer, err := client.ClaimNext(t.Context(), lease)
		held = fabric.Lease{Task: answer.Task, Token: answer.Token}
		return err
	})
	return held
}

// network is a dialer that can refuse, and whose connections can go deaf.
type network struct {
	refusing, dropsReplies atomic.Bool
	// spared is how many requests are still answered once it is deaf.
	spared int32
	sent   atomic.Int32
}

func (n *network) dial(ctx context.Context, _ fabric.Agent, address string) (net.Conn, error) {
	if n.refusing.Load() {
		return nil, errors.New("connection refused")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	return replyDroppingConn{conn, n}, err
}

type replyDroppingConn struct {
	net.Conn
	network *network
}

func (c replyDroppingConn) Write(data []byte) (int, error) {
	if c.network.dropsReplies.Load() {
		c.network.sent.Add(1)
	}
	return c.Conn.Write(data)
}

func (n *network) deliversReplies() bool {
	return !n.dropsReplies.Load() || n.spared > 0 && n.sent.Load() <= n.spared
}

func (c replyDroppingConn) Read(into []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(into); err != nil || c.network.deliversReplies() {
			return n, err
		}
	}
}

// CheckOutcomes tests what every driver must make of a bad network and a bad
// login. The target must ask for TLS and for [Password].
func CheckOutcomes(t *testing.T, target fabric.Target, newDriver NewDriver) {
	CheckOutcomesAfter(t, target, newDriver, 0)
}

// CheckOutcomesAfter is [CheckOutcomes] for a driver whose create begins with
// round trips that have no effect.
func CheckOutcomesAfter(t *testing.T, target fabric.Target, newDriver NewDriver, roundTrips int32) {
	checkNetwork(t, target, newDriver, roundTrips)
	checkLogin(t, target, newDriver)
}

// CheckNetwork is the part of [CheckOutcomes] that needs no TLS and no login.
func CheckNetwork(t *testing.T, target fabric.Target, newDriver NewDriver) {
	checkNetwork(t, target, newDriver, 0)
}

func (newDriver NewDriver) open(t *testing.T, target fabric.Target) fabric.Driver {
	driver, err := newDriver(target)
	must(t, err)
	t.Cleanup(func() { _ = driver.Close() })
	return driver
}

func checkNetwork(t *testing.T, target fabric.Target, newDriver NewDriver, roundTrips int32) {
	open := newDriver.open
	t.Run("lost reply", func(t *testing.T) {
		link, faulty := &network{spared: roundTrips}, target
		faulty.Dialer = link.dial
		checkLostReply(t, OpenQueue(t, open(t, faulty), time.Minute), link)
	})
	t.Run("cleanup spares other runs", func(t *testing.T) {
		driver := open(t, target)
		kept, removed := OpenQueue(t, driver, time.Minute), OpenQueue(t, driver, time.Minute)
		task := kept.Add(t, 1)
		removed.Add(t, 1)
		must(t, driver.Cleanup(t.Context(), removed.Run, removed.Profile))
		if held := Take(t, kept, time.Minute); held.Task != task {
			t.Fatalf("got %+v, want %+v", held.Task, task)
		}
		if _, err := removed.Another(t, "a2").ClaimNext(t.Context(), time.Minute); err == nil {
			t.Fatal("a task outlived its run's cleanup")
		}
	})
}

func checkLogin(t *testing.T, target fabric.Target, newDriver NewDriver) {
	open, run := newDriver.open, fabric.Run{ID: "login", Lease: time.Minute}
	t.Run("wrong password", func(t *testing.T) {
		wrong := target
		wrong.Credential = Credential("wrong-secret")
		_, err := open(t, wrong).Prepare(t.Context(), run)
		if !errors.Is(err, fabric.ErrUnauthorized) || strings.Contains(err.Error(), "wrong-secret") {
			t.Fatalf("got %v, want unauthorized, without the secret", err)
		}
	})
	t.Run("untrusted certificate", func(t *testing.T) {
		wary := target
		wary.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		if _, err := open(t, wary).Prepare(t.Context(), run); err == nil || !strings.Contains(err.Error(), "certificate") {
			t.Fatalf("got %v, want an error about the certificate", err)
		}
	})
	t.Run("malformed URL", func(t *testing.T) {
		scheme, _, _ := strings.Cut(target.URLs[0], ":")
		_, err := newDriver(fabric.Target{URLs: []string{scheme + "://user:top/secret%@127.0.0.1:port"}})
		if err == nil || strings.Contains(err.Error(), "secret") {
			t.Fatalf("got %v, want an error without the password", err)
		}
	})
}

// checkLostReply wants a call whose reply is lost to be unknown and sent once,
// one that could not connect to have failed, and the client to recover.
func checkLostReply(t *testing.T, queue Queue, link *network) {
	create := func(number uint64) fabric.Outcome {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := queue.Create(ctx, fabric.Key{Run: queue.Run.ID, Number: number}, "payload")
		return fabric.OutcomeOf(err)
	}
	queue.Add(t, 1)
	link.dropsReplies.Store(true)
	if got := create(2); got != fabric.Unknown {
		t.Fatalf("a create whose reply was lost came out %v", got)
	}
	link.dropsReplies.Store(false)
	link.refusing.Store(true)
	if got := create(3); got != fabric.Failed {
		t.Fatalf("a create that could not connect came out %v", got)
	}
	link.refusing.Store(false)
	first, second := Take(t, queue, time.Minute).Task.Key.Number, Take(t, queue, time.Minute).Task.Key.Number
	if min(first, second) != 1 || max(first, second) != 2 {
		t.Fatalf("got tasks %d and %d, want 1 and 2", first, second)
	}
	if answer, err := queue.ClaimNext(t.Context(), time.Minute); !errors.Is(err, fabric.ErrEmpty) {
		t.Fatalf("got a third task: %+v (%v)", answer, err)
	}
}

// AgentsContext is as an agent's call has it, which lets a driver take its cheaper way.
type AgentsContext struct{ context.Context }

// EndsOnlyAtDeadline says that nothing cancels the call.
func (AgentsContext) EndsOnlyAtDeadline() {}
