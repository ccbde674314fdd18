package replay

import (
	"bytes"
	"context"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/dev/testtarget"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/preflight"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

type playing struct {
	// steps follow the create of a task t. More is added to the target.
	steps, more string
	// breaks may be empty.
	breaks     string
	guarantees []string
	flaws      []string
	layers     []func(http.Handler) http.Handler
	tries      int
}

func (p playing) replay(t *testing.T) (found *result.Result, queues int) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		drivers := testtarget.Serve(t, reference.Options{Flaws: p.flaws, Guarantees: p.guarantees}, p.layers...)
		text := "lease: 1s\ntimeout: 1s\nsteps: [{agent: A, call: create, task: t}, " + p.steps + "]\ntarget: {url: '" + testtarget.URL + "', " + p.more + "}"
		s, err := scenario.Parse("test", []byte(text), nil, drivers)
		if err != nil {
			t.Fatal(err)
		}
		s.Breaks = p.breaks
		target, err := preflight.StartTarget(t.Context(), s, "", drivers, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer target.Close()
		stage, err := Open(t.Context(), target, Config{Drivers: drivers, Sleeps: true})
		if err != nil {
			t.Fatal(err)
		}
		found, queues = stage.Replay(t.Context(), p.tries, 5*time.Minute), len(stage.queues)
		if err := stage.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return found, queues
}

// The script has no admit, as if it had been written for another target.
const renewal = "{agent: A, call: claim, task: t}, {agent: A, call: heartbeat, after: 0.5 leases}, {agent: B, call: claim, task: t, after: 1.2 leases, since: 2}"

func TestAScriptFailsWithItsBugAndPassesWithout(t *testing.T) {
	failed, _ := playing{steps: renewal, flaws: []string{"hollow-renew"}, tries: 100}.replay(t)
	if failed.Verdict != result.Fail || failed.Replay.Broke != "exclusive" || !strings.HasPrefix(failed.Replay.Because, "B was granted t") {
		t.Errorf("%v: %+v", failed.Reasons, failed.Replay)
	}
	want := result.ScriptStep{Does: "1.2s after step 2, B claims task t for 1s.", Answer: "granted task t with token 2"}
	if got := failed.Replay.Steps[3]; got != want {
		t.Errorf("the last step is %+v", got)
	}
	passed, _ := playing{steps: renewal, tries: 100}.replay(t)
	if passed.Verdict != result.Pass || passed.Replay.Tries < 100 || passed.Replay.Void > 0 || !strings.Contains(passed.Reasons[1], "% of tries or more would have shown") {
		t.Errorf("%v: %+v", passed.Reasons, passed.Replay)
	}
}

func TestTriesThatDoNotGoAsWrittenEarnNoPass(t *testing.T) {
	for steps, cause := range map[string]string{
		"{agent: A, call: claim, task: t}, {agent: B, call: claim, task: t}, {agent: B, call: complete}":                   `step 3 was answered "refused"`,
		"{agent: A, call: claim, task: t}, {agent: B, call: complete}":                                                     "B had not got the task",
		"{agent: A, call: claim, task: t}, {agent: B, call: claim, task: t}, {agent: C, call: claim, task: t, race: true}": "no call of the race at step 3",
	} {
		if found, _ := (playing{steps: steps, tries: 10}).replay(t); found.Verdict != result.Inconclusive || !strings.Contains(strings.Join(found.Reasons, " "), cause) {
			t.Errorf("%s: %v", steps, found.Reasons)
		}
	}
}

func TestAScriptCannotPassOnATargetThatNeverPromisedWhatItBreaks(t *testing.T) {
	found, _ := playing{steps: renewal, breaks: "fenced", guarantees: []string{"stale_holder=accepted"}, tries: 10}.replay(t)
	if found.Verdict != result.Inconclusive || !strings.Contains(found.Reasons[0], "does not apply") {
		t.Error(found.Reasons)
	}
}

func TestAStepThatASlowTargetMakesLateDoesNotCount(t *testing.T) {
	slow := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if bytes.Contains(peek(r), []byte(`"c`)) && bytes.Contains(peek(r), []byte(`"heartbeat"`)) {
				defer time.Sleep(900 * time.Millisecond)
			}
			next.ServeHTTP(w, r)
		})
	}
	found, _ := playing{steps: renewal, layers: []func(http.Handler) http.Handler{slow}, tries: 10}.replay(t)
	if found.Verdict != result.Inconclusive || !strings.Contains(strings.Join(found.Reasons, " "), "step 4 was sent late") {
		t.Error(found.Reasons)
	}
}

func peek(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

// A lapsed task would be withheld from these polls if another try, or a lost claim, had taken it.
const polling = "{agent: A, call: claim_next}, {agent: B, call: claim_next, after: 1.1 leases, optional: true}, " +
	"{agent: B, call: claim, task: t, optional: true}, {agent: C, call: get, task: t}"

func TestTriesThatPollNeverShareAQueue(t *testing.T) {
	if found, queues := (playing{steps: polling, tries: 30}).replay(t); found.Verdict != result.Pass || found.Replay.Void > 0 || queues != mostQueues {
		t.Errorf("%d queues: %v, %+v", queues, found.Reasons, found.Replay)
	}
	if found, queues := (playing{steps: polling, more: "options: {domain: one}", tries: 30}).replay(t); found.Verdict != result.Pass || found.Replay.Void > 0 || queues != 2 {
		t.Errorf("%d queues: %v, %+v", queues, found.Reasons, found.Replay)
	}
}

func TestAClaimLostInOneTryRaisesNoAlarmInTheNext(t *testing.T) {
	var claims atomic.Int64
	// Every fifth poll of a try is answered with an error at once, and takes effect a little later.
	late := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if body := peek(r); !bytes.Contains(body, []byte(`"claim_next"`)) || !bytes.Contains(body, []byte(`.a0`)) || claims.Add(1)%5 > 0 {
				next.ServeHTTP(w, r)
				return
			}
			held := r.Clone(context.Background())
			time.AfterFunc(3*pace, func() { next.ServeHTTP(httptest.NewRecorder(), held) })
			http.Error(w, "lost", http.StatusBadGateway)
		})
	}
	steps := "{agent: A, call: claim_next}, {agent: A, call: release}, {agent: B, call: claim, task: t, after: 8ms, optional: true}, {agent: B, call: release, optional: true}"
	found, _ := playing{steps: steps, layers: []func(http.Handler) http.Handler{late}, tries: 100}.replay(t)
	if found.Verdict != result.Pass || found.Replay.Void == 0 {
		t.Errorf("%v: %+v", found.Reasons, found.Replay)
	}
}

func TestTheTriesNeededFollowFromWhatWasSeen(t *testing.T) {
	// After one failure in one try the rate has the density 2p, so that n tries miss with the chance 2/((n+1)(n+2)).
	if got := missChance(scenario.Seen{Failed: 1, Tries: 1}, 3); math.Abs(got-0.1) > 1e-9 {
		t.Errorf("three tries miss with the chance %v", got)
	}
	for seen, want := range map[scenario.Seen]int{{}: usualTries, {Failed: 20, Tries: 20}: fewestTries, {Failed: 1, Tries: 1}: 44, {Failed: 1, Tries: 1e9}: MostTries} {
		if got := TriesNeeded(seen); got != want {
			t.Errorf("%+v needs %d tries, want %d", seen, got, want)
		}
	}
}
