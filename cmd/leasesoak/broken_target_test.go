package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

var impatient = []string{"--set", "timeout=2s", "--set", "max_outage=4s", "--duration", "1h"}

func assertInconclusive(run *job, cause string) {
	run.user.Helper()
	if found := run.exits(3, cause).result(); found.ViolatingTasks > 0 {
		run.user.Errorf("a broken target was accused of %v: %s", violated(found), found.Witnesses[0].Sentence)
	}
}

func garbage(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, "<html>\x1b[2Jnot JSON")
}

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func unauthorized(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }

func listen(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/mcp"
}

// front passes requests on to a server, unless intercept answers them.
func front(t *testing.T, behind string, intercept func(http.ResponseWriter, *http.Request) bool) string {
	upstream, err := url.Parse(behind)
	if err != nil {
		t.Fatal(err)
	}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = "http", upstream.Host, ""
		},
		Transport: &http.Transport{MaxIdleConnsPerHost: 100},
	}
	return listen(t, func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	})
}

func TestATargetBrokenFromTheStart(t *testing.T) {
	t.Parallel()
	for cause, handler := range map[string]http.HandlerFunc{"not JSON": garbage, "no answer": hang, "401": unauthorized} {
		t.Run(cause, func(t *testing.T) {
			assertInconclusive(newUser(t).startLight(append(impatient, "--target", listen(t, handler))...), cause)
		})
	}
	t.Run("down", func(t *testing.T) {
		assertInconclusive(newUser(t).startLight("--target", "http://"+testenv.FreeAddress(t)+"/mcp"), "connection refused")
	})
}

func TestATargetThatBreaksHalfway(t *testing.T) {
	t.Parallel()
	for cause, handler := range map[string]http.HandlerFunc{"not JSON": garbage, "401": unauthorized} {
		t.Run(cause, func(t *testing.T) {
			u := newUser(t)
			_, behind := u.serve()
			var broken atomic.Bool
			run := u.startLight(append(impatient, "--target", front(t, behind, func(w http.ResponseWriter, r *http.Request) bool {
				breaks := broken.Load()
				if breaks {
					handler(w, r)
				}
				return breaks
			}))...)
			run.awaitLoad(3)
			broken.Store(true)
			assertInconclusive(run, cause)
		})
	}
	for cause, signal := range map[string]syscall.Signal{"connection refused": syscall.SIGKILL, "no answer": syscall.SIGSTOP} {
		t.Run(cause, func(t *testing.T) {
			u := newUser(t)
			server, address := u.serve()
			run := u.startLight(append(impatient, "--target", address)...)
			run.awaitLoad(3)
			server.signal(signal)
			assertInconclusive(run, cause)
		})
	}
}

func TestAShortOutageIsRiddenOutAndReported(t *testing.T) {
	u := newUser(t)
	address := testenv.FreeAddress(t)
	serve := []string{"serve", "--listen", address, "--data", "data"}
	server := u.start(serve...)
	u.awaitPort(address)
	run := u.startLight("--target", "http://"+address+"/mcp", "--duration", "25s", "--set", "max_outage=20s")
	run.awaitLoad(2)
	server.Kill()
	run.awaitLoad(7)
	u.start(serve...)
	if found := run.exits(0).result(); found.IncidentTotals["outage"] != 1 {
		t.Errorf("%+v", found.Incidents)
	}
}

func TestARunThatIsMostlyThrottledDoesNotPass(t *testing.T) {
	u := newUser(t)
	_, behind := u.serve()
	var throttling atomic.Bool
	var requests atomic.Int64
	run := u.startLight("--duration", "15s", "--target", front(t, behind, func(w http.ResponseWriter, _ *http.Request) bool {
		throttled := throttling.Load() && requests.Add(1)%4 == 0
		if throttled {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return throttled
	}))
	run.awaitLoad(2)
	throttling.Store(true)
	assertInconclusive(run, "throttled")
}
