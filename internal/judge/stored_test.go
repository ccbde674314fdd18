package judge

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/mcp"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/dev/fixtures"
	"github.com/leasesoak/leasesoak/internal/dev/testnats"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/judge/evidence"
	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/load/cohort"
	"github.com/leasesoak/leasesoak/internal/load/protocol"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/sys/versioned"
)

// NoObserver looks at nothing.
type NoObserver struct{}

func (NoObserver) ObserveSecond(*latency.Second) {}
func (NoObserver) ObserveReport(check.Report)    {}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// killedRun returns the judge's settings for a copy of a killed run, with its stream on a NATS.
func killedRun(t *testing.T, format string) Config {
	dir := fixtures.Unpack(t, format+"/killed")
	id := gjson.GetBytes(must(os.ReadFile(filepath.Join(dir, "run.json"))), "id").Str
	return Config{
		Dir: dir, Channel: testnats.ConnectAt(t, filepath.Join(dir, "servers", "nats"), 0).Channel(id),
		Scenario: must(scenario.Load(filepath.Join(dir, "scenario.yaml"), nil, []scenario.Driver{scenario.NewDriver("mcp", mcp.New, "http")})),
		Observer: NoObserver{}, TargetMemory: func() uint64 { return 0 },
	}
}

// Every call is both recorded and measured, so a field that a migration dropped shows as a difference.
func TestAKilledRunKeepsEveryCallInItsCheckpointAndItsStream(t *testing.T) {
	for _, format := range []string{"v1", "v2", "v3"} {
		j, _, err := restore(t.Context(), killedRun(t, format))
		if err != nil {
			t.Fatal(err)
		}
		position := j.position
		for err == nil {
			err = j.catchUp(t.Context(), true)
		}
		if !errors.Is(err, bus.ErrCaughtUp) || j.position == position {
			t.Fatalf("%s: read from %d to %d: %v", format, position, j.position, err)
		}
		if err := errors.Join(j.release(j.merger.lastCallEnd()+time.Second), j.endLoad(), j.evidence.Finish()); err != nil {
			t.Fatal(err)
		}
		found := j.snapshot()
		var timed uint64
		for _, calls := range j.meter.total.Calls {
			timed += calls.Response.Count()
		}
		if found.Calls == 0 || found.Calls != j.meter.calls() || found.Calls != timed || found.ViolatingTasks > 0 || len(found.Incidents) > 0 {
			t.Errorf("%s: %d calls recorded, %d counted and %d timed, with %+v", format, found.Calls, j.meter.calls(), timed, found.Incidents)
		}
		terms := j.terms
		if !reflect.DeepEqual(terms.Load, cohort.LoadOf(j.config.Scenario, time.Second)) || terms.Cohorts != 1 || !terms.Header.Complete ||
			!terms.Profile.Tokens || !terms.Profile.Guarantees.Admission || len(terms.Profile.Learned) == 0 || j.monitor.health.Good == 0 {
			t.Errorf("%s: %+v, %+v", format, terms, j.monitor.health)
		}
	}
}

func TestFormatOneKeepsTheCallsThatTheDriverLacked(t *testing.T) {
	// These are the field names of format 1, spelled out apart from the migration's.
	type header struct{ Lacks []uint8 }
	type terms struct{ Header, Profile header }
	type state struct{ Terms terms }
	var data bytes.Buffer
	lacks := header{[]uint8{1, 4}}
	if err := gob.NewEncoder(&data).Encode(struct{ State state }{state{terms{lacks, lacks}}}); err != nil {
		t.Fatal(err)
	}
	saved, _, err := decodeV1(data.Bytes())
	got := saved.Terms
	if err != nil || got.Header.Has(fabric.OpAdmit) || got.Header.Has(fabric.OpHeartbeat) || !got.Header.Has(fabric.OpGet) ||
		!slices.Equal(got.Profile.Lacks, []fabric.Op{fabric.OpAdmit, fabric.OpHeartbeat}) {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestALaterFormatIsRefusedByName(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, checkpointName), []byte(`{"format":4,"terms":[]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Resume(t.Context(), Config{Dir: dir}, false); err == nil || !strings.Contains(err.Error(), "format 4") {
		t.Errorf("got %v", err)
	}
}

// fill gives every field a value of its own, apart from those in keep, which it leaves alone.
func fill(v reflect.Value, next *int, keep ...string) {
	*next++
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !slices.Contains(keep, field.Name) {
				fill(value, next, keep...)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), next, keep...)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), next, keep...)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, next)
		fill(value, next, keep...)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString(strconv.Itoa(*next))
	case reflect.Uint8:
		// It is a call or an outcome.
		v.SetUint(1)
	default:
		v.Set(reflect.ValueOf(*next).Convert(v.Type()))
	}
}

func TestEveryStoredFieldComesBackFromTheJudgesParts(t *testing.T) {
	var saved storedJudge
	fill(reflect.ValueOf(&saved).Elem(), new(int), "Header", "Profile", "Gate", "Timeline", "Offset", "Flood", "Counts")
	saved.Format, saved.Merger.OpenEvent = checkpointFormat, "restart"
	saved.Incidents.Fault.Fault.Lane = 0
	saved.Merger.Waiting = history.AppendRecords(nil, []history.Record{{Event: history.Gap, End: time.Second}})
	saved.Terms.Load.Phases = append(saved.Terms.Load.Phases, storedPhase{Flood: true})
	config := Config{Dir: t.TempDir(), Channel: testnats.Connect(t, 0).Channel("r"), Scenario: new(scenario.Scenario)}
	j := must(assemble(t.Context(), config, saved, func(options evidence.Options) (*evidence.Log, error) {
		return evidence.Create(config.Dir, history.Header{}, options)
	}))
	got := checkpointOf(t, j)
	saved.Taken, saved.Meter.Gate, saved.Meter.Timeline, saved.Meter.Log.Offset = got.Taken, got.Meter.Gate, got.Meter.Timeline, got.Meter.Log.Offset
	if got, want := must(json.Marshal(got)), must(json.Marshal(saved)); !bytes.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func checkpointOf(t *testing.T, j *Judge) (saved storedJudge) {
	if err := j.checkpoint(t.Context()); err != nil {
		t.Fatal(err)
	}
	must(versioned.Decode(must(os.ReadFile(filepath.Join(j.config.Dir, checkpointName))), checkpointFormat, &saved))
	return saved
}

// A new call, or a renamed field in memory, must not change what is stored.
func TestFormatTwoIsWrittenAsItWasStored(t *testing.T) {
	config := killedRun(t, "v2")
	firstLine := func() string {
		line, _, _ := strings.Cut(string(must(os.ReadFile(filepath.Join(config.Dir, checkpointName)))), "\n")
		// Only the format and the time at which it was taken may differ.
		return strings.Replace(line[len(`{"format":2`):], gjson.Get(line, "taken_ns").Raw, "", 1)
	}
	want := firstLine()
	j, _, err := restore(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	if checkpointOf(t, j); firstLine() != want {
		t.Errorf("got\n%.3000s\nwant\n%.3000s", firstLine(), want)
	}
	for position := j.position; ; {
		message, at, err := j.stream.Next(t.Context(), position)
		if errors.Is(err, bus.ErrCaughtUp) && position > j.position {
			return
		}
		if again := must(protocol.Pack(config.Channel, must(protocol.Unpack(must(message, err), nil)))); !bytes.Equal(again[0], message) {
			t.Fatalf("got\n%.1000q\nwant\n%.1000q", again[0], message)
		}
		position = at
	}
}
