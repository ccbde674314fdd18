package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/leasesoak/leasesoak/fabric"
)

func readAll(text string, memory int) (Header, []Record, error) {
	lines, err := readLines(strings.NewReader(text), memory)
	if err != nil {
		return Header{}, nil, err
	}
	defer lines.Close()
	var all []Record
	err = lines.Replay(func(records []Record, _ time.Duration) error {
		all = append(all, records...)
		return nil
	})
	return lines.Header, all, err
}

func mustRead(t *testing.T, text string) (Header, []Record) {
	t.Helper()
	header, records, err := readAll(text, sortMemory)
	if err != nil {
		t.Fatal(err)
	}
	return header, records
}

func rewrite(text string) (string, error) {
	lines, err := ReadLines(strings.NewReader(text))
	if err != nil {
		return "", err
	}
	defer lines.Close()
	var out bytes.Buffer
	w, err := NewLineWriter(&out, lines.Header)
	err = errors.Join(err, lines.Replay(w.Add), w.Flush())
	return out.String(), err
}

func TestFormatOneStillReads(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	header, records := mustRead(t, string(fixture))
	wantHeader := Header{
		Guarantees: fabric.Guarantees{LateAccepted: true, ExpirySlack: time.Second / 2},
		Origin:     time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), Complete: true, Offers: slices.Delete(slices.Clone(basicOps), 1, 2),
	}
	wantGrant := Record{
		Start: time.Second, End: time.Second + 1, Agent: Source{1, 0}.Agent(2, 0), Task: 1, Op: fabric.OpClaimNext, Outcome: fabric.OK,
		Lease: 2 * time.Second, Token: 7, HasToken: true, Deadline: 3 * time.Second, DeadlineStep: time.Millisecond, Replica: "east",
		Names: &Names{Agent: "c1.a2", Task: `invoice "7"`, Token: "7"},
	}
	if !reflect.DeepEqual(header, wantHeader) || !reflect.DeepEqual(records[1], wantGrant) {
		t.Errorf("read %+v and %+v", header, records[1])
	}
	// The header is written with every guarantee that there is now.
	again, err := rewrite(string(fixture))
	_, calls, _ := strings.Cut(string(fixture), "\n")
	if headerAgain, _ := mustRead(t, again); err != nil || !reflect.DeepEqual(headerAgain, wantHeader) || !strings.HasSuffix(again, "}\n"+calls) {
		t.Errorf("written again as\n%s%v", again, err)
	}
}

