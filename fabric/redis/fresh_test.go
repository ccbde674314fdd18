package redis

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/testserver"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/wire/socket"
)

func TestOnlyAFreshConnectionIsTrusted(t *testing.T) {
	t.Parallel()
	// The library does not look into a connection with TLS.
	address := testenv.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	testserver.Start(t, testserver.Dir(t), address, testenv.Program(t, "apt-get install redis-server", "redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "")
	s := server{fabric.Target{URLs: []string{"redis://" + address}}}
	queue, admin := testserver.OpenQueue(t, s.driver(t, example(t)), time.Minute), s.admin(t)
	poll := func(timeout time.Duration) fabric.Outcome {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		_, err := queue.ClaimNext(testserver.AgentsContext{Context: ctx}, time.Minute)
		return fabric.OutcomeOf(err)
	}
	order := func(words ...any) {
		if err := admin.Do(t.Context(), words...).Err(); err != nil {
			t.Fatal(err)
		}
	}

	poll(time.Minute)
	order("CLIENT", "KILL", "TYPE", "normal")
	time.Sleep(2 * socket.FreshFor)
	if got := poll(time.Minute); got != fabric.Empty {
		t.Errorf("after the server closed an idle connection: %v", got)
	}

	order("CLIENT", "PAUSE", time.Minute.Milliseconds(), "WRITE")
	queue.Client.(*scriptClient).freshness.answered = time.Now().Add(time.Hour)
	if got := poll(200 * time.Millisecond); got != fabric.Unknown {
		t.Errorf("with no answer on a fresh connection: %v", got)
	}
}
