package reference

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
)

// client posts straight to a handler.
type client struct {
	t       testing.TB
	handler http.Handler
	header  http.Header
	// meta is the members of params._meta.
	meta string
}

func start(t testing.TB, options Options) (*Server, client) {
	server, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	return server, client{t: t, handler: server.Handler(), header: http.Header{}}
}

func (c client) with(name, value string) client {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

func (c client) post(method, tool, params string) *httptest.ResponseRecorder {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s"_meta":{%s}}}`, method, params, c.meta)
	request, reply := httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(body)), httptest.NewRecorder()
	request.Header = c.header.Clone()
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	request.Header.Set("Mcp-Method", method)
	request.Header.Set("Mcp-Name", tool)
	c.handler.ServeHTTP(reply, request)
	return reply
}

func (c client) legacy(name string) client {
	reply := c.post("initialize", "", fmt.Sprintf(`"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":%q,"version":"1"},`, name))
	return c.with("Mcp-Session-Id", reply.Header().Get("Mcp-Session-Id")).with("Mcp-Protocol-Version", "2025-11-25")
}

func (c client) modern(name string) client {
	c.meta = fmt.Sprintf(`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},`+
		`"io.modelcontextprotocol/clientInfo":{"name":%q,"version":"1"}`, name)
	return c.with("Mcp-Protocol-Version", "2026-07-28")
}

func (c client) try(tool, arguments string) gjson.Result {
	return gjson.Get(c.post("tools/call", tool, fmt.Sprintf(`"name":%q,"arguments":%s,`, tool, arguments)).Body.String(), "result")
}

func (c client) call(tool, arguments string) gjson.Result {
	c.t.Helper()
	result := c.try(tool, arguments)
	if !result.Exists() || result.Get("isError").Bool() {
		c.t.Fatalf("%s: %s", tool, result)
	}
	return gjson.Parse(result.Get("content.0.text").Str)
}

func (c client) refused(tool, arguments, words string) {
	c.t.Helper()
	if result := c.try(tool, arguments); !result.Get("isError").Bool() || !strings.Contains(result.Get("content.0.text").Str, words) {
		c.t.Errorf("%s %s gave %s, want a refusal with %q", tool, arguments, result, words)
	}
}

func (c client) is(answer gjson.Result, path, want string) {
	c.t.Helper()
	if got := answer.Get(path).String(); got != want {
		c.t.Errorf("%s is %s, want %s, in %s", path, got, want, answer)
	}
}

func (c client) claimNew() gjson.Result {
	id := c.call("create_task", `{"title":"title","body":"body"}`).Get("task.id").Raw
	c.call("admit_task", `{"id":`+id+`}`)
	return c.call("claim_next", `{"lease_seconds":1}`)
}

func inVirtualTime(t *testing.T, options Options, play func(*Server, client)) {
	synctest.Test(t, func(t *testing.T) { play(start(t, options)) })
}

func TestWhoTheHolderIs(t *testing.T) {
	inVirtualTime(t, Options{}, func(_ *Server, c client) {
		named := c.with("X-Agent", "header")
		for want, caller := range map[string]client{"Old 1": named.legacy("Old 1"), "New 2": named.modern("New 2"), "header": named, sharedHolder: c} {
			c.is(caller.claimNew(), "task.holder", want)
		}
	})
}

func TestDialects(t *testing.T) {
	for name, want := range map[string]string{"": `["title",1]`, "v1": `["title"]`, "V2": `["body",1]`} {
		inVirtualTime(t, Options{Dialect: name}, func(_ *Server, c client) {
			time.Sleep(1500 * time.Microsecond)
			answer := c.claimNew()
			c.is(answer, "[task.title,task.spec.body,generation]", want)
			c.is(answer, "lease_until", "2000-01-01T00:00:01.001500Z")
		})
	}
}

func TestTheRequestLifetimeIsDeclaredAndEnforced(t *testing.T) {
	inVirtualTime(t, Options{}, func(_ *Server, c client) {
		var declared fabric.Guarantees
		err := declared.UnmarshalJSON([]byte(gjson.Get(c.post("tools/list", "", "").Body.String(), "result._meta."+metaGuarantees).Raw))
		if err != nil || declared != (fabric.Guarantees{Admission: true, RequestLifetime: 2 * time.Second}) {
			t.Errorf("declared %+v, %v", declared, err)
		}
		stamped := c
		stamped.meta = fmt.Sprintf("%q:%s", metaSent, c.try("get_task", `{"id":"none"}`).Get("_meta."+metaNow).Raw)
		time.Sleep(2 * time.Second)
		stamped.call("create_task", `{"title":"in time","body":""}`)
		time.Sleep(time.Microsecond)
		stamped.refused("create_task", `{"title":"late","body":""}`, "not allowed: ")
		c.is(c.call("list_tasks", `{}`), "tasks.#.title", `["in time"]`)
	})
}

func TestEveryListThatIsAnsweredIsDeclared(t *testing.T) {
	_, c := start(t, Options{})
	c = c.modern("a")
	declared := gjson.Get(c.post("server/discover", "", "").Body.String(), "result.capabilities")
	for _, kind := range []string{"tools", "resources", "prompts"} {
		if answered := c.post(kind+"/list", "", "").Code == http.StatusOK; answered != declared.Get(kind).Exists() {
			t.Errorf("%s/list answered: %t; declared: %s", kind, answered, declared)
		}
	}
}

func TestBadArguments(t *testing.T) {
	inVirtualTime(t, Options{}, func(_ *Server, c client) {
		c.refused("create_task", `{"title":"a","body":null}`, "body is required")
		c.refused("claim_next", `{"lease_seconds":"long"}`, "schema")
		c.refused("list_tasks", `{"status":"done"}`, "proposed, admitted, claimed, completed, invalidated")
		c.refused("get_task", `{"id":"t9-9"}`, "not found")
		c.refused("write", `{"body":"a","classification":"top"}`, "public, internal, restricted")
		note := c.call("write", `{"body":"a"}`).Get("id").Raw
		c.refused("complete", `{"id":`+c.claimNew().Get("task.id").Raw+`,"handoff":`+note+`}`, "another type")
	})
}

func TestFamiliesOfTasks(t *testing.T) {
	inVirtualTime(t, Options{}, func(_ *Server, c client) {
		c.claimNew()
		c.claimNew()
		c.is(c.call("fan_out", `{"id":"t1-1","tasks":[{"title":"x","body":""},{"title":"y","body":""}]}`), "tasks.#.status", `["proposed","proposed"]`)
		c.refused("retry_task", `{"id":"t1-3"}`, "is proposed")
		c.call("invalidate_task", `{"id":"t1-3","reason":"wrong"}`)
		c.refused("fan_out", `{"id":"t1-3","tasks":[{"title":"z"}]}`, "is invalidated")
		c.is(c.call("retry_task", `{"id":"t1-3"}`), "task.[title,parent]", `["x","t1-3"]`)
		c.is(c.call("task_tree", `{"id":"t1-1"}`), "tasks.#.id", `["t1-1","t1-3","t1-4","t1-5"]`)
	})
}

func TestCapacityIsConcurrencyOverServiceTime(t *testing.T) {
	inVirtualTime(t, Options{ServiceTime: 10 * time.Millisecond, Concurrency: 4}, func(_ *Server, c client) {
		var served atomic.Int64
		var callers sync.WaitGroup
		began := time.Now()
		for range 20 {
			callers.Go(func() {
				for range 10 {
					c.call("claim_next", `{}`)
					served.Add(1)
					// A caller that wakes late must cost no capacity.
					time.Sleep(3 * time.Millisecond)
				}
			})
		}
		callers.Wait()
		if took := time.Since(began); served.Load() != 200 || took != 503*time.Millisecond {
			t.Errorf("%d calls at 400 a second took %s", served.Load(), took)
		}
	})
}

func TestAnOverloadIsShedWithoutUsingCapacity(t *testing.T) {
	inVirtualTime(t, Options{ServiceTime: time.Second, Concurrency: 1}, func(_ *Server, c client) {
		for range 2 {
			go c.call("claim_next", `{}`)
		}
		synctest.Wait()
		c.refused("claim_next", `{}`, "not allowed: ")
		time.Sleep(time.Second)
		c.call("claim_next", `{}`)
	})
}

func TestSlowLeakKeepsGrowing(t *testing.T) {
	inVirtualTime(t, Options{Flaws: []string{"slow-leak"}}, func(server *Server, c client) {
		var last time.Duration
		for i := range 20 {
			began := time.Now()
			c.call("claim_next", `{}`)
			if time.Since(began) <= last || len(server.leak.objects) != i+1 {
				t.Fatalf("call %d took %s after %s, with %d objects", i, time.Since(began), last, len(server.leak.objects))
			}
			last = time.Since(began)
		}
	})
}

func TestBadOptions(t *testing.T) {
	for want, options := range map[string]Options{
		"did you mean": {Flaws: []string{"blind-rep"}}, "data folder": {Flaws: []string{"volatile-create"}},
		"v1 or v2": {Dialect: "v3"}, "without a service time": {Concurrency: 2}, "request lifetime": {ServiceTime: time.Minute},
	} {
		if _, err := New(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheOperatorMustBeOnLoopback(t *testing.T) {
	_, c := start(t, Options{})
	for addresses, want := range map[[2]string]int{
		{"127.0.0.1:1", "localhost:2"}: http.StatusOK,
		{"192.0.2.1:1", "localhost:2"}: http.StatusForbidden,
		{"127.0.0.1:1", "example.com"}: http.StatusForbidden,
	} {
		request, reply := httptest.NewRequest(http.MethodPost, "/operator/reindex", strings.NewReader("null")), httptest.NewRecorder()
		request.RemoteAddr, request.Host = addresses[0], addresses[1]
		if c.handler.ServeHTTP(reply, request); reply.Code != want {
			t.Errorf("%v got %d", addresses, reply.Code)
		}
	}
}

func BenchmarkHeartbeat(b *testing.B) {
	for era, begin := range map[string]func(client, string) client{"legacy": client.legacy, "modern": client.modern} {
		b.Run(era, func(b *testing.B) {
			_, c := start(b, Options{})
			c = begin(c, "a")
			arguments := `{"id":` + c.claimNew().Get("task.id").Raw + `}`
			b.ReportAllocs()
			for b.Loop() {
				c.call("heartbeat", arguments)
			}
		})
	}
}
