// Package responder is a correct lease fabric that costs as little as it can,
// so that a benchmark against it measures the generator. It speaks MCP
// over HTTP in two shapes, trusts its clients' JSON, and is fit for nothing else.
package responder

import (
	"errors"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

const (
	requestLifetime = 2 * time.Second

	discovery = `"supportedVersions":["` + mcpwire.Modern + `"],"capabilities":{"tools":{}}`
	noMethod  = `,"error":{"code":-32601,"message":"method not found"`
	toolList  = `"_meta":{"leasesoak/guarantees":{"request_lifetime":"2s"}},` + tools
	tools     = `"tools":[
{"name":"create_task","inputSchema":{"type":"object"}},{"name":"admit_task","inputSchema":{"type":"object"}},
{"name":"claim_next","inputSchema":{"type":"object"}},{"name":"claim","inputSchema":{"type":"object"}},
{"name":"heartbeat","inputSchema":{"type":"object","properties":{"generation":{"type":"integer"}}}},
{"name":"complete","inputSchema":{"type":"object"}},{"name":"release","inputSchema":{"type":"object"}},
{"name":"invalidate_task","inputSchema":{"type":"object"}},{"name":"get_task","inputSchema":{"type":"object"}},
{"name":"list_tasks","inputSchema":{"type":"object"}}]`
)

var errTooOld = errors.New("not allowed: the request is too old")

type responder struct {
	started time.Time

	mu    sync.Mutex
	board board
	// answered counts the tool calls that were not turned down.
	answered uint64
}

func newResponder() *responder {
	return &responder{started: time.Now(), board: board{live: map[uint64]*task{}, queues: map[string]*queue{}}}
}

func (r *responder) now() int64 { return r.started.UnixMicro() + time.Since(r.started).Microseconds() }

func (r *responder) appendAnswered(out []byte) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strconv.AppendUint(out, r.answered, 10)
}

// Serve answers the modern era of MCP at /mcp until the listener is closed. GET /answered gives
// the number of tool calls so far that were not turned down.
func Serve(listener net.Listener) error {
	server := fasthttp.Server{Handler: newResponder().handle, NoDefaultServerHeader: true, ReadBufferSize: 2 << 10, WriteBufferSize: 2 << 10}
	return server.Serve(listener)
}

// call is a request, with the arguments of any tool.
type call struct {
	requestID, method, tool, holder string
	domain, status, title, body     string
	id, generation                  uint64
	seconds, sent                   int64
}

// read takes members by name at any depth, since no two levels share a name but id.
func (c *call) read(object gjson.Result) {
	object.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "params", "arguments", "_meta":
			c.read(value)
		case "id":
			if object.Index == 0 {
				c.requestID = value.Raw
			} else {
				c.id = value.Uint()
			}
		case "method":
			c.method = value.Str
		case "name":
			c.tool = value.Str
		case "io.modelcontextprotocol/clientInfo":
			c.holder = value.Get("name").Str
		case "leasesoak/sent":
			c.sent = value.Int()
		case "domain":
			c.domain = value.Str
		case "status":
			c.status = value.Str
		case "title":
			c.title = value.Raw
		case "body":
			c.body = value.Raw
		case "generation":
			c.generation = value.Uint()
		case "lease_seconds":
			c.seconds = max(1, value.Int())
		}
		return true
	})
}

func (r *responder) handle(ctx *fasthttp.RequestCtx) {
	out := ctx.Response.SwapBody(nil)[:0]
	defer func() { ctx.Response.SwapBody(out) }()
	if string(ctx.RequestURI()) == "/answered" {
		out = r.appendAnswered(out)
		return
	}
	c := call{requestID: "null", seconds: 60}
	c.read(gjson.ParseBytes(ctx.PostBody()))
	ctx.SetContentType("application/json")
	out = append(append(out, `{"jsonrpc":"2.0","id":`...), c.requestID...)
	const result = `,"result":{"resultType":"complete",`
	switch c.method {
	case "tools/call":
		out = r.appendCall(append(out, result...), &c)
	case "server/discover":
		out = append(out, result+discovery...)
	case "tools/list":
		out = append(out, result+toolList...)
	default:
		ctx.SetStatusCode(fasthttp.StatusNotFound)
		out = append(out, noMethod...)
	}
	out = append(out, "}}"...)
}

func (r *responder) appendCall(out []byte, c *call) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.now()
	out = append(strconv.AppendInt(append(out, `"_meta":{"leasesoak/now":`...), now, 10), "},"...)
	answer, err := r.appendAnswer(append(out, `"content":[],"structuredContent":{`...), c, now, appendTask)
	if err != nil {
		out = append(out, `"isError":true,"content":[{"type":"text","text":`...)
		return append(mcpwire.AppendString(out, err.Error()), "}]"...)
	}
	r.answered++
	return append(answer, '}')
}

func (r *responder) appendAnswer(out []byte, c *call, now int64, appendTask func([]byte, *task) []byte) (_ []byte, err error) {
	if c.sent != 0 && now-c.sent > requestLifetime.Microseconds() {
		return nil, errTooOld
	}
	var subject *task
	switch c.tool {
	case "list_tasks":
		return r.appendList(out, c), nil
	case "create_task":
		return appendTask(append(out, `"task":`...), r.board.create(c.domain, c.title, c.body)), nil
	case "claim_next":
		if subject = r.board.next(c.domain, now); subject == nil {
			return append(out, `"task":null`...), nil
		}
	default:
		subject, err = r.board.find(c.id)
	}
	if err == nil {
		err = r.board.change(subject, c, now)
	}
	if err != nil {
		return nil, err
	}
	out = appendTask(append(out, `"task":`...), subject)
	if subject.status == fabric.StatusClaimed {
		out = strconv.AppendUint(append(out, `,"generation":`...), subject.generation, 10)
		out = time.UnixMicro(subject.freeAt).UTC().AppendFormat(append(out, `,"lease_until":"`...), time.RFC3339Nano)
		out = append(out, '"')
	}
	return out, nil
}

func (r *responder) appendList(out []byte, c *call) []byte {
	out = append(out, `"tasks":[`...)
	for _, listed := range r.board.live {
		if listed.queue.domain == c.domain && (c.status == "" || c.status == listed.status.String()) {
			if out[len(out)-1] != '[' {
				out = append(out, ',')
			}
			out = appendTask(out, listed)
		}
	}
	return append(out, ']')
}

func appendTask(out []byte, t *task) []byte {
	out = strconv.AppendUint(append(out, `{"id":"`...), t.id, 10)
	out = mcpwire.AppendString(append(out, `","status":`...), t.status.String())
	if t.title != "" && t.body != "" {
		out = append(append(append(append(out, `,"title":`...), t.title...), `,"body":`...), t.body...)
	}
	if t.status == fabric.StatusClaimed {
		out = mcpwire.AppendString(append(out, `,"holder":`...), t.holder)
	}
	return append(out, '}')
}
