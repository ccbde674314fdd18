package redis

import (
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/fabrictest"
	"github.com/leasesoak/leasesoak/fabric/internal/testserver"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

func TestMain(m *testing.M) { testserver.RunWide(m) }

// server is a Redis that asks for TLS and a password.
type server struct{ target fabric.Target }

func startServer(t *testing.T) server {
	program := testenv.Program(t, "apt-get install redis-server", "redis-server")
	dir, address := testserver.Dir(t), testenv.FreeAddress(t)
	trust := testserver.Certificate(t, dir)
	_, port, _ := net.SplitHostPort(address)
	testserver.Start(t, dir, address, program, "--bind", "127.0.0.1", "--port", "0", "--save", "", "--requirepass", testserver.Password,
		"--tls-port", port, "--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem", "--tls-auth-clients", "no")
	return server{fabric.Target{URLs: []string{"rediss://" + address}, TLS: trust, Credential: testserver.Credential(testserver.Password)}}
}

func (s server) driver(t *testing.T, options Options) fabric.Driver {
	t.Helper()
	driver, err := New(s.target, options)
	if err != nil {
		t.Fatal(err)
	}
	return driver
}

func (s server) admin(t *testing.T) *goredis.Client {
	admin, err := (&locator{target: s.target, stalls: new(atomic.Int32)}).connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = admin.Close() })
	return admin
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func example(t *testing.T) Options {
	return testserver.OptionsOf[Options](t, "redis", read(t, "testdata/plain.yaml"))
}

func TestAgainstServer(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	for name, options := range map[string]Options{"stream": {}, "scripts": example(t)} {
		t.Run(name, func(t *testing.T) {
			fabrictest.Lifecycle(t, s.driver(t, options), fabrictest.LifecycleOptions{Parallel: true})
			testserver.Soak(t, s.driver(t, options), 2*time.Second)
			testserver.CheckOutcomes(t, s.target, func(target fabric.Target) (fabric.Driver, error) { return New(target, options) })
		})
	}
	t.Run("features", s.features)
	t.Run("whole scan", s.lapsedEntryIsFoundBehindManyLiveOnes)
	t.Run("stale ack", s.staleAckIsAcceptedAsDeclared)
	t.Run("script errors", s.scriptErrors)
	t.Run("replies", s.repliesOfScripts)
	t.Run("server cannot write", s.serverCannotWrite)
}

func (s server) lapsedEntryIsFoundBehindManyLiveOnes(t *testing.T) {
	queue := testserver.OpenQueue(t, s.driver(t, Options{}), time.Minute)
	var last fabric.Lease
	for number := range uint64(50) {
		queue.Add(t, number)
		last = testserver.Take(t, queue, time.Minute)
	}
	if _, err := queue.Client.(fabric.Releaser).Release(t.Context(), last); err != nil {
		t.Fatal(err)
	}
	if answer, err := queue.ClaimNext(t.Context(), time.Minute); err != nil || answer.Task != last.Task {
		t.Fatalf("got %+v (%v), want %+v", answer.Task, err, last.Task)
	}
}

func (s server) staleAckIsAcceptedAsDeclared(t *testing.T) {
	const lease = 50 * time.Millisecond
	queue := testserver.OpenQueue(t, s.driver(t, Options{}), lease)
	queue.Add(t, 1)
	stale := testserver.Take(t, queue, lease)
	testserver.Take(t, queue.Another(t, "a2"), lease)
	if _, err := queue.Complete(t.Context(), stale); err != nil || !queue.Profile.Guarantees.StaleAccepted {
		t.Fatalf("got %v under %+v", err, queue.Profile.Guarantees)
	}
}

func (s server) scriptErrors(t *testing.T) {
	options := example(t)
	options.Complete.Script = "return ("
	if _, err := s.driver(t, options).Prepare(t.Context(), fabric.Run{ID: "x", Lease: time.Second}); err == nil || !strings.HasPrefix(err.Error(), "complete: ") {
		t.Errorf("got %v, want the script to be named", err)
	}
	// NOGROUP is certain from a command, but this script has already written.
	options.Complete.Script = "redis.call('DEL', KEYS[1]) return redis.call('XPENDING', KEYS[1], 'none')"
	queue := testserver.OpenQueue(t, s.driver(t, options), time.Minute)
	queue.Add(t, 1)
	if _, err := queue.Complete(t.Context(), testserver.Take(t, queue, time.Minute)); fabric.OutcomeOf(err) != fabric.Unknown {
		t.Errorf("got %v, want unknown", err)
	}
}

func TestValidate(t *testing.T) {
	for want, spoil := range map[string]func(*Options){
		"at least":                        func(o *Options) { o.Complete = Call{} },
		"release: script is missing":      func(o *Options) { o.Release.Keys = []string{"due"} },
		"cannot go with scripts":          func(o *Options) { o.Stream.Batch = true },
		"batch and wait are for scripts":  func(o *Options) { *o = Options{Batch: 5} },
		"wait must be BLPOP":              func(o *Options) { o.Wait = "GET wake" },
		"a script cannot block":           func(o *Options) { o.ClaimNext.Args = []string{"{wait_ms}"} },
		"so that a duplicate can be told": func(o *Options) { o.Create.Args = []string{"{unique}"} },
		"there is no {max} here":          func(o *Options) { o.Create.Args = []string{"{max}"} },
		"must name the key":               func(o *Options) { o.ClaimNext.Returns = nil },
		"there is no {token} here":        func(o *Options) { o.ClaimNext.Returns = []string{"key"} },
		"there is no {leese} here":        func(o *Options) { o.Create.Args = []string{"{leese}"} },
		`returns: "job" is not one of`:    func(o *Options) { o.Create.Returns = []string{"job"} },
	} {
		options := example(t)
		spoil(&options)
		if err := options.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
