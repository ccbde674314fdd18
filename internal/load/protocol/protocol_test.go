package protocol

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/dev/testnats"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// leastPayload is the smallest limit on messages that a run accepts.
const leastPayload = 64 << 10

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAPlanOfAnySizeArrives(t *testing.T) {
	channel := testnats.Connect(t, leastPayload).Channel("plan")
	want := Plan{Source: history.Source{Cohort: 3, Incarnation: 1}, Cohorts: 4, Scenario: bytes.Repeat([]byte("scenario\n"), 100_000)}
	for i := range 12_000 {
		want.Profile.Items = append(want.Profile.Items, fmt.Sprintf("<item>-%036d", i))
	}
	inForce := []faults.Planned{{Index: 7, Served: make([]time.Duration, 50_000)}}
	defer must(ServeCohorts(channel, want, func(Applicant) (history.Source, error) { return want.Source, nil }, func(history.Source, bool) Permit { return Permit{Faults: inForce} }))()

	got := must(Join(t.Context(), channel, Applicant{Cohort: 3}))
	if got.Source != want.Source || !bytes.Equal(got.Scenario, want.Scenario) || !reflect.DeepEqual(got.Profile.Items, want.Profile.Items) {
		t.Error("the plan changed on its way")
	}
	if permit := must(Renew(t.Context(), channel, want.Source, true)); permit.Faults[0].Index != 7 || len(inForce[0].Served) == 0 {
		t.Errorf("got %+v", permit.Faults)
	}
}

func publish(t *testing.T, channel bus.Channel, envelope Envelope) int {
	messages := must(Pack(channel, envelope))
	for _, message := range messages {
		if err := channel.Publish(t.Context(), message); err != nil {
			t.Fatal(err)
		}
	}
	return len(messages)
}

func TestALargeBatchArrivesWholeAndPromisesLast(t *testing.T) {
	channel := testnats.Connect(t, leastPayload).Channel("batch")
	stream := must(channel.OpenStream(t.Context(), 0))
	sent := Envelope{Source: history.Source{Cohort: 1}, Sequence: 5, Last: true}
	sent.Watermark, sent.LastError = time.Hour, strings.Repeat("e", 2*leastPayload)
	for i := range 1500 {
		sent.Records = append(sent.Records, history.Record{Task: history.TaskID(i + 1), TargetTask: fmt.Sprintf("%0300d", i)})
	}
	var want, got latency.Tally
	for second := range 2 {
		tally := &latency.Tally{Late: 3}
		for i := range 20_000 {
			tally.Calls[i%3].Service.Record(time.Duration(i*i) * time.Microsecond)
			tally.StartLag.Record(time.Duration(i*i) * time.Microsecond)
		}
		want.Merge(tally)
		sent.Tallies = append(sent.Tallies, record.SecondTally{Second: second, Tally: tally})
	}

	parts := publish(t, channel, sent)
	var records []history.Record
	for i := range uint64(parts) {
		message, _, err := stream.Next(t.Context(), i)
		part := must(Unpack(message, nil))
		if last := int(i) == parts-1; err != nil || part.Sequence != sent.Sequence+i || part.Last != last || (part.Watermark > 0) != last {
			t.Fatalf("part %d of %d has sequence %d, last %v and watermark %v (%v)", i, parts, part.Sequence, part.Last, part.Watermark, err)
		}
		records = append(records, part.Records...)
		for _, second := range part.Tallies {
			got.Merge(second.Tally)
		}
	}
	if !reflect.DeepEqual(records, sent.Records) || !reflect.DeepEqual(got, want) {
		t.Error("the parts do not add up to the batch")
	}

	sent.Records[9].TargetTask = strings.Repeat("x", leastPayload)
	if _, err := Pack(channel, sent); !errors.Is(err, bus.ErrTooLarge) {
		t.Errorf("a record larger than a message: %v", err)
	}
}

func TestACueReachesEveryListenerWhole(t *testing.T) {
	channel := testnats.Connect(t, 0).Channel("cue")
	sender, other := must(Listen(channel)), must(Listen(channel))
	defer sender.Close()
	defer other.Close()
	cue := agents.Cue{From: 1, Op: fabric.OpAdmit, Task: fabric.Task{ID: "t", Key: fabric.Key{Run: "r", Number: math.MaxUint64}}, Rivals: 2, At: 3, Stagger: 4}
	sender.Send(cue)
	Nudge(channel)
	<-other.Nudges()
	if own, others := <-sender.Received(), <-other.Received(); own != cue || others != cue {
		t.Errorf("got %+v and %+v", own, others)
	}
}

// busyEnvelope is a fifth of a second at 20,000 calls a second.
func busyEnvelope() Envelope {
	random, tally := rand.New(rand.NewPCG(1, 1)), new(latency.Tally)
	envelope := Envelope{Source: history.Source{Cohort: 1, Incarnation: 2}, Sequence: 3, Last: true, CPU: 0.5, Batch: record.Batch{
		Watermark: 4, ClockError: 5, Unresolved: 6, LastError: "last", Errors: record.Texts{"error": 7}, WireFaults: record.Texts{"fault": 8},
		Tallies: []record.SecondTally{{Second: 9, Tally: tally}},
	}}
	for i := range 4000 {
		start, took := time.Duration(i)*50*time.Microsecond, time.Duration(random.ExpFloat64()*2000)*time.Microsecond
		op := fabric.Op(i % 6)
		envelope.Records = append(envelope.Records, history.Record{Op: op, Outcome: fabric.OK, Agent: history.AgentID(1 + i%200), Task: history.TaskID(1 + i/6), Start: start, End: start + took})
		tally.Calls[op].Outcomes[fabric.OK]++
		tally.Calls[op].Service.Record(took)
		tally.Calls[op].Response.Record(took + took/8)
		tally.StartLag.Record(took / 8)
	}
	return envelope
}

func TestAnEnvelopeComesBackAsItWas(t *testing.T) {
	sent := busyEnvelope()
	message := must(encode(sent))
	if got := must(Unpack(message, nil)); !reflect.DeepEqual(got, sent) {
		t.Error("it changed")
	}
	for _, damaged := range [][]byte{nil, message[:100], message[:len(message)-1], []byte(`{"format":3}`)} {
		if _, err := Unpack(damaged, nil); !errors.Is(err, ErrUnreadable) {
			t.Errorf("%.20q: %v", damaged, err)
		}
	}
}

func BenchmarkBatch(b *testing.B) {
	envelope := busyEnvelope()
	var inbox []history.Record
	for b.Loop() {
		message := must(encode(envelope))
		inbox = must(Unpack(message, inbox)).Records
		b.ReportMetric(float64(len(message)), "bytes")
	}
}
