package mcp

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

// canned returns a client whose every call gets the same member beside the id.
func canned(t *testing.T, member string) *client {
	target := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, gjson.GetBytes(body, "id").Raw, member)
	}))
	target.Headers = map[string]string{"Authorization": "Bearer swordfish", "X-Network": "Internal"}
	learned := surface{Version: mcpwire.Modern, Tokens: true, Asked: 60, Granted: 60,
		Refusals: []wording{wordingOf("task t9 is held by bob", "t9", "bob"), wordingOf("error 409: no", "t9")},
		Missing:  []wording{wordingOf("t9 not found", "t9")},
	}
	return prepared{driver: newDriver(t, target, Options{Refused: []string{"lease lost"}}), profile: fabric.Profile{Learned: learned.encode()}}.open(t, "a", 0)
}

func toolSays(text string, isError bool) string {
	return fmt.Sprintf(`"result":{"resultType":"complete","isError":%v,"content":[{"type":"text","text":%q}]}`, isError, text)
}

var someTask = fabric.Task{ID: "t1"}

func TestAToolsErrorProvesNothingUnlessItsWordsAreKnown(t *testing.T) {
	for words, want := range map[string]fabric.Outcome{
		"Task t1 is held by agent:7.":                       fabric.Refused,
		"task t1 is held by alice":                          fabric.Refused,
		"error 409: no":                                     fabric.Refused,
		"sorry, swordfish: Lease LOST (3)":                  fabric.Refused,
		"not allowed: quota of swordfish":                   fabric.Failed,
		"Error executing tool complete: not allowed: quota": fabric.Failed,
		"Tool complete not found":                           fabric.Failed,
		"MCP error -32602: Input validation error: id":      fabric.Failed,
		`validating "arguments": id is missing`:             fabric.Failed,
		"error 503: no":                                     fabric.Unknown,
		"task t1 is held by a shard that is moving":         fabric.Unknown,
		"shard 3 is moving":                                 fabric.Unknown,
		"fetch failed":                                      fabric.Unknown,
		"Invalid params":                                    fabric.Unknown,
		"Output validation error: no structured content":    fabric.Unknown,
		"MCP error -32602: Output validation error: task":   fabric.Unknown,
		"audit log: not allowed: quota":                     fabric.Unknown,
		"the webhook's rate limit is reached":               fabric.Unknown,
		"handoff: permission denied":                        fabric.Unknown,
		"":                                                  fabric.Unknown,
	} {
		for _, member := range []string{toolSays(words, true), `"error":{"code":-32602,"message":` + strconv.Quote(words) + `}`} {
			answer, err := canned(t, member).Complete(t.Context(), fabric.Lease{Task: someTask})
			if fabric.OutcomeOf(err) != want || answer.Request != 1 || !strings.HasSuffix(err.Error(), strings.ReplaceAll(words, "swordfish", "***")) {
				t.Errorf("%s: %v, want %s", member, err, want)
			}
		}
	}
	afterCommit := canned(t, `"error":{"code":-32603,"message":"task t1 is held by agent:7"}`)
	if _, err := afterCommit.Complete(t.Context(), fabric.Lease{Task: someTask}); fabric.OutcomeOf(err) != fabric.Unknown {
		t.Errorf("a refusal's words under the code for a failure: %v", err)
	}
}

func TestEveryAnswerButASuccessIsQuoted(t *testing.T) {
	for member, want := range map[string]string{
		toolSays(`{"task":null}`, false):                            `nothing to claim: {"task":null}`,
		toolSays(`{"task":null,"paused":true}`, false):              `nothing to claim: {"task":null,"paused":true}`,
		toolSays(`all fine, swordfish`, false):                      `the answer holds no task: all fine, ***`,
		toolSays(`shard 3 is moving`, true):                         `tool error: shard 3 is moving`,
		`"error":{"code":-32000,"message":"busy","data":"shard 3"}`: `JSON-RPC error -32000: busy: shard 3`,
		`"result":`: `the answer is not JSON-RPC: {"jsonrpc":"2.0","id":"a-1","result":}`,
	} {
		if _, err := canned(t, member).ClaimNext(t.Context(), time.Minute); fmt.Sprint(err) != want {
			t.Errorf("%s: got %q, want %q", member, err, want)
		}
	}
}

