package mcp

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

// meddle puts a function in front of a server. It is given each request's JSON
// and a way to pass it on, and returns the member to answer with, if it has one.
func meddle(next http.Handler, with func(w http.ResponseWriter, request gjson.Result, pass func(http.ResponseWriter)) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		request := gjson.ParseBytes(body)
		if member := with(w, request, func(w http.ResponseWriter) { next.ServeHTTP(w, r) }); member != "" {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%q,%s}`, request.Get("id").Str, member)
		}
	})
}

// messy spoils a share of all requests, in seven ways.
func messy(next http.Handler, seed uint64, share float64) http.Handler {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return meddle(next, func(w http.ResponseWriter, _ gjson.Result, pass func(http.ResponseWriter)) string {
		mu.Lock()
		way := int(random.Float64() / share * 7)
		mu.Unlock()
		inner := httptest.NewRecorder()
		if way < 3 {
			pass(inner)
		}
		switch way {
		case 0:
			maps.Copy(w.Header(), inner.Header())
			w.Header().Set("Content-Encoding", "gzip")
			w.WriteHeader(inner.Code)
			packed := gzip.NewWriter(w)
			_, _ = packed.Write(inner.Body.Bytes())
			packed.Close()
		case 1, 3:
			panic(http.ErrAbortHandler)
		case 2, 4, 5:
			return toolSays("shard 3 is moving", true)
		case 6:
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			pass(w)
		}
		return ""
	})
}

func (p prepared) learned(t *testing.T) (refusals, missing []string) {
	known, err := p.driver.(*driver).surfaceOf(p.profile)
	if err != nil {
		t.Fatal(err)
	}
	texts := func(wordings []wording) (all []string) {
		for _, words := range wordings {
			all = append(all, strings.Join(words, " "))
		}
		return slices.Sorted(slices.Values(all))
	}
	return texts(known.Refusals), texts(known.Missing)
}

func TestLearnsTheSameRefusalsThroughAMess(t *testing.T) {
	t.Parallel()
	want := []string{
		"task # has another holder", "task # is claimed", "task # is completed",
		"task # is in another generation", "task # is invalidated", "task # is no longer held the lease has expired",
		"task # is open", "task # is proposed", "task # not found",
	}
	seeds := uint64(4)
	if testenv.Full() {
		seeds = 200
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			server, err := reference.New(reference.Options{})
			if err != nil {
				t.Fatal(err)
			}
			defer server.Close()
			options := Options{Protocol: []string{"auto", "legacy"}[seed%2]}
			p := prepare(t, serve(t, messy(server.Handler(), seed, 0.15)), options, time.Minute)
			if refusals, missing := p.learned(t); !slices.Equal(refusals, want) || !slices.Equal(missing, []string{"task # not found"}) || p.notes() != "" {
				t.Errorf("learned %q and %q, notes %q", refusals, missing, p.notes())
			}
			by := p.open(t, "a.1", 1)
			if err := retry(t.Context(), func() error {
				left, err := by.List(t.Context())
				if len(left) > 0 {
					t.Errorf("left behind: %+v", left)
				}
				return err
			}); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestWordsThatAreNoRefusalAreNotLearned(t *testing.T) {
	t.Parallel()
	var stranger, burst atomic.Int32
	for name, strikes := range map[string]func(tool, agent string) bool{
		"a tool that never works": func(tool, _ string) bool { return tool == toolHeartbeat },
		"a burst that spares reads": func(tool, agent string) bool {
			if tool == toolHeartbeat && agent == "probe.other" && stranger.Add(1) == 1 {
				burst.Store(8)
			}
			return tool != toolGet && burst.Add(-1) >= 0
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var struck atomic.Bool
			handler := meddle(new(fake).handler(), func(w http.ResponseWriter, request gjson.Result, pass func(http.ResponseWriter)) string {
				agent, _, _ := strings.Cut(request.Get("id").Str, "-")
				if strikes(request.Get("params.name").Str, agent) {
					struck.Store(true)
					return toolSays("shard 3 is moving", true)
				}
				pass(w)
				return ""
			})
			refusals, _ := prepare(t, serve(t, handler), Options{}, time.Minute).learned(t)
			if !struck.Load() || slices.Contains(refusals, "shard # is moving") || !slices.Contains(refusals, "task # is claimed") {
				t.Errorf("learned %q", refusals)
			}
		})
	}
}

func TestAServerThatHidesItsReasonsNeedsTheOption(t *testing.T) {
	t.Parallel()
	target := serve(t, meddle(new(fake).handler(), func(_ http.ResponseWriter, _ gjson.Result, pass func(http.ResponseWriter)) string {
		inner := httptest.NewRecorder()
		if pass(inner); gjson.Get(inner.Body.String(), "result.isError").Bool() {
			return `"error":{"code":-32602,"message":"Invalid params"}`
		}
		return `"result":` + gjson.Get(inner.Body.String(), "result").Raw
	}))
	for want, options := range map[fabric.Outcome]Options{fabric.Unknown: {}, fabric.Refused: {Refused: []string{"invalid params"}}} {
		p := prepare(t, target, options, time.Minute)
		task := p.take(t, p.open(t, "a.1", 1), uint64(want)+1).Task
		_, err := p.open(t, "a.2", 2).Complete(t.Context(), fabric.Lease{Task: task})
		if fabric.OutcomeOf(err) != want || strings.Contains(p.notes(), "Invalid params") != (want == fabric.Unknown) {
			t.Errorf("%v, want %s; notes %q", err, want, p.notes())
		}
	}
}

func TestWaitsOutOnlyTheShortestLease(t *testing.T) {
	t.Parallel()
	for minLease, waits := range map[int]bool{1: true, 600: false} {
		p := prepare(t, serve(t, (&fake{quirks: quirks{MinLease: minLease}}).handler()), Options{}, time.Hour)
		if strings.Contains(p.notes(), "too long to wait out") == waits {
			t.Errorf("shortest lease %d s: notes %q", minLease, p.notes())
		}
	}
}

func TestLearnsThroughAMessWithoutTheOptionalTools(t *testing.T) {
	t.Parallel()
	f := new(fake)
	server := f.server()
	server.RemoveTools(toolInvalidate, toolRelease)
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: true})
	p := prepare(t, serve(t, messy(handler, 1, 0.1)), Options{}, time.Minute)
	if refusals, _ := p.learned(t); !slices.Contains(refusals, "task # is completed") {
		t.Errorf("learned %q", refusals)
	}
	defer f.lock()()
	for _, task := range f.tasks {
		// A lease stays with a session that has ended, and without invalidate_task nothing can cut it short.
		stuck := task.Status == "claimed" && (task.Holder == "probe.first" || task.Holder == "probe.third")
		if task.Status != "completed" && (!stuck || !strings.Contains(p.notes(), "could not be finished")) {
			t.Errorf("left behind: %+v, with notes %q", task, p.notes())
		}
	}
}

func TestAStoredProfileWithNoRefusalsLeavesThemUnknown(t *testing.T) {
	released := map[string]string{"mcp_surface_1": `{"version":"2026-07-28","domain":"d","handoff":"entry-1",` +
		`"unfinished":["proposed","admitted","claimed"],"asked":60,"granted":60}`}
	p := prepared{newDriver(t, serve(t, new(fake).handler()), Options{}), fabric.Run{ID: "r1", Lease: time.Minute}, fabric.Profile{Learned: released}}
	holder := p.open(t, "a.1", 1)
	held := fabric.Lease{Task: p.take(t, holder, 1).Task}
	must(t)(holder.Complete(t.Context(), held))
	if _, err := holder.Complete(t.Context(), held); fabric.OutcomeOf(err) != fabric.Unknown {
		t.Errorf("%v, want unknown", err)
	}
}

func TestAWordingLeavesOutWhatVaries(t *testing.T) {
	for _, test := range []struct {
		probe, id, holder, later, laterID string
		fits                              bool
	}{
		{"job abc is held by Jane Doe", "abc", "Jane Doe", "job xyz is held by John Roe", "xyz", true},
		{"task b is banned", "b", "", "task c is banned", "c", true},
		{`{"holder":"probe","until":"2030-01-01T00:00:00Z"}`, "7", "probe", `{"holder":"c1.a5","until":"2031-02-02T10:00:00.5Z"}`, "8", true},
		{"t1 not found", "t1", "", "upstream not found", "t2", false},
		{`{"code":409}`, "t1", "", `{"code":500}`, "t2", false},
		{"lease lost", "t1", "", "lease lost, and the rollback failed", "t2", false},
	} {
		if got := wordingOf(test.later, test.laterID).fits(wordingOf(test.probe, test.id, test.holder)); got != test.fits {
			t.Errorf("%+v: fits is %v", test, got)
		}
	}
}
