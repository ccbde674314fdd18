package inprocess_test

import (
	"cmp"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/mcp"
	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/dev/testnet"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/inprocess"
)

// trial is a soak of the reference server over MCP, in virtual time.
type trial struct {
	seed  uint64
	load  func(time.Duration) agents.Load
	flaws []string
	// window is that of the racy flaws, and lease is a second unless set.
	window, lease time.Duration
	// features and guarantees are the server's.
	features   bool
	guarantees []string
	// protocol is the driver's option. A call of the legacy one takes the server half the work.
	protocol string
	// layer, if set, stands between the driver and the server.
	layer func(http.Handler) http.Handler
	// restarts has the server restart halfway through the load.
	restarts bool
	// keep, if set, gets the history.
	keep *inprocess.History
}

func (tr trial) soak(t *testing.T) (found *result.Result) {
	// A call takes time, or no two could overlap.
	options := reference.Options{Flaws: tr.flaws, RaceWindow: tr.window, Features: tr.features, Guarantees: tr.guarantees, ServiceTime: 100 * time.Microsecond}
	if tr.restarts || slices.ContainsFunc(tr.flaws, func(flaw string) bool { return slices.Contains(needRestart, flaw) }) {
		options.DataDir = t.TempDir()
	}
	synctest.Test(t, func(t *testing.T) {
		var server restartable
		server.start(t, options)
		defer func() { server.Close() }()
		front := &http.Server{Handler: &server}
		if tr.layer != nil {
			front.Handler = tr.layer(&server)
		}
		network := testnet.Listen()
		go func() { _ = front.Serve(network) }()
		defer front.Close()

		driver, err := mcp.New(fabric.Target{URLs: []string{"http://127.0.0.1/mcp"}, Dialer: network.Dial}, mcp.Options{Protocol: tr.protocol})
		if err != nil {
			t.Fatal(err)
		}
		defer driver.Close()
		config := inprocess.Config{Run: fabric.Run{ID: "test", Lease: cmp.Or(tr.lease, time.Second)}, Seed: tr.seed, Load: tr.load, Keep: tr.keep}
		if tr.restarts {
			config.Restart = func() { server.start(t, options) }
		}
		// A request that the layer holds back must end before the bubble does.
		defer time.Sleep(time.Minute)
		if found, err = inprocess.Soak(t.Context(), driver, config); err != nil {
			t.Fatal(err)
		}
	})
	return found
}

// restartable serves each request from the latest server.
type restartable struct {
	*reference.Server
	handler atomic.Pointer[http.Handler]
	serving atomic.Int64
}

func (r *restartable) start(t *testing.T, options reference.Options) {
	if r.Server != nil {
		for r.handler.Store(nil); r.serving.Load() > 0; {
			time.Sleep(time.Millisecond)
		}
		r.Close()
	}
	var err error
	if r.Server, err = reference.New(options); err != nil {
		t.Error(err)
		return
	}
	r.handler.Store(new(r.Handler()))
}

func (r *restartable) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.serving.Add(1)
	defer r.serving.Add(-1)
	if handler := r.handler.Load(); handler != nil {
		(*handler).ServeHTTP(w, request)
		return
	}
	http.Error(w, "restarting", http.StatusServiceUnavailable)
}
