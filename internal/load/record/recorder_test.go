package record

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

// vague is a clock that knows the time to within a millisecond.
type vague struct{ began time.Time }

func (v vague) BoundsAt(elapsed time.Duration) (earliest, latest time.Duration) {
	now := monotonic.At(elapsed).Sub(v.began)
	return now - time.Millisecond, now + time.Millisecond
}

func newRecorder() *Recorder {
	r := New(Config{Source: history.Source{Cohort: 1}, Clock: vague{time.Now()}, Timeout: time.Second})
	r.Measure(0)
	return r
}

var first, second = agents.Identity{Index: 0}, agents.Identity{Index: 1}

func TestTheWatermarkWaitsForCallsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder()
		r.Permit(Forever)
		time.Sleep(time.Second)
		r.Begin(first)
		time.Sleep(time.Second)
		r.Begin(second)
		r.End(second, &agents.Call{Op: fabric.OpGet})
		if batch := r.Take(); batch.Watermark != 999*time.Millisecond || len(batch.Records) != 1 {
			t.Fatalf("%+v", batch)
		}
		r.End(first, &agents.Call{Op: fabric.OpCreate, Behind: 3 * time.Second})
		batch := r.Take()
		if call := batch.Records[0]; batch.Watermark != 1999*time.Millisecond || call.Start != 999*time.Millisecond || call.End != 2001*time.Millisecond {
			t.Errorf("the call is not widened by the clock's error: %+v", batch)
		}
		calls := batch.Tallies[0].Tally.Calls[fabric.OpCreate]
		if response, service := calls.Response.Percentile(100), calls.Service.Percentile(100); response.Round(time.Second) != 4*time.Second || service.Round(time.Second) != time.Second {
			t.Errorf("response %v, service %v", response, service)
		}
		if batch.ClockError != time.Millisecond || batch.Tallies[0].Tally.Late != 1 {
			t.Errorf("%+v", batch)
		}
	})
}

func TestNoCallStartsWithoutAPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder()
		began := make(chan bool, 1)
		begin := func() {
			go func() { began <- r.Begin(first) }()
			if synctest.Wait(); len(began) > 0 {
				t.Fatal("a call began")
			}
		}
		begin()
		if r.Permit(time.Second); !<-began {
			t.Fatal("a permitted call was turned away")
		}
		// The run clock may already be past the permit's end.
		time.Sleep(time.Second - time.Millisecond/2)
		begin()
		if r.Revoke(); <-began {
			t.Fatal("a call began after the permit was revoked")
		}
	})
}

func TestAnAgentFrozenInMidCallLeavesAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder()
		r.Permit(Forever)
		for took, gaps := range map[time.Duration]int{time.Second: 0, time.Hour: 1} {
			r.Begin(first)
			time.Sleep(took)
			r.End(first, &agents.Call{Op: fabric.OpRelease, Err: context.DeadlineExceeded})
			records := r.Take().Records
			if len(records) != 1+gaps || gaps > 0 && (records[1].Event != history.Gap || records[1].End != records[0].End+time.Minute) {
				t.Errorf("after %v: %+v", took, records)
			}
		}
	})
}

func TestErrorTextsAreBoundedWithAnExactTotal(t *testing.T) {
	r := newRecorder()
	r.Permit(Forever)
	for port := range 1000 {
		for _, err := range []error{fmt.Errorf("read tcp 127.0.0.1:%d->127.0.0.1:80: reset", port), errors.New(strings.Repeat("o", port+1))} {
			r.Begin(first)
			r.End(first, &agents.Call{Op: fabric.OpGet, Err: err})
		}
	}
	texts := r.Take().Errors
	var total uint64
	for _, count := range texts {
		total += count
	}
	if len(texts) > maxTexts+1 || total != 2000 || texts["read tcp #>#: reset"] != 1000 {
		t.Errorf("%d in all: %v", total, texts)
	}
}

