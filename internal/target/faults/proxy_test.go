package faults

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

const patience = 20 * time.Second

// rig is a proxy before a listener, where the test plays both sides.
type rig struct {
	*Proxy
	t        testing.TB
	upstream net.Listener
}

func newRig(t testing.TB) rig {
	proxy, err := NewProxy()
	if err != nil {
		t.Fatal(err)
	}
	upstream, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { proxy.Close(); upstream.Close() })
	return rig{proxy, t, upstream}
}

func (r rig) dial(ctx context.Context, number int) (net.Conn, error) {
	return r.Dial(ctx, fabric.Agent{Number: number}, r.upstream.Addr().String())
}

func (r rig) connect(number int) (agent, target net.Conn) {
	r.t.Helper()
	agent, err := r.dial(r.t.Context(), number)
	if err == nil {
		target, err = r.upstream.Accept()
	}
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { agent.Close(); target.Close() })
	return agent, target
}

func (r rig) expectPasses(from, to net.Conn, text string) {
	r.t.Helper()
	_, _ = io.WriteString(from, text)
	r.expect(to, text)
}

func (r rig) expect(conn net.Conn, text string) {
	r.t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	got := make([]byte, len(text))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != text {
		r.t.Fatalf("read %q, %v; want %q", got, err, text)
	}
}

func (r rig) expectError(conn net.Conn, wait time.Duration, want error) {
	r.t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(wait))
	if count, err := conn.Read(make([]byte, 1)); count > 0 || !errors.Is(err, want) {
		r.t.Fatalf("read %d bytes, %v; want %v", count, err, want)
	}
}

func (r rig) expectSilence(conn net.Conn) {
	r.t.Helper()
	r.expectError(conn, 50*time.Millisecond, os.ErrDeadlineExceeded)
}

func (r rig) expectReset(conn net.Conn) {
	r.t.Helper()
	r.expectError(conn, patience, syscall.ECONNRESET)
}

// awaitLinks waits until the given number of links meet a condition.
func (r rig) awaitLinks(want int, condition func(*link) bool) {
	r.t.Helper()
	err := poll(r.t.Context(), patience, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		count := 0
		for l := range r.links {
			l.mu.Lock()
			if condition(l) {
				count++
			}
			l.mu.Unlock()
		}
		if count != want {
			return errors.New("the links never reached the state")
		}
		return nil
	})
	if err != nil {
		r.t.Fatal(err)
	}
}

func hasLost(l *link) bool { return l.lost }

func TestCleanEndsPassAndFreeTheLink(t *testing.T) {
	r := newRig(t)
	agent, target := r.connect(0)
	_, _ = io.WriteString(target, "bye")
	target.Close()
	r.expect(agent, "bye")
	r.expectError(agent, patience, io.EOF)
	agent.Close()

	agent, target = r.connect(0)
	_, _ = io.WriteString(agent, "bye")
	agent.Close()
	r.expect(target, "bye")
	r.expectError(target, patience, io.EOF)
	r.awaitLinks(0, func(*link) bool { return true })
}

func TestTargetDownIsAFailedDial(t *testing.T) {
	if _, err := newRig(t).Dial(t.Context(), fabric.Agent{}, testenv.FreeAddress(t)); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Fatal(err)
	}
}

func TestTLSPassesThrough(t *testing.T) {
	r := newRig(t)
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	server.Client().Transport.(*http.Transport).DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		return r.Dial(ctx, fabric.Agent{}, address)
	}
	reply, err := server.Client().Get(server.URL)
	if err != nil || reply.StatusCode != http.StatusNotFound {
		t.Fatal(reply, err)
	}
	reply.Body.Close()
}

func TestDelayAddsLatencyOnceInEachDirection(t *testing.T) {
	const delay = 200 * time.Millisecond
	r := newRig(t)
	agent, target := r.connect(0)
	r.Set(&Planned{Kind: Delay, Delay: delay})
	began := time.Now()
	// Delayed one after another, these chunks would outlast the test's patience.
	r.expectPasses(agent, target, string(make([]byte, 200*chunkSize)))
	r.expectPasses(target, agent, "reply")
	if took := time.Since(began); took < 2*delay {
		t.Errorf("the round trip took %s", took)
	}
	r.awaitLinks(1, func(l *link) bool { return l.heldRequests == 0 })
	r.Set(nil)
	r.expectPasses(agent, target, "still connected")
}

