package inprocess_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/run/inprocess"
)

// messy stands in front of a server. Each of its four troubles strikes a share
// of the requests, those of the preflight too.
type messy struct {
	next  http.Handler
	share float64

	mutex  sync.Mutex
	random *rand.Rand
}

func messyLayer(share float64, seed uint64) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return &messy{next: next, share: share, random: rand.New(rand.NewPCG(seed, 13))}
	}
}

func (m *messy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mutex.Lock()
	trouble, variant := int(m.random.Float64()/m.share), m.random.IntN(1<<30)
	m.mutex.Unlock()
	body, _ := io.ReadAll(r.Body)
	r = r.WithContext(context.WithoutCancel(r.Context()))
	r.Body = io.NopCloser(bytes.NewReader(body))
	switch trouble {
	case 0:
		m.loseReply(r, variant)
	case 1:
		m.answerStrangely(w, r, gjson.GetBytes(body, "id").Raw, variant)
	case 2:
		m.compress(w, r)
	case 3:
		w.Header().Set("Retry-After", "1")
		http.Error(w, "slow down", http.StatusTooManyRequests)
	default:
		m.next.ServeHTTP(w, r)
	}
}

func (m *messy) loseReply(r *http.Request, variant int) {
	serve := func() { m.next.ServeHTTP(httptest.NewRecorder(), r) }
	switch variant % 8 {
	case 0, 1:
		// The request never arrives.
	case 2, 3:
		time.AfterFunc(time.Duration(variant%1500)*time.Millisecond, serve)
	case 4:
		serve()
		time.Sleep(30 * time.Second)
	default:
		serve()
	}
	panic(http.ErrAbortHandler)
}

var strangeWords = []string{
	"shard 3 is moving", "fetch failed", "Output validation error: 'task' is a required property",
	"the leader changed while task t1-7 was held", "quota exceeded while writing the audit log",
}

// answerStrangely gives the same words whether or not the call took effect.
func (m *messy) answerStrangely(w http.ResponseWriter, r *http.Request, id string, variant int) {
	if variant%2 == 0 {
		m.next.ServeHTTP(httptest.NewRecorder(), r)
	}
	w.Header().Set("Content-Type", "application/json")
	switch variant = variant / 2 % (len(strangeWords) + 3); variant - len(strangeWords) {
	case 0:
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32602,"message":"Invalid params"}}`, id)
	case 1:
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprint(w, "<html><body>Back in a moment</body></html>")
	case 2:
		http.Error(w, "upstream went away", http.StatusBadGateway)
	default:
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","isError":true,"content":[{"type":"text","text":%q}]}}`, id, strangeWords[variant])
	}
}

func (m *messy) compress(w http.ResponseWriter, r *http.Request) {
	plain := httptest.NewRecorder()
	m.next.ServeHTTP(plain, r)
	maps.Copy(w.Header(), plain.Header())
	w.Header().Del("Content-Length")
	w.Header().Set("Content-Encoding", "gzip")
	w.WriteHeader(plain.Code)
	packed := gzip.NewWriter(w)
	defer packed.Close()
	_, _ = plain.Body.WriteTo(packed)
}

var shares = []float64{0.001, 0.004, 0.01, 0.02, 0.05}

func messyLoad(lease time.Duration) agents.Load {
	load := inprocess.UsualLoad(40)(lease)
	// A call that hangs outlasts a lease, as it does with a run's defaults.
	load.Races, load.Timeout = loadWithRaces(lease).Races, 3*lease
	return load
}

// tally sums up the trials of a test, by the share of troubled calls.
type tally struct {
	mutex              sync.Mutex
	verdicts           map[float64]map[result.Verdict]int
	checked, undecided map[float64]uint64
}

func newTally(t *testing.T) *tally {
	sum := &tally{verdicts: map[float64]map[result.Verdict]int{}, checked: map[float64]uint64{}, undecided: map[float64]uint64{}}
	t.Cleanup(func() {
		for _, share := range slices.Sorted(maps.Keys(sum.verdicts)) {
			t.Logf("at %g%%: %v, %.1f%% of cases decided", 100*share, sum.verdicts[share], 100*sum.decided(share))
		}
	})
	return sum
}

func (s *tally) add(share float64, found *result.Result) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.verdicts[share] == nil {
		s.verdicts[share] = map[result.Verdict]int{}
	}
	s.verdicts[share][found.Verdict]++
	for _, invariant := range found.Invariants {
		s.checked[share] += invariant.Checked
		s.undecided[share] += invariant.Undecided
	}
}