func TestACallThatIsNotOKKeepsTheTargetsWords(t *testing.T) {
	r := New(Config{Clock: vague{time.Now()}, Timeout: time.Minute, Redact: strings.NewReplacer("hunter2", "***").Replace})
	r.Permit(Forever)
	// The secret straddles the limit, so clipping first would leave its start.
	padding := strings.Repeat("x", phrase.MaxBytes-6)
	for err, want := range map[error]string{
		nil:             "",
		fabric.ErrEmpty: "",
		fmt.Errorf("%w: task 7 is\r\nheld", fabric.ErrRefused): "task 7 is held",
		fmt.Errorf("%w: HTTP 429", fabric.ErrThrottled):        "throttled: HTTP 429",
		errors.New("refused connection with hunter2"):          "refused connection with ***",
		errors.New(padding + "hunter2"):                        padding + "***",
	} {
		r.Begin(first)
		r.End(first, &agents.Call{Op: fabric.OpClaimNext, Err: err})
		if got := r.Take().Records[0].Answer; got != want {
			t.Errorf("%v is kept as %q", err, got)
		}
	}
}

func TestASuspendLeavesAGapAndEndsThePermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder()
		r.Permit(time.Hour)
		time.Sleep(time.Second)
		before := r.Take().Watermark
		slept := r.slept + time.Minute
		r.read = func() (elapsed, asleep time.Duration) { return monotonic.Elapsed(), slept }
		began := make(chan bool, 1)
		go func() { began <- r.Begin(first) }()
		synctest.Wait()
		if records := r.Take().Records; len(began) > 0 || len(records) != 1 || records[0].Event != history.Gap || records[0].Start != before {
			t.Errorf("%d calls began, and it recorded %+v", len(began), records)
		}
		if r.Permit(time.Hour); !<-began {
			t.Error("a fresh permit did not count")
		}
	})
}

func TestABatchIsALineForEachTaskAndOneCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder()
		r.Permit(Forever)
		task := func(number uint64) fabric.Task { return fabric.Task{ID: "id", Key: fabric.Key{Number: number}} }
		for _, wait := range []time.Duration{0, time.Second} {
			r.Begin(first)
			r.End(first, &agents.Call{
				Op: fabric.OpClaimNext, Claim: fabric.ClaimOptions{Max: 2, Wait: wait}, Task: task(1),
				Answer: fabric.Answer{Token: "7", Request: 5}, Rest: []fabric.Answer{{Task: task(2), Token: "8"}},
			})
		}
		batch := r.Take()
		lines := batch.Records
		want := lines[0]
		if want.Task, want.Token = 2, 8; len(lines) != 4 || lines[1] != want || want.Asked().Max != 2 || lines[0].Token != 7 {
			t.Fatalf("%+v", lines)
		}
		if lines[2].End <= lines[1].End || lines[2].Asked().Wait != time.Second {
			t.Errorf("two claims at one instant read as one batch: %+v", lines)
		}
		if calls := batch.Tallies[0].Tally.Calls[fabric.OpClaimNext]; calls.Outcomes[fabric.OK] != 2 || calls.Service.Count() != 1 {
			t.Errorf("want two calls, and the latency of the one that did not wait: %+v", calls)
		}
	})
}

func TestASecondsTallyIsSentOnceItIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder()
		r.Permit(Forever)
		// A call that hangs holds the watermark back, but no tally.
		r.Begin(second)
		var sent []string
		note := func(batch Batch) {
			for _, tally := range batch.Tallies {
				sent = append(sent, fmt.Sprintf("%d calls of second %d", tally.Tally.Answered(), tally.Second))
			}
			sent = append(sent, fmt.Sprint(len(batch.Records)))
		}
		for range 4 {
			time.Sleep(400 * time.Millisecond)
			r.Begin(first)
			r.End(first, &agents.Call{Op: fabric.OpGet})
			note(r.TakeWholeSeconds())
		}
		note(r.Take())
		if got := strings.Join(sent, ", "); got != "1, 1, 2 calls of second 0, 1, 1, 2 calls of second 1, 0" {
			t.Error(got)
		}
	})
}
