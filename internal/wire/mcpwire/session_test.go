package mcpwire

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
)

func answer(w http.ResponseWriter, request gjson.Result, result string) {
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, request.Get("id").Raw, result)
}

// legacyServer hands server/discover and tools/call to other, and keeps a list of what it was sent.
func legacyServer(t *testing.T, other func(http.ResponseWriter, *http.Request)) (*Session, func() []string) {
	var mu sync.Mutex
	var seen []string
	session := connectTo(t, func(w http.ResponseWriter, r *http.Request, request gjson.Result) {
		method := request.Get("method").Str
		mu.Lock()
		seen = append(seen, strings.Join(strings.Fields(fmt.Sprint(r.Method, " ", method, " ", r.Header.Get("Mcp-Session-Id"))), " "))
		mu.Unlock()
		switch method {
		case "initialize":
			w.Header().Set("Mcp-Session-Id", "s1")
			answer(w, request, `{"protocolVersion":"2025-06-18"}`)
		case "server/discover", "tools/call":
			other(w, r)
		default:
			w.WriteHeader(http.StatusAccepted)
		}
	})
	return session, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func status(code int) func(http.ResponseWriter, *http.Request) {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func TestTheLegacyEraNeedsPositiveEvidence(t *testing.T) {
	says := func(body string) func(http.ResponseWriter, *http.Request) {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
	}
	for name, test := range map[string]struct {
		discover func(http.ResponseWriter, *http.Request)
		legacy   bool
	}{
		"bad request":    {status(http.StatusBadRequest), true},
		"no such method": {says(rpcError(CodeNoMethod)), true},
		"not listed":     {says(`{"jsonrpc":"2.0","id":"a-1","result":{"supportedVersions":["2025-06-18"]}}`), true},
		"failure":        {status(http.StatusBadGateway), false},
		"unauthorized":   {status(http.StatusUnauthorized), false},
		"garbage":        {says("garbage"), false},
		"silence":        {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, false},
	} {
		session, seen := legacyServer(t, test.discover)
		limit := time.Minute
		if name == "silence" {
			limit = 100 * time.Millisecond
		}
		_, err := session.Negotiate(within(t, limit), "")
		if (err == nil) != test.legacy || slices.Contains(seen(), "POST initialize") != test.legacy || (err == nil && session.Version() != "2025-06-18") {
			t.Errorf("%s: version %q, error %v, after %q", name, session.Version(), err, seen())
		}
	}
}

func TestALostSessionIsNotOpenedAgainAndALiveOneIsDeleted(t *testing.T) {
	for code, want := range map[int][]string{
		http.StatusBadRequest: {"POST tools/call s1"},
		http.StatusNotFound:   {"POST tools/call s1"},
		http.StatusForbidden:  {"POST tools/call s1", "POST tools/call s1", "DELETE s1"},
	} {
		session, seen := legacyServer(t, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "No valid session ID provided", code)
		})
		if _, err := session.Begin(t.Context(), Legacy); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			_, err := session.CallTool(t.Context(), "tool", []byte("{}"))
			if errors.Is(err, fabric.ErrClientLost) == (code == http.StatusForbidden) || errors.Is(err, fabric.ErrUnauthorized) != (code == http.StatusForbidden) {
				t.Errorf("HTTP %d: %v", code, err)
			}
		}
		session.Close()
		if got := seen(); !slices.Equal(got, append([]string{"POST initialize", "POST notifications/initialized s1"}, want...)) {
			t.Errorf("HTTP %d: the server saw %q", code, got)
		}
	}
}

func TestModernRequestsNameTheAgentAndTheirSendTime(t *testing.T) {
	clock := func() int64 { return time.Now().Add(-time.Hour).UnixMicro() }
	session := connectTo(t, func(w http.ResponseWriter, r *http.Request, request gjson.Result) {
		meta := request.Get("params._meta")
		answer(w, request, fmt.Sprintf(`{"_meta":{"leasesoak/now":%d},"structuredContent":{"sent":%d,"saw":%q}}`,
			clock(), meta.Get("leasesoak/sent").Int(), fmt.Sprintln(request.Get("id"), r.Header.Get("X-Agent"),
				meta.Get(`io\.modelcontextprotocol/clientInfo.name`), r.Header.Get("Mcp-Method"), r.Header.Get("Mcp-Name"))))
	})
	session.version = Modern
	began := clock()
	for i := range 2 {
		reply, err := session.CallTool(t.Context(), "tôol", []byte("{}"))
		if want := fmt.Sprintf("a-%d a a tools/call =?base64?dMO0b2w=?=\n", i+1); err != nil || reply.Tool.Payload().Get("saw").Str != want {
			t.Fatalf("the server saw %s, %v", reply.Tool.Payload(), err)
		}
		if sent := reply.Tool.Payload().Get("sent").Int(); (i == 0 && sent != 0) || (i == 1 && (sent < began || sent > reply.serverTime)) {
			t.Errorf("call %d said it was sent at %d, between %d and %d", i+1, sent, began, reply.serverTime)
		}
	}
}

func TestTheServersClockKeepsItsBestBoundUntilItIsSetBack(t *testing.T) {
	var clock serverClock
	at := func(ms int) time.Duration { return time.Duration(ms) * time.Millisecond }
	for _, step := range []struct{ told, sent, received, want int }{
		{5000, 0, 10, 14990}, {5100, 100, 101, 14999}, {5200, 200, 900, 14999}, {2000, 1000, 1001, 10999},
	} {
		clock.observe(int64(step.told)*1000, at(step.sent), at(step.received))
		if got, _ := clock.at(at(10000)); got != int64(step.want)*1000-1 {
			t.Errorf("after %+v: %d", step, got)
		}
	}
}

func TestARawMessageIsSentAndShownAsItIs(t *testing.T) {
	session := connectTo(t, func(w http.ResponseWriter, r *http.Request, request gjson.Result) {
		w.Header().Set("X-Saw", r.Header.Get("Mcp-Method"))
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprint(w, request.Raw)
	})
	reply, err := session.Send(t.Context(), Raw{Header: http.Header{"Mcp-Method": {"wrong"}}, Body: `{"broken`})
	if err != nil || reply.Status != http.StatusTeapot || reply.Header.Get("X-Saw") != "wrong" || reply.Body != `{"broken` {
		t.Fatalf("%+v, %v", reply, err)
	}
}

func TestAnInspectedRequestEndsWhenItIsCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(within(t, time.Hour))
	session := connectTo(t, func(_ http.ResponseWriter, r *http.Request, _ gjson.Result) {
		cancel()
		<-r.Context().Done()
	})
	session.Inspect = true
	if _, err := session.Request(ctx, "ping", "", ""); err == nil || !strings.Contains(err.Error(), "interrupted") {
		t.Fatal(err)
	}
}