const clean = `{"leasesoak_history": 1, "guarantees": {"expiry_slack": "1s"}}
{"agent": "a", "op": "create", "task": "17", "start": 0, "end": 0.1, "outcome": "ok"}
{"agent": "b", "op": "claim", "task": "17", "start": 1, "end": 1.5, "outcome": "ok", "lease": 10, "token": 3}
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	lines := strings.SplitAfter(clean, "\n")
	want, _ := rewrite(clean)
	for name, text := range map[string]string{
		"CRLF":            replace("\n", "\r\n"),
		"BOM":             "\ufeff" + clean,
		"UTF-16":          utf16,
		"blank lines":     "\n \n" + replace("\n", "\n\t\n"),
		"no last newline": strings.TrimSpace(clean),
		"other order":     lines[0] + lines[2] + lines[1],
		"joined files":    lines[0] + lines[2] + "\ufeff" + lines[0] + lines[1],
		"letter case":     replace(`"op": "claim"`, `"Op": "CLAIM"`, `"ok"`, `"OK"`, "guarantees", "Guarantees"),
		"quoted numbers":  replace("1.5", `"1.5"`, `: 10`, `: "10"`, `: 3`, `: "3"`, `: 1,`, `: "1",`),
		"exponents":       replace("0.1", "1e-01", "1.5", "0.15E+1", `"1s"`, "1e+00"),
		"units":           replace(`: 10`, `: "10s"`, `"1s"`, "1"),
		"numbered task":   replace(`"17"`, "17"),
		"nulls":           replace(`"outcome"`, `"holder": null, "event": "", "outcome"`),
		"own keys":        replace(`"op"`, `"trace": {"op": [1]}, "status": 200, "request": "r-1", "op"`, `"guar`, `"note": "x", "guar`),
	} {
		if got, err := rewrite(text); err != nil || got != want || !strings.Contains(got, `"end":1.5,"outcome":"ok","lease":10,"token":3}`) {
			t.Errorf("%s: read as\n%s%v", name, got, err)
		}
	}
}

func TestBadLinesAreNamedWithTheirCause(t *testing.T) {
	for _, c := range []struct {
		old, new string
		line     int
		cause    string
	}{
		{`3}`, `3`, 3, "not one whole JSON object"},
		{`"ok"}` + "\n", `"ok"}`, 2, "not one whole JSON object"},
		{`3}`, "3}\n\n[1]", 5, "a JSON array"},
		{`3}`, "3}\n// done", 4, "not a JSON object"},
		{"\n", "\r", 1, "carriage return"},
		{`"claim"`, `"grab"`, 3, `op "grab" is not one of create`},
		{`"op": "claim"`, `"event": "party"`, 3, "is not one of restart"},
		{`"op": "claim"`, `"event": "gap", "op": "claim"`, 3, "both"},
		{`"op": "claim",`, ``, 3, `"op" is missing`},
		{`"agent": "b",`, ``, 3, `"agent" is missing`},
		{`"task": "17", "start": 1`, `"task": "", "start": 1`, 3, `"task" is missing`},
		{`"end": 1.5,`, ``, 3, `"end" is missing`},
		{`, "outcome": "ok"}`, `}`, 2, `"outcome" is missing`},
		{`"lease": 10,`, ``, 3, `"lease" is missing`},
		{`"create"`, `"get"`, 2, `"status" is missing`},
		{`"ok"}`, `"empty"}`, 2, "does not fit create"},
		{`1.5`, `0.5`, 3, `end "0.5" is before start "1"`},
		{`1.5`, `"2026-03-01T12:00:00Z"`, 3, "mixes dates with numbers"},
		{`1.5`, `"2026-03-01 12:00:00"`, 3, "with a zone"},
		{`1.5`, `"1,5"`, 3, "neither a number"},
		{`1.5`, `1772366400000`, 3, "milliseconds"},
		{`1.5`, `1772366400`, 3, "at most 10 years"},
		{`: 10`, `: -10`, 3, "between zero and"},
		{`: 10`, `: 10, "Lease": 5`, 3, "given twice"},
		{`: 3`, `: [3]`, 3, "string or a number"},
		{`"b"`, "\"\xe9\"", 3, "not UTF-8"},
		{`"b"`, `"` + strings.Repeat("b", maxValueBytes+1) + `"`, 3, "limit of 4096 bytes"},
		{`: 3`, `: 3` + strings.Repeat(" ", maxLineBytes), 3, "limit of 1 MiB"},
		{`: 3`, `: ` + strings.Repeat("[", 20_000), 3, "depth"},
		{`"ok"}`, `"ok", "token": "x"}`, 3, "line 3 is a whole number and that on line 2 is not"},
		{`: 1, "g`, `: 2, "g`, 1, "this leasesoak reads 1"},
		{`expiry_slack`, `slack`, 1, "unknown guarantee"},
		{`guarantees`, `guarantee`, 1, `did you mean "guarantees"`},
		{`"guarantees"`, `"tokens": "opaque", "guarantees"`, 1, "belongs inside"},
		{`"guarantees"`, `"complete": "yes", "guarantees"`, 1, `"complete" cannot be a JSON string`},
		{`3}`, "3}\n" + `{"leasesoak_history": 1}`, 4, "must be the first line"},
	} {
		_, _, err := readAll(strings.Replace(clean, c.old, c.new, 1), sortMemory)
		bad, is := errors.AsType[*LineError](err)
		if !is || bad.Line != c.line || !strings.Contains(err.Error(), c.cause) || len(err.Error()) > 300 {
			t.Errorf("%.40q: got %v, want line %d: %s", c.new, err, c.line, c.cause)
		}
	}
}

func grant(start, rest string) string {
	return `{"agent":"a","op":"claim","task":"t","outcome":"ok","lease":1,"start":` + start + `,"end":` + start + rest + "}\n"
}

func TestTimesCountFromTheEarliestStart(t *testing.T) {
	for _, times := range [][3]string{
		{`"2026-03-01T13:00:02.000000001+01:00"`, `"2026-03-01 12:00:05z"`, `"2026-03-01t12:00:00Z"`},
		{`"2026-03-01T13:00:02.000000001+0100"`, `"2026-03-01 10:00:05-02"`, `"2026-03-01 12:00:00+00"`},
		{"1772366402.000000001", "1772366405", "1772366400"},
	} {
		header, records := mustRead(t, grant(times[0], `,"deadline":`+times[1])+grant(times[2], ""))
		if !header.Origin.Equal(time.Unix(1772366400, 0)) || records[0].Start != 0 ||
			records[1].Start != 2*time.Second+1 || records[1].Deadline != 5*time.Second {
			t.Errorf("%s: read %v, %+v", times, header.Origin, records)
		}
	}
}

func TestTimesWidenToWholeNanoseconds(t *testing.T) {
	_, records := mustRead(t, grant("-0.0000000015", "")+grant("0.0000000015", ""))
	if got := [4]time.Duration{records[0].Start, records[0].End, records[1].Start, records[1].End}; got != [4]time.Duration{-2, -1, 1, 2} {
		t.Error(got)
	}
}

func TestDeadlineStepFollowsItsDigits(t *testing.T) {
	const origin = `{"leasesoak_history":1,"origin":"2026-03-01T12:00:00.123456Z"}` + "\n"
	for deadline, want := range map[string]time.Duration{
		"30": time.Second, "3.0": time.Second, "3.25": 10 * time.Millisecond, "3.1000000000000001": 100 * time.Millisecond,
		"3.1234567": time.Microsecond, `3,"deadline_step":0.001`: time.Millisecond,
		`"2026-03-01T12:00:03.000Z"`: time.Second, `"2026-03-01T12:00:03.251Z"`: time.Millisecond,
	} {
		if _, records := mustRead(t, origin+grant("1", `,"deadline":`+deadline)); records[0].DeadlineStep != want {
			t.Errorf("%s has step %v, want %v", deadline, records[0].DeadlineStep, want)
		}
	}
}

func TestTokens(t *testing.T) {
	pair := func(a, b string) string { return grant("1", `,"token":`+a) + grant("2", `,"token":`+b) }
	header, records := mustRead(t, pair(`"18446744073709551615"`, "7.0"))
	if header.Guarantees.OpaqueTokens || records[0].Token != 1<<64-1 || records[1].Token != 7 {
		t.Errorf("numbers: %+v", records)
	}
	header, records = mustRead(t, pair(`"x"`, `"y"`))
	if !header.Guarantees.OpaqueTokens || records[0].Token == records[1].Token || records[0].TokenText() != "x" {
		t.Errorf("texts: %+v", records)
	}
	_, records = mustRead(t, `{"leasesoak_history":1,"guarantees":{"tokens":"opaque"}}`+"\n"+pair(`"007"`, `"7"`))
	if records[0].Token == records[1].Token {
		t.Error("opaque tokens were compared as numbers")
	}
	if _, err := rewrite(`{"leasesoak_history":1,"guarantees":{"tokens":"increasing"}}` + "\n" + pair(`"x"`, `"y"`)); err == nil {
		t.Error("a promise of order was dropped")
	}
}

func TestSortingOnDiskGivesTheSameHistory(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	random := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	const count, tasks = 3000, 500
	for i := range count {
		fmt.Fprintf(&text, `{"agent":"a","op":"create","task":"t%d","start":%d,"end":999,"outcome":"ok","request":%d}`+"\n", i%tasks, random.IntN(900), i+1)
	}
	_, want := mustRead(t, text.String())
	// So little memory makes more than mergeWidth spills.
	_, got, err := readAll(text.String(), 4000)
	if err != nil || len(got) != count || !reflect.DeepEqual(got, want) {
		t.Fatalf("%d records, %v", len(got), err)
	}
	if !slices.IsSortedFunc(got, func(a, b Record) int { return int(a.Start-b.Start) + int(a.Request) - int(b.Request) }) {
		t.Error("not in order of start, then of line")
	}
	names := map[TaskID]string{}
	for _, r := range got {
		if name, seen := names[r.Task]; seen && name != r.TaskName() || r.Task < 1 || r.Task > tasks {
			t.Fatalf("%s has id %d", r.TaskName(), r.Task)
		}
		names[r.Task] = r.TaskName()
	}
	if _, _, err := readAll(text.String()+"oops", 4000); err == nil {
		t.Error("a bad last line was accepted")
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	t.Setenv("TMPDIR", temporary+"/absent")
	if _, _, err := readAll(text.String(), 4000); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("with nowhere to sort: %v", err)
	}
}

func TestAgentsAreLimited(t *testing.T) {
	table := agentTable{ids: map[string]AgentID{"known": 1}, bytes: maxAgentBytes}
	if _, err := table.id("known"); err != nil {
		t.Error(err)
	}
	if _, err := table.id("another"); err == nil {
		t.Error("a name past the limit was kept")
	}
}

func FuzzReadLines(f *testing.F) {
	fixture, _ := os.ReadFile("testdata/format1.jsonl")
	for _, seed := range []string{string(fixture), clean, grant(`"2026-03-01T12:00:03.251Z"`, `,"token":"x","deadline":"9999-01-01T00:00:00Z"`), grant("1772366400.5", "")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		once, err := rewrite(text)
		if _, bad := errors.AsType[*LineError](err); bad {
			return
		}
		if twice, again := rewrite(once); err != nil || again != nil || twice != once {
			t.Fatalf("written as\n%s%v\nand then as\n%s%v", once, err, twice, again)
		}
	})
}

func TestAHeaderKeepsItsOwnKeysThatResembleNewerOnes(t *testing.T) {
	if header, _ := mustRead(t, `{"leasesoak_history": 1, "orders": 7, "holders": ["a"], "lacks": ["get"]}`); header.Has(fabric.OpGet) || !header.Has(fabric.OpClaim) {
		t.Errorf("read %+v", header)
	}
	if _, err := ReadLines(strings.NewReader(`{"leasesoak_history": 1, "holders": "shared"}`)); err == nil {
		t.Error("a misplaced guarantee was dropped")
	}
}

func TestAnOriginIsReadAsTheDatesOfCallsAre(t *testing.T) {
	file := func(origin string) string {
		return `{"leasesoak_history":1,"origin":` + origin + "}\n" + grant("1", "")
	}
	for _, origin := range []string{`"2026-03-01T12:00:00Z"`, `"2026-03-01 12:00:00+00"`, `"2026-03-01t13:00:00+0100"`} {
		if header, _ := mustRead(t, file(origin)); !header.Origin.Equal(time.Unix(1772366400, 0)) {
			t.Errorf("%s is read as %v", origin, header.Origin)
		}
	}
	for _, origin := range []string{`"2026-03-01 12:00:00"`, `""`, "1772366400"} {
		var header Header
		if err := json.Unmarshal([]byte(`{"origin":`+origin+"}"), &header); err == nil || !strings.Contains(err.Error(), `"origin" is not an RFC 3339 time`) {
			t.Errorf("%s: %v", origin, err)
		}
	}
}
