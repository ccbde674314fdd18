package templated

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/custom"
)

var run = fabric.Run{ID: "r1", Lease: 1500 * time.Millisecond}

func call(name Name, text string) Call {
	template, err := Parse(name, text)
	if err != nil {
		panic(err)
	}
	return Call{Templates: []Template{template}}
}

func queue() Spec {
	return Spec{
		Calls: map[Name]Call{
			Create: call(Create, "{run} {key}"), ClaimNext: call(ClaimNext, "{lease_ms}"),
			Complete: call(Complete, "{id} {token}"), Get: call(Get, "{id}"), List: call(List, ""),
		},
		Defaults: custom.Reading{
			Refused: custom.Rules{"409", "error.code = 'not yours'"}, Empty: custom.Rules{"no task"},
			Missing: custom.Rules{"404 and says no such"}, Failed: custom.Rules{"503 and has retry"},
			Answer: custom.Paths{ID: "task.id", Key: "task.key", Token: "token", Status: "state", Holder: "by", Deadline: "until", Lease: "ttl"},
		},
		Statuses: map[string]string{"Running": "claimed"},
	}
}

// canned is a transport with one reply.
type canned struct {
	reply Reply
	sent  Values
}

func (c *canned) Call(_ context.Context, _ Name, values *Values) (Reply, error) {
	c.sent = *values
	return c.reply, nil
}
func (*canned) Quote(text string) string { return strings.TrimSpace(text[:min(len(text), 200)]) }
func (*canned) Close() error             { return nil }

func answering(t testing.TB, spec Spec, status int, body string) (lister, *canned) {
	t.Helper()
	compiled, err := spec.Compile()
	if err != nil {
		t.Fatal(err)
	}
	transport := &canned{reply: Reply{Status: status, Body: body, Aside: status >= 500}}
	if status >= 300 {
		transport.reply.Err = errors.New("bad status")
	}
	return compiled.Client(transport, run, fabric.Agent{Name: "c1.a1"}).(lister), transport
}

func TestOutcomes(t *testing.T) {
	for _, test := range []struct {
		name   Name
		status int
		body   string
		want   fabric.Outcome
	}{
		{Complete, 200, ``, fabric.OK},
		{Complete, 409, `<html>`, fabric.Refused},
		{Complete, 200, "\uFEFF" + `{"error": {"code": "not yours"}}` + "\r\n", fabric.Refused},
		{Complete, 422, `{"error": {"code": "not yours"}}`, fabric.Refused},
		{Complete, 500, `{"error": {"code": "not yours"}}`, fabric.Unknown},
		{Complete, 200, `{"error": {"code": "not y`, fabric.Unknown},
		{Complete, 200, `<html>Please log in</html>`, fabric.Unknown},
		{Complete, 200, strings.Repeat("[", MaxReply), fabric.Unknown},
		{Complete, 503, `{"retry": true}`, fabric.Failed},
		{Complete, 503, `{"retry": false}`, fabric.Unknown},
		{ClaimNext, 200, `{"task": null}`, fabric.Empty},
		{ClaimNext, 204, ``, fabric.Empty},
		{ClaimNext, 404, `{}`, fabric.Unknown},
		{ClaimNext, 409, `{}`, fabric.Unknown},
		{ClaimNext, 200, `oops`, fabric.Unknown},
		{ClaimNext, 200, `{"task": {"id": 1}}`, fabric.Unknown},
		{ClaimNext, 200, `{"task": {"id": {}}, "token": 1}`, fabric.Unknown},
		{ClaimNext, 200, `{"task": {"id": 1}, "token": 1, "until": 30}`, fabric.Unknown},
		{ClaimNext, 200, `{"task": {"id": 1}, "token": 1, "ttl": "NaN"}`, fabric.Unknown},
		{Get, 404, `no such job`, fabric.OK},
		{Get, 404, `page not found`, fabric.Unknown},
		{Get, 200, `{"state": "snoozed"}`, fabric.Unknown},
		{Create, 201, `{}`, fabric.Unknown},
		{Release, 200, ``, fabric.Failed},
	} {
		client, _ := answering(t, queue(), test.status, test.body)
		if _, err := client.call(t.Context(), test.name, Values{}); fabric.OutcomeOf(err) != test.want {
			t.Errorf("%s answered %d %.40s: %v (%v), want %v", test.name, test.status, test.body, fabric.OutcomeOf(err), err, test.want)
		}
	}
}

