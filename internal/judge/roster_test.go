package judge

import (
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/load/protocol"
	"github.com/leasesoak/leasesoak/internal/load/record"
)

const (
	testTimeout  = time.Second
	testLifetime = 2 * time.Second
)

// testRoster is a roster with a clock that the test sets.
type testRoster struct {
	*roster
	time time.Duration
	sent map[history.Source]uint64
}

func newTestRoster(cohorts int) *testRoster {
	d := &testRoster{time: time.Minute, sent: map[history.Source]uint64{}}
	terms := Terms{Cohorts: cohorts}
	terms.Load.Timeout, terms.Header.Guarantees.RequestLifetime = testTimeout, testLifetime
	d.roster = storedRoster{}.roster(terms, func() time.Duration { return d.time })
	return d
}

func (d *testRoster) admit(t *testing.T, cohort int) history.Source {
	source, err := d.join(protocol.Applicant{Cohort: cohort})
	if err != nil {
		t.Fatal(err)
	}
	return source
}

// report delivers the source's next batch, with a watermark of now.
func (d *testRoster) report(source history.Source) receipt {
	envelope := &protocol.Envelope{Source: source, Sequence: d.sent[source], Batch: record.Batch{Watermark: d.time}}
	d.sent[source]++
	return d.receive(envelope, 0, false)
}

func (d *testRoster) permit(source history.Source) protocol.Permit {
	permit, _ := d.renew(source, true)
	return permit
}

func TestTheBarrierWaitsForEveryCohort(t *testing.T) {
	d := newTestRoster(2)
	first, second := d.admit(t, 1), d.admit(t, 2)
	d.report(first)
	if permit := d.permit(second); permit.Until > 0 {
		t.Errorf("a cohort with no batch in the stream got %+v", permit)
	}
	if permit := d.permit(first); permit.Started || permit.Until != d.time+permitLength {
		t.Errorf("with one of two ready: %+v", permit)
	}
	d.report(second)
	if a, b := d.permit(second), d.permit(first); !a.Started || a.LoadStart <= d.time || a.LoadStart != b.LoadStart {
		t.Errorf("with both ready: %+v and %+v", a, b)
	}
}

func TestAJudgeThatFallsBehindWithholdsPermits(t *testing.T) {
	d := newTestRoster(1)
	source := d.admit(t, 1)
	d.report(source)
	d.time += testTimeout + maxUnreported + permitLength
	if permit := d.permit(source); permit.Until > d.time || permit.Dismissed {
		t.Errorf("while behind: %+v", permit)
	}
	d.report(source)
	if permit := d.permit(source); permit.Until <= d.time {
		t.Errorf("once caught up: %+v", permit)
	}
}

func TestASilentCohortLeavesAGapToItsPermitsEnd(t *testing.T) {
	d := newTestRoster(1)
	source := d.admit(t, 1)
	d.report(source)
	watermark := d.time
	d.time += time.Second
	until := d.permit(source).Until
	d.time += time.Hour
	if losses := d.listen(lostAfter - time.Millisecond); len(losses) > 0 || d.standing().watermark != watermark {
		t.Fatalf("time in which the judge was not listening counted: %+v", losses)
	}
	losses := d.listen(time.Millisecond)
	if len(losses) != 1 || losses[0].from != watermark || losses[0].to != until+testLifetime {
		t.Fatalf("%+v", losses)
	}
	if late := d.report(source); !d.permit(source).Dismissed || late.repeat || late.gapEnd != losses[0].to || d.standing().watermark != d.time {
		t.Errorf("once thawed: %+v, %+v", late, d.standing())
	}
}

func TestAReplacedCohortIsAskedToStop(t *testing.T) {
	d := newTestRoster(1)
	old, successor := d.admit(t, 1), d.admit(t, 1)
	if old == successor || !d.permit(old).Stop || d.permit(successor).Stop {
		t.Errorf("%v has %+v, and %v has %+v", old, d.permit(old), successor, d.permit(successor))
	}
}

func TestRepeatedBatchesAreDroppedAndMissingOnesAreGaps(t *testing.T) {
	d := newTestRoster(1)
	source := d.admit(t, 1)
	d.report(source)
	watermark := d.time
	d.sent[source] = 0
	if !d.report(source).repeat {
		t.Error("a batch was taken twice")
	}
	d.time += time.Second
	d.sent[source]++
	if hole := d.report(source).hole; hole == nil || hole.from != watermark || hole.to != d.time+testLifetime {
		t.Errorf("a missing batch gave %+v", hole)
	}
}
