package mcpwire

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
)

const (
	goodResult = `{"resultType":"complete","content":[{"type":"text","text":"{\"n\":1}"}]}`
	goodReply  = `{"jsonrpc":"2.0","id":"a-1","result":` + goodResult + `}`
	goodEvents = ": hello\r\n\r\ndata:\r\n\r\ndata: {\"jsonrpc\":\"2.0\",\"id\":\"a-1\",\"method\":\"ping\"}\n\n" +
		"event: message\ndata: {\"jsonrpc\":\"2.0\",\r\ndata: \"id\":\"a-1\",\"result\":" + goodResult + "}\r\r"
	jsonType, eventType = "application/json; charset=utf-8", "text/event-stream"
)

func rpcError(code int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":"a-1","error":{"code":%d,"message":"no"}}`, code)
}

func connect(t *testing.T, target fabric.Target) *Session {
	t.Helper()
	dialer, err := NewDialer(target, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(dialer.Close)
	session, err := dialer.Connect(t.Context(), fabric.Agent{Name: "a"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(session.Close)
	return session
}

// connectTo serves a function that is given each request's JSON.
func connectTo(t *testing.T, handle func(http.ResponseWriter, *http.Request, gjson.Result)) *Session {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", jsonType)
		handle(w, r, gjson.ParseBytes(body))
	}))
	t.Cleanup(server.Close)
	return connect(t, fabric.Target{URLs: []string{server.URL}})
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func TestEachDefectOfAReplyIsNamedAndSorted(t *testing.T) {
	edit := func(old, with string) string { return strings.Replace(goodReply, old, with, 1) }
	for _, test := range []struct {
		status          int
		mediaType, body string
		fault           string
		outcome         fabric.Outcome
	}{
		{200, jsonType, goodReply, "", fabric.OK},
		{200, jsonType, edit("a-1", `a\u002d1`), "", fabric.OK},
		{200, eventType, goodEvents, "", fabric.OK},
		{200, eventType, "\ufeffdata:" + goodReply, "", fabric.OK},
		{200, eventType, "data: oops\n\n" + goodEvents, FaultNotJSON, fabric.OK},
		{200, eventType, "event: log\ndata: oops\n\ndata: " + rpcError(CodeInternal) + "\nevent: audit\n\ndata: " + goodReply, "", fabric.OK},
		{200, eventType, "event: error\ndata: " + goodReply + "\n\n", "", fabric.Unknown},
		{200, eventType, "data:\n\n", "", fabric.Unknown},
		{200, "text/plain", goodReply, FaultMediaType, fabric.OK},
		{200, jsonType, "<html>", FaultNotJSON, fabric.Unknown},
		{200, jsonType, goodReply[:len(goodReply)-1], FaultNotJSON, fabric.Unknown},
		{200, jsonType, `{"result":` + strings.Repeat("[", 8<<20), FaultNotJSON, fabric.Unknown},
		{200, jsonType, edit("2.0", "1.0"), FaultVersion, fabric.OK},
		{200, jsonType, edit("a-1", "a-2"), FaultID, fabric.Unknown},
		{200, jsonType, edit(`"id":"a-1",`, ""), FaultID, fabric.Unknown},
		{200, jsonType, edit(`"result"`, `"error":null,"result"`), FaultResultError, fabric.OK},
		{200, jsonType, edit(`"result"`, `"error":{},"result"`), FaultResultError, fabric.Unknown},
		{200, jsonType, `{"jsonrpc":"2.0","id":"a-1"}`, FaultResultError, fabric.Unknown},
		{200, jsonType, edit(`"resultType":"complete",`, ""), FaultResultType, fabric.OK},
		{200, jsonType, edit("complete", "input_required"), "", fabric.Unknown},
		{200, jsonType, edit(`"content":`, `"structuredContent":{"n":1},"other":`), FaultNoContent, fabric.OK},
		{200, jsonType, `{"jsonrpc":"2.0","id":"a-1","error":"no"}`, FaultErrorShape, fabric.Unknown},
		{200, jsonType, rpcError(CodeInternal), "", fabric.Unknown},
		{200, jsonType, strings.Replace(rpcError(CodeInternal), `"a-1"`, "null", 1), FaultID, fabric.Unknown},
		{400, jsonType, strings.Replace(rpcError(CodeParse), `"a-1"`, "null", 1), "", fabric.Failed},
		{200, jsonType, rpcError(CodeHeaderMismatch), FaultStatus, fabric.Failed},
		{400, jsonType, rpcError(CodeHeaderMismatch), "", fabric.Failed},
		{400, jsonType, rpcError(CodeInternal), "", fabric.Unknown},
		{404, jsonType, rpcError(CodeNoMethod), "", fabric.Failed},
		{400, jsonType, goodReply, FaultStatus, fabric.Unknown},
		{500, jsonType, rpcError(CodeNoMethod), FaultStatus, fabric.Unknown},
		{502, "text/html", "<html>", "", fabric.Unknown},
		{307, "text/html", "<html>", "", fabric.Failed},
		{429, jsonType, rpcError(CodeInternal), "", fabric.Failed},
	} {
		session := connectTo(t, func(w http.ResponseWriter, _ *http.Request, _ gjson.Result) {
			w.Header().Set("Content-Type", test.mediaType)
			w.WriteHeader(test.status)
			fmt.Fprint(w, test.body)
		})
		session.version = Modern
		reply, err := session.CallTool(t.Context(), "tool", []byte("{}"))
		if reply.Fault != test.fault || fabric.OutcomeOf(err) != test.outcome || (err == nil && reply.Tool.Payload().Get("n").Int() != 1) {
			t.Errorf("%d %.100s: fault %q, error %v, payload %s", test.status, test.body, reply.Fault, err, reply.Tool.Payload())
		}
	}
}

// FuzzReply holds the parser to encoding/json: what it accepts must be a response to our request.
func FuzzReply(f *testing.F) {
	for _, seed := range []string{goodReply, goodEvents, rpcError(CodeInvalidParams), `{"id":"a-1","result":{"_meta":{"leasesoak/now":1}}}`} {
		f.Add(seed, uint8(3))
	}
	f.Fuzz(func(t *testing.T, body string, stride uint8) {
		var whole, pieces eventScanner
		for end := 0; end < len(body); end += int(stride) + 1 {
			pieces.scan([]byte(body[:end]))
		}
		event := whole.finish([]byte(body))
		if cut := pieces.finish([]byte(body)); cut != event {
			t.Fatalf("found %q in one piece and %q in several", event, cut)
		}
		for _, message := range []string{body, event} {
			reply := Reply{Message: message}
			if reply.read([]byte(`"a-1"`), true, strings.Clone) != nil {
				continue
			}
			reply.readTool()
			var fields map[string]json.RawMessage
			var id string
			if err := json.Unmarshal([]byte(message), &fields); err != nil || json.Unmarshal(fields["id"], &id) != nil || id != "a-1" || fields["result"] == nil {
				t.Fatalf("accepted %q", message)
			}
			if payload := reply.Tool.Payload(); payload.IsObject() && !json.Valid([]byte(payload.Raw)) {
				t.Fatalf("payload %q", payload.Raw)
			}
		}
	})
}