func TestEachEmptyAnswerIsQuotedAsItCame(t *testing.T) {
	client, transport := answering(t, queue(), 200, "")
	transport.reply.Unit = "HTTP"
	for _, body := range []string{`{"task":null}`, `{"task":null}`, `{"paused":true}`} {
		transport.reply.Body = body
		if _, err := client.ClaimNext(t.Context(), run.Lease); fmt.Sprint(err) != "nothing to claim: HTTP 200: "+body {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func TestOKRules(t *testing.T) {
	spec := queue()
	spec.Defaults.OK = custom.Rules{"done == true", "410"}
	for _, test := range []struct {
		status int
		body   string
		ok     bool
	}{{200, `{"done": true}`, true}, {200, `{"done": false}`, false}, {400, `{"done": true}`, false}, {410, ``, true}} {
		client, _ := answering(t, spec, test.status, test.body)
		if _, err := client.Complete(t.Context(), fabric.Lease{}); (err == nil) != test.ok {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestGrantIsReadExactly(t *testing.T) {
	client, _ := answering(t, queue(), 200,
		`{"task": {"id": 9007199254740993, "key": "job leasesoak-r1-42: text"}, "token": "a\u00e9", "until": 1800000000.25, "ttl": 2.5}`)
	got, err := client.ClaimNext(t.Context(), run.Lease)
	want := fabric.Answer{
		Task:  fabric.Task{ID: "9007199254740993", Key: fabric.Key{Run: "r1", Number: 42}},
		Token: "aé", Lease: 2500 * time.Millisecond, Deadline: time.UnixMilli(1800000000250), DeadlineStep: 10 * time.Millisecond, Request: 1,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestDeadlineStandsForItsCoarsestRounding(t *testing.T) {
	for text, step := range map[string]time.Duration{
		`1800000000`: time.Second, `1800000000000`: time.Second, `1800000000001`: time.Millisecond,
		`"2027-01-15T08:00:00.000Z"`: time.Second, `"2027-01-15 09:00:00.000001+01:00"`: time.Microsecond,
	} {
		client, _ := answering(t, queue(), 200, `{"state": "RUNNING", "by": "c1.a2", "until": `+text+`}`)
		got, err := client.Get(t.Context(), fabric.Task{})
		if err != nil || got.Deadline.Unix() != 1800000000 || got.DeadlineStep != step || got.Holder != "c1.a2" {
			t.Errorf("%s: %+v, %v", text, got, err)
		}
	}
}

func TestListKeepsTheUnfinishedAndTheForeign(t *testing.T) {
	client, _ := answering(t, queue(), 200, `[{"task": {"id": 1}, "state": "open"}, {"task": {"id": 2}, "state": "completed"}]`)
	got, err := client.List(t.Context())
	if want := []fabric.Answer{{Task: fabric.Task{ID: "1"}, Status: fabric.StatusOpen}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	client, _ = answering(t, queue(), 200, `{"jobs": []}`)
	if _, err := client.List(t.Context()); err == nil {
		t.Error("a reply with no array was read as an empty queue")
	}
}

func TestProfileStatesTheLeaseThatIsAskedFor(t *testing.T) {
	for want, change := range map[time.Duration]func(*Spec){
		1500 * time.Millisecond: func(*Spec) {},
		2 * time.Second:         func(s *Spec) { s.Calls[Heartbeat] = call(Heartbeat, "{id} {token} {LEASE_SECONDS}") },
		30 * time.Second:        func(s *Spec) { s.FixedLease = 30 * time.Second },
	} {
		spec := queue()
		change(&spec)
		client, transport := answering(t, spec, 204, "")
		_, _ = client.ClaimNext(t.Context(), run.Lease)
		profile := client.fabric.Profile(run, false)
		if profile.Lease != want || transport.sent.Lease != want || !profile.Tokens ||
			profile.Offers(client, fabric.OpRelease) || !profile.Offers(client, fabric.OpGet) {
			t.Errorf("asked for %s with %+v, want %s", transport.sent.Lease, profile, want)
		}
	}
}

func TestSpecsThatWouldBeMisjudgedAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Spec){
		"complete is missing":        func(s *Spec) { delete(s.Calls, Complete) },
		"claim is missing":           func(s *Spec) { s.Items = []string{"a"} },
		"must store {key}":           func(s *Spec) { s.Calls[Create] = call(Create, "{payload}") },
		"must present {token}":       func(s *Spec) { s.Calls[Complete] = call(Complete, "{id}") },
		"must name the task":         func(s *Spec) { s.Calls[Get] = call(Get, "") },
		"{token} needs answer.token": func(s *Spec) { s.Defaults.Answer.Token = "" },
		"own length as fixed_lease":  func(s *Spec) { s.Calls[ClaimNext] = call(ClaimNext, "") },
		"cannot be negative":         func(s *Spec) { s.FixedLease = -time.Second },
		"refused is missing":         func(s *Spec) { s.Defaults.Refused = nil },
		"empty is missing":           func(s *Spec) { s.Defaults.Empty = nil },
		"answer.key is missing":      func(s *Spec) { s.Defaults.Answer.Key = "" },
		"dots alone":                 func(s *Spec) { s.Defaults.Answer.ID = "$.jobs[0].id" },
		`"conflict" is not a rule`:   func(s *Spec) { s.Defaults.Refused = custom.Rules{"conflict"} },
		`"a != b" is not a rule`:     func(s *Spec) { s.Defaults.Refused = custom.Rules{"a != b"} },
		"statuses.x":                 func(s *Spec) { s.Statuses["x"] = "" },
		"cannot turn out empty":      func(s *Spec) { s.Calls[List] = Call{Reading: custom.Reading{Empty: custom.Rules{"204"}}} },
	} {
		spec := queue()
		spoil(&spec)
		if _, err := spec.Compile(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, text := range []string{"{idd}", "{token}", "{{id}}"} {
		if _, err := Parse(Get, text); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func TestEchoedSecretsAreHidden(t *testing.T) {
	t.Setenv("DESCRIBED_TEST_SECRET", "hunter2")
	spec := queue()
	spec.Calls[Get] = call(Get, "{id}?key=hunter2")
	client, _ := answering(t, spec, 400, "bad key hunter2")
	if _, err := client.Get(t.Context(), fabric.Task{}); fmt.Sprint(err) != "bad status: bad key ***" {
		t.Error(err)
	}
}
