package responder

import (
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

// Legacy is the version of MCP that [ServePlain] speaks.
const Legacy = "2025-06-18"

// ServePlain is [Serve] as most servers are written: on net/http, in the legacy era with
// a session for each client, and with the whole task as JSON inside a text block.
func ServePlain(listener net.Listener) error {
	p := &plain{responder: newResponder()}
	return http.Serve(listener, p)
}

type plain struct {
	*responder
	sessions atomic.Uint64
}

func (p *plain) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.URL.Path == "/answered" {
		_, _ = w.Write(p.appendAnswered(nil))
		return
	}
	// A body that breaks off is answered as an unknown method.
	body, _ := io.ReadAll(request.Body)
	c := call{seconds: 60, holder: request.Header.Get("Mcp-Session-Id")}
	if c.read(gjson.ParseBytes(body)); c.requestID == "" {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	out := append(append(make([]byte, 0, 1024), `{"jsonrpc":"2.0","id":`...), c.requestID...)
	switch c.method {
	case "initialize":
		w.Header().Set("Mcp-Session-Id", "session-"+strconv.FormatUint(p.sessions.Add(1), 10))
		out = append(out, `,"result":{"protocolVersion":"`+Legacy+`","capabilities":{"tools":{}},"serverInfo":{"name":"plain","version":"1"}`...)
	case "tools/list":
		out = append(out, `,"result":{`+tools...)
	case "tools/call":
		text, refused := p.answer(&c)
		out = mcpwire.AppendString(append(out, `,"result":{"content":[{"type":"text","text":`...), text)
		out = strconv.AppendBool(append(out, `}],"isError":`...), refused)
	default:
		out = append(out, noMethod...)
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(out, "}}"...))
}

func (p *plain) answer(c *call) (text string, refused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	answer, err := p.appendAnswer(append(make([]byte, 0, 512), '{'), c, p.now(), appendWholeTask)
	if err != nil {
		return err.Error(), true
	}
	p.answered++
	return string(append(answer, '}')), false
}

// appendWholeTask has every field, as a row of a table would.
func appendWholeTask(out []byte, t *task) []byte {
	out = appendTask(out, t)
	out = out[:len(out)-1]
	if t.queue != nil {
		out = mcpwire.AppendString(append(out, `,"domain":`...), t.queue.domain)
	}
	out = strconv.AppendUint(append(out, `,"priority":0,"generation":`...), t.generation, 10)
	if t.status != fabric.StatusClaimed {
		return append(out, `,"holder":null,"lease_until":null}`...)
	}
	return append(time.UnixMicro(t.freeAt).UTC().AppendFormat(append(out, `,"lease_until":"`...), time.RFC3339Nano), `"}`...)
}