func TestOnlyAPlainAnswerProvesAnything(t *testing.T) {
	for member, want := range map[string]fabric.Outcome{
		toolSays(`{"task":null}`, false):                                         fabric.Empty,
		toolSays(`{}`, false):                                                    fabric.Unknown,
		toolSays(`all fine`, false):                                              fabric.Unknown,
		toolSays(`{"task":{"id":"t1","status":"claimed"}}`, false):               fabric.Unknown,
		toolSays(`{"task":{"id":1,"status":"claimed","generation":2}}`, false):   fabric.OK,
		toolSays(`{"task":{"id":"t1","status":"open","generation":3}}`, false):   fabric.Unknown,
		toolSays(`something went wrong`, true):                                   fabric.Unknown,
		`"error":{"code":-32603,"message":"not allowed: but after the commit?"}`: fabric.Unknown,
	} {
		if _, err := canned(t, member).ClaimNext(t.Context(), time.Minute); fabric.OutcomeOf(err) != want {
			t.Errorf("%s: %v, want %s", member, err, want)
		}
	}
	if _, err := canned(t, toolSays(`{"task":{"id":"t2"}}`, false)).Admit(t.Context(), someTask); !errors.Is(err, errOtherTask) {
		t.Errorf("an answer about another task: %v", err)
	}
	duplicate := canned(t, toolSays(`{"task":{"id":"t2","title":"theirs"},"deduplicated":true}`, false))
	if _, err := duplicate.Create(t.Context(), fabric.Key{Run: "r1", Number: 1}, ""); !errors.Is(err, fabric.ErrFailed) {
		t.Errorf("a create that found another's task: %v", err)
	}
	for _, words := range []string{`relation "tasks" does not exist`, "Tool get_task not found", "session not found"} {
		if got, err := canned(t, toolSays(words, true)).Get(t.Context(), someTask); err == nil {
			t.Errorf("%q read as %s", words, got.Status)
		}
	}
}

func TestAGrantThatShowsALaterChangeKeepsOnlyItsOwnToken(t *testing.T) {
	later := `{"task":{"id":"t1","status":"invalidated","generation":3,"lease_until":"2030-01-01T00:00:00Z"},"generation":2}`
	got := must(t)(canned(t, toolSays(later, false)).Claim(t.Context(), someTask, time.Minute))
	if got.Token != "2" || !got.Deadline.IsZero() || got.Task != someTask {
		t.Fatalf("%+v", got)
	}
}

func TestTwoWordsAreOneArgument(t *testing.T) {
	for _, second := range []string{"", "plain", `"é\`} {
		got, want := newCall().words("body", `a"`, second).arguments, newCall().text("body", `a" `+second).arguments
		if string(got) != string(want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPrepareNamesWhatIsWrongWithATarget(t *testing.T) {
	answering := func(status int, body string) fabric.Target {
		return serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }))
	}
	hanging := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	for words, target := range map[string]fabric.Target{
		"connection refused":    {URLs: []string{"http://" + testenv.FreeAddress(t)}},
		"no answer: timed out":  hanging,
		"not JSON-RPC":          answering(http.StatusOK, "<html>"),
		"HTTP 404 Not Found":    answering(http.StatusNotFound, "no such page"),
		"HTTP 401 Unauthorized": answering(http.StatusUnauthorized, "who?"),
		"(exit status 1)":       {Command: []string{"false"}},
	} {
		_, err := newDriver(t, target, Options{}).Prepare(within(t, 3*time.Second), fabric.Run{ID: "r1", Lease: time.Second})
		wantError(t, err, words)
	}
}

func FuzzTaskAnswer(f *testing.F) {
	f.Add(`{"task":{"id":"t1","spec":{"title":"leasesoak-r1-7"},"status":"claimed","lease_until":"2030-01-01T00:00:00.25Z"},"generation":2}`)
	f.Add(`{"task":null}`)
	f.Fuzz(func(t *testing.T, payload string) {
		var view taskView
		view.readAnswer(payload)
		if deadline, step := view.deadline(); deadline.IsZero() && step != time.Second && step != 0 || step > time.Microsecond && !deadline.Truncate(step).Equal(deadline) {
			t.Fatalf("deadline %s in steps of %s", deadline, step)
		}
		if key := view.task().Key; key.Run != "" && !strings.HasPrefix(view.title, "leasesoak-"+key.Run+"-") {
			t.Fatalf("key %v from title %q", key, view.title)
		}
		sent := new(client)
		sent.surface = new(surface)
		call := sent.holding(fabric.Lease{Task: view.task(), Token: view.beside.token})
		if arguments := string(call.arguments) + "}"; !gjson.Valid(arguments) {
			t.Fatalf("the answer made us send %s", arguments)
		}
	})
}