func (s *tally) decided(share float64) float64 {
	return float64(s.checked[share]) / float64(s.checked[share]+s.undecided[share])
}

func TestMessyAnswersNeverFailTheCorrectServer(t *testing.T) {
	runs, sum := len(shares), newTally(t)
	if testenv.Full() {
		runs = 200
	}
	t.Cleanup(func() {
		if sum.decided(0.01) < 0.9 || sum.verdicts[0.01][result.Inconclusive] > sum.verdicts[0.01][result.Pass] {
			t.Error("too little is decided at 1%")
		}
	})
	for seed := range uint64(runs) {
		share := shares[int(seed)%len(shares)]
		t.Run(fmt.Sprintf("seed %d at %g", seed, share), func(t *testing.T) {
			t.Parallel()
			found := trial{seed: seed, load: messyLoad, layer: messyLayer(share, seed), restarts: seed%4 == 3, features: seed%3 == 0}.soak(t)
			sum.add(share, found)
			if found.Verdict == result.Fail {
				t.Errorf("%v: %+v", found.Reasons, found.Witnesses[0].Calls)
			} else if found.Verdict != result.Pass {
				t.Log(found.Reasons)
			}
		})
	}
}

func TestMessyAnswersNeverPassAFlaw(t *testing.T) {
	// The short sample takes every third flaw, once.
	runs, every, sum := 1, 3, newTally(t)
	if testenv.Full() {
		runs, every = 2*len(shares), 1
	}
	flaws := slices.DeleteFunc(reference.Flaws(), func(flaw string) bool { return slices.Contains(breakNothing, flaw) })
	for index := 0; index < len(flaws); index += every {
		flaw := flaws[index]
		for run := range runs {
			seed, share := uint64(100*index+run), shares[(index+run)%len(shares)]
			t.Run(fmt.Sprintf("%s at %g", flaw, share), func(t *testing.T) {
				t.Parallel()
				found := trial{
					seed: seed, load: favouring(flaw, messyLoad), flaws: []string{flaw + rates[flaw]},
					layer: messyLayer(share, seed), restarts: slices.Contains(needRestart, flaw),
				}.soak(t)
				if sum.add(share, found); found.Verdict == result.Pass {
					t.Errorf("it passed: %+v, %+v", found.Invariants, found.Settling)
				}
			})
		}
	}
}

// Settling's own polls are lost too, so there is always a fresh excuse.
func TestLostRepliesDoNotHideTasksThatAreNeverOfferedAgain(t *testing.T) {
	unaudited := func(lease time.Duration) agents.Load {
		load := inprocess.UsualLoad(24)(lease)
		load.Mix = agents.Mix{Finish: 80, Abandon: 20}
		return load
	}
	// So few tasks get stuck that lost claims could explain them. In about one run of two hundred, none does.
	for range 5 {
		var kept inprocess.History
		found := trial{seed: 1, load: unaudited, flaws: []string{"dropped-timer=0.1"}, layer: messyLayer(0.01, 1), keep: &kept}.soak(t)
		if !leavesATaskUnfinished(kept.Records) {
			continue
		}
		if found.Verdict != result.Fail || !strings.HasPrefix(found.Reasons[0], "reclaimable") {
			t.Errorf("%v, %+v", found.Reasons, found.Settling)
		}
		return
	}
	t.Error("no task got stuck")
}

// leavesATaskUnfinished reports whether a task was granted that no call can have completed.
func leavesATaskUnfinished(records []history.Record) bool {
	completed := map[history.TaskID]bool{}
	for _, r := range records {
		if r.Op == fabric.OpComplete && model.Changes(&r) {
			completed[r.Task] = true
		}
	}
	return slices.ContainsFunc(records, func(r history.Record) bool { return model.Granted(&r) && !completed[r.Task] })
}

func TestAnUnansweredCreateLeavesNoGroupWaitingForItsAdmit(t *testing.T) {
	t.Parallel()
	grouped := func(lease time.Duration) agents.Load {
		load := inprocess.UsualLoad(24)(lease)
		load.Mix.Group = 0.6
		return load
	}
	if found := (trial{seed: 1, load: grouped, features: true, layer: messyLayer(0.05, 1)}).soak(t); found.Settling.Unaccounted > found.Settling.Undecided {
		t.Errorf("%v, %+v", found.Reasons, found.Settling)
	}
}
