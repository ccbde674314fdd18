package mcpwire

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
	"github.com/leasesoak/leasesoak/internal/wire/httpconn"
)

// MaxReply is the size in bytes past which a reply is given up, unless
// [Session.Limit] is raised.
const MaxReply = 16 << 20

// Session is one agent's conversation with a server, one request at a time.
type Session struct {
	// Limit is the largest reply in bytes.
	Limit int
	// Inspect keeps each reply's HTTP headers, and lets a cancelled context
	// interrupt a request. Without it only the deadline does.
	Inspect bool
	// Mirrors are the arguments that tool calls repeat in headers.
	Mirrors Mirrors

	dialer *Dialer
	agent  fabric.Agent
	clock  *serverClock
	// One of http and process is set.
	http    *httpconn.Client
	process *process
	// guest says that the process belongs to another session.
	guest    bool
	version  string
	id       string
	lost     bool
	requests uint32
	// idOpening is a request's id, in JSON, up to its number.
	idOpening []byte
	usual     usualHeaders
}

// exchange holds the buffers of one request, which an idle session does without.
type exchange struct {
	id, body []byte
	request  httpconn.Request
	response httpconn.Response
	events   eventScanner
	enough   func([]byte) bool
}

var exchanges = sync.Pool{New: func() any {
	fresh := new(exchange)
	fresh.enough = fresh.events.scan
	return fresh
}}

// Version returns the protocol version in use, once the session has begun.
func (s *Session) Version() string { return s.version }

// ID returns the Mcp-Session-Id that the server issued, if any.
func (s *Session) ID() string { return s.id }

// Credential returns the agent's own secret, if it has one.
func (s *Session) Credential() string {
	if s.http == nil {
		return ""
	}
	return s.http.Credential()
}

// ElapsedAtLastReply returns a time, by [monotonic.Elapsed], by which the latest reply had come.
func (s *Session) ElapsedAtLastReply() time.Duration {
	if s.http == nil {
		return monotonic.Elapsed()
	}
	return s.http.ElapsedAtLastReply()
}

// KnowsClock reports whether requests to this endpoint carry their send time.
func (s *Session) KnowsClock() bool { return s.clock.offset.Load() != 0 }

// Ended returns why the session's process is gone, or nil.
func (s *Session) Ended() error {
	if s.process == nil {
		return nil
	}
	return s.process.ended()
}

// Quote makes the server's text fit for an error: short, printable and without secrets.
func (s *Session) Quote(text string) string {
	if s.http != nil {
		return s.http.Quote(text)
	}
	return httpconn.Quote(text, s.process.secretsIn(text))
}

// Hide takes the secrets out of the server's text, and leaves up to 16 KiB of it as it is.
func (s *Session) Hide(text string) string {
	if s.http != nil {
		return s.http.Hide(text)
	}
	return httpconn.Hide(text, s.process.secretsIn(text))
}

// Share returns a session for another agent over this one's process and
// handshake. The two may be used at once; closing the new one leaves the process.
func (s *Session) Share(agent fabric.Agent) *Session {
	guest := s.dialer.newSession(agent)
	guest.process, guest.version, guest.guest = s.process, s.version, true
	return guest
}

// CallTool calls a tool with a JSON object of arguments. A tool's own error is
// not an error here: see [Reply.Tool].
func (s *Session) CallTool(ctx context.Context, name string, arguments []byte) (reply Reply, err error) {
	err = s.CallToolInto(ctx, name, arguments, &reply)
	return reply, err
}

// CallToolInto is [Session.CallTool] for agents. Copies of a Reply in every
// frame would double the stack of each one's goroutine.
func (s *Session) CallToolInto(ctx context.Context, name string, arguments []byte, reply *Reply) error {
	ex := exchanges.Get().(*exchange)
	defer exchanges.Put(ex)
	began := s.clock.elapsed()
	ex.body = AppendString(append(s.appendOpening(ex), `"tools/call","params":{"name":`...), name)
	ex.body = append(append(ex.body, `,"arguments":`...), arguments...)
	ex.body = s.appendClosing(ex.body, began)
	err := s.roundTrip(ctx, ex, "tools/call", name, reply)
	if err == nil {
		reply.readTool()
		if reply.serverTime != 0 {
			s.clock.observe(reply.serverTime, began, s.ElapsedAtLastReply())
		}
	}
	return err
}

// Request sends any method. Params is a JSON object without _meta, or empty;
// name is what the Mcp-Name header mirrors, such as a resource's URI. A
// JSON-RPC error is returned as an [*RPCError]. The Reply is filled as far as
// possible beside any error.
func (s *Session) Request(ctx context.Context, method, name, params string) (reply Reply, err error) {
	ex := exchanges.Get().(*exchange)
	defer exchanges.Put(ex)
	ex.body = append(AppendString(s.appendOpening(ex), method), `,"params":{`...)
	if len(params) > len("{}") {
		ex.body = append(ex.body, params[1:len(params)-1]...)
	}
	ex.body = s.appendClosing(ex.body, s.clock.elapsed())
	err = s.roundTrip(ctx, ex, method, name, &reply)
	return reply, err
}

// appendOpening numbers a request and writes it up to its method.
func (s *Session) appendOpening(ex *exchange) []byte {
	if s.idOpening == nil {
		s.idOpening = AppendString(nil, s.agent.Name+"-")
		s.idOpening = s.idOpening[:len(s.idOpening)-1]
	}
	for {
		s.requests++
		ex.id = append(strconv.AppendUint(append(ex.id[:0], s.idOpening...), uint64(s.requests), 10), '"')
		// An earlier session of this agent may still be owed an answer under that id.
		if s.process == nil || !s.process.awaitsReply(ex.id) {
			break
		}
	}
	return append(append(append(ex.body[:0], `{"jsonrpc":"2.0","id":`...), ex.id...), `,"method":`...)
}

func (s *Session) appendClosing(out []byte, now time.Duration) []byte {
	sent, stamped := s.clock.at(now)
	if !stamped && s.version != Modern {
		return append(out, "}}"...)
	}
	out = append(AppendKey(out, "_meta"), '{')
	if s.version == Modern {
		out = append(out, `"io.modelcontextprotocol/protocolVersion":"`+Modern+
			`","io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":`...)
		out = s.appendClientInfo(out)
	}
	if stamped {
		out = strconv.AppendInt(AppendKey(out, "leasesoak/sent"), sent, 10)
	}
	return append(out, "}}}"...)
}

func (s *Session) appendClientInfo(out []byte) []byte {
	return append(AppendString(append(out, `{"name":`...), s.agent.Name), `,"version":"1"}`...)
}

func (s *Session) roundTrip(ctx context.Context, ex *exchange, method, name string, reply *Reply) error {
	*reply = Reply{Request: s.requests}
	var err error
	if s.http != nil {
		err = s.post(ctx, ex, method, name, reply)
	} else {
		err = s.pipe(ctx, ex, reply)
	}
	if err == nil || errors.As(err, new(*RPCError)) {
		return err
	}
	return httpconn.Quoting(err, s.Quote(cmp.Or(reply.Message, reply.Body)))
}

// Close ends the session: its process, or its connection and, with a DELETE,
// the session that the server issued.
func (s *Session) Close() {
	if s.http == nil {
		if !s.guest {
			s.process.stop()
		}
		return
	}
	if s.id != "" && !s.lost {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		// A server that misses this expires the session by itself.
		_, _ = s.Send(ctx, Raw{Method: http.MethodDelete, Header: s.Headers("", "")})
	}
	s.lost = true
	s.http.Close()
}