func TestHealingDropsDelayedRequestsAndFreesDelayedReplies(t *testing.T) {
	r := newRig(t)
	asker, asked := r.connect(0)
	waiter, answerer := r.connect(1)
	r.Set(&Planned{Kind: Delay, Delay: time.Hour})
	_, _ = io.WriteString(asker, "request")
	_, _ = io.WriteString(answerer, "reply")
	r.awaitLinks(1, func(l *link) bool { return l.heldRequests > 0 })
	r.expectSilence(waiter)
	r.Set(nil)
	r.expectReset(asked)
	r.expectReset(asker)
	r.expect(waiter, "reply")
}

func TestLostReplyLetsTheRequestLand(t *testing.T) {
	r := newRig(t)
	agent, target := r.connect(0)
	fault := Planned{Kind: LostReply}
	r.Set(&fault)
	r.expectPasses(agent, target, "request")
	_, _ = io.WriteString(target, "reply")
	r.awaitLinks(1, hasLost)
	r.Set(&fault)
	r.expectSilence(agent)
	r.Set(nil)
	r.expectReset(agent)
}

func TestResetStrikesOnlyItsShare(t *testing.T) {
	r := newRig(t)
	fault := Planned{Index: 3, Kind: Reset, Share: 0.5}
	var agents, targets [8]net.Conn
	for number := range agents {
		agents[number], targets[number] = r.connect(number)
	}
	r.Set(&fault)
	for number := range agents {
		if !fault.Affects(number) {
			r.expectPasses(agents[number], targets[number], "spared")
			continue
		}
		r.expectReset(agents[number])
		r.expectReset(targets[number])
		if _, err := r.dial(t.Context(), number); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("dial under a reset: %v", err)
		}
	}
}

func TestNothingCrossesAPartition(t *testing.T) {
	r := newRig(t)
	talker, listener := r.connect(0)
	leaver, left := r.connect(1)
	idle, idleTarget := r.connect(2)
	r.Set(&Planned{Kind: Partition})
	_, _ = io.WriteString(talker, "request")
	leaver.Close()
	r.awaitLinks(2, hasLost)
	r.expectSilence(listener)
	r.expectSilence(left)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := r.dial(ctx, 3); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("dial across a partition: %v", err)
	}
	healed := time.AfterFunc(50*time.Millisecond, func() { r.Set(nil) })
	defer healed.Stop()
	r.connect(3) // waits for the healing
	r.expectReset(listener)
	r.expectReset(left)
	r.expectPasses(idle, idleTarget, "unharmed")
}

func TestNoStreamGoesOnWithBytesMissing(t *testing.T) {
	r := newRig(t)
	sent := make([]byte, 64<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 60 {
		r.Set(nil)
		agent, target := r.connect(0)
		var sides sync.WaitGroup
		for _, conn := range []net.Conn{agent, target} {
			_ = conn.SetDeadline(time.Now().Add(patience))
			sides.Go(func() {
				for at := 0; at < len(sent); at += 2048 {
					_, _ = conn.Write(sent[at : at+2048])
					time.Sleep(50 * time.Microsecond)
				}
			})
			sides.Go(func() {
				got, err := io.ReadAll(io.LimitReader(conn, int64(len(sent))))
				if !bytes.HasPrefix(sent, got) || errors.Is(err, os.ErrDeadlineExceeded) {
					t.Errorf("round %d: %d bytes that are not the stream's start, or a hang: %v", round, len(got), err)
				}
			})
		}
		for index := range 2 {
			r.Set(&Planned{Index: index, Kind: networkKinds[random.IntN(len(networkKinds))], Delay: time.Millisecond})
			time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
		}
		r.Set(nil)
		sides.Wait()
	}
}

// BenchmarkRoundTrip compares a healthy proxy with a direct connection.
func BenchmarkRoundTrip(b *testing.B) {
	for _, route := range []string{"direct", "proxied"} {
		b.Run(route, func(b *testing.B) {
			r := newRig(b)
			var through fabric.Target
			if route == "proxied" {
				through.Dialer = r.Dial
			}
			agent, _ := through.Dial(b.Context(), fabric.Agent{}, r.upstream.Addr().String())
			defer agent.Close()
			target, _ := r.upstream.Accept()
			defer target.Close()
			message := make([]byte, 256)
			for b.Loop() {
				_, _ = agent.Write(message)
				_, _ = io.ReadFull(target, message)
				_, _ = target.Write(message)
				_, _ = io.ReadFull(agent, message)
			}
		})
	}
}
