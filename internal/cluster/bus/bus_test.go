package bus

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/record"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// connectToNew starts the system's NATS, which on Debian 12 is the oldest that a run accepts.
func connectToNew(t *testing.T, maxPayload int) (*Bus, error) {
	program := testenv.Program(t, "apt-get install nats-server", "nats-server", "/usr/sbin/nats-server")
	dir, address := t.TempDir(), testenv.FreeAddress(t)
	config := filepath.Join(dir, "nats.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, "listen: %q\nmax_payload: %d\njetstream { store_dir: %q }\n", address, maxPayload, dir), 0o600); err != nil {
		t.Fatal(err)
	}
	server := exec.CommandContext(t.Context(), program, "-c", config)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		bus, err := Connect(Access{URL: address})
		if err == nil {
			t.Cleanup(bus.Close)
		}
		if err == nil || errors.Is(err, ErrTooLarge) || time.Since(began) > time.Minute {
			return bus, err
		}
	}
}

func TestAServerWithTinyMessagesIsRefused(t *testing.T) {
	if _, err := connectToNew(t, 4096); !errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), "4096") {
		t.Fatalf("got %v", err)
	}
}

func TestAPlanOfAnySizeArrives(t *testing.T) {
	run := must(connectToNew(t, leastPayload)).Run("plan")
	want := Plan{Source: history.Source{Cohort: 3, Incarnation: 1}, Cohorts: 4, Scenario: bytes.Repeat([]byte("scenario\n"), 100_000)}
	for i := range 12_000 {
		want.Profile.Items = append(want.Profile.Items, fmt.Sprintf("<item>-%036d", i))
	}
	fault := &faults.Planned{Index: 7, Served: make([]time.Duration, 50_000)}
	defer must(run.ServeCohorts(want, func(Join) (history.Source, error) { return want.Source, nil }, func(Renewal) Permit { return Permit{Fault: fault} }))()

	got := must(run.Join(t.Context(), Join{Cohort: 3}))
	if got.Source != want.Source || !bytes.Equal(got.Scenario, want.Scenario) || !reflect.DeepEqual(got.Profile.Items, want.Profile.Items) {
		t.Error("the plan changed on its way")
	}
	if permit := must(run.Renew(t.Context(), Renewal{})); permit.Fault.Index != 7 || len(fault.Served) == 0 {
		t.Errorf("got %+v", permit.Fault)
	}
}

func publish(t *testing.T, run Run, envelope Envelope) int {
	messages := must(run.Pack(envelope))
	for _, message := range messages {
		if err := run.Publish(t.Context(), message); err != nil {
			t.Fatal(err)
		}
	}
	return len(messages)
}

func TestALargeBatchArrivesWholeAndPromisesLast(t *testing.T) {
	run := must(connectToNew(t, leastPayload)).Run("batch")
	stream := must(run.OpenStream(t.Context(), 0))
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

	parts := publish(t, run, sent)
	var records []history.Record
	for i := range uint64(parts) {
		part, _, err := stream.Next(t.Context(), i, nil)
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
	if _, err := run.Pack(sent); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a record larger than a message: %v", err)
	}
}

func TestAStreamGoesOnAfterTheJudgesPosition(t *testing.T) {
	run := must(connectToNew(t, leastPayload)).Run("lost")
	// First the stream is gone, and then it has lost its end.
	for _, position := range []uint64{40, 90} {
		stream := must(run.OpenStream(t.Context(), position))
		publish(t, run, Envelope{Sequence: position})
		if got, at, err := stream.Next(t.Context(), position, nil); err != nil || got.Sequence != position || at != position+1 {
			t.Errorf("after %d came batch %d at %d (%v)", position, got.Sequence, at, err)
		}
	}
}
