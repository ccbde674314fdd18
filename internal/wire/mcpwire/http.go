package mcpwire

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/httpconn"
)

var (
	errSessionGone = fmt.Errorf("%w: the server no longer knows the session that it issued", fabric.ErrClientLost)
	errNoResponse  = errors.New("the event stream ended without a JSON-RPC answer")
)

// usualHeaders are those that change only with a session's version or id.
type usualHeaders struct {
	version, id string
	lines       []byte
}

// headerLines are good until the session's next request.
func (s *Session) headerLines(method, name string) []byte {
	if s.usual.version != s.version || s.usual.id != s.id || s.usual.lines == nil {
		lines := []byte("Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n")
		lines = appendHeader(lines, "X-Agent: ", s.agent.Name)
		lines = appendHeader(lines, "Mcp-Protocol-Version: ", s.version)
		s.usual = usualHeaders{s.version, s.id, appendHeader(lines, "Mcp-Session-Id: ", s.id)}
	}
	lines := s.usual.lines
	if s.version == Modern {
		lines = appendHeader(appendHeader(lines, "Mcp-Method: ", method), "Mcp-Name: ", name)
		// The room that they took serves the next request too.
		s.usual.lines = lines[:len(s.usual.lines)]
	}
	return lines
}

// appendHeader skips an empty value, and wraps one that a header cannot carry as it is.
func appendHeader(out []byte, opening, value string) []byte {
	if value == "" {
		return out
	}
	plain := value[0] != ' ' && value[len(value)-1] != ' ' && !strings.HasPrefix(value, "=?base64?")
	for i := 0; plain && i < len(value); i++ {
		plain = value[i] >= ' ' && value[i] <= '~'
	}
	if !plain {
		value = "=?base64?" + base64.StdEncoding.EncodeToString([]byte(value)) + "?="
	}
	return append(append(append(out, opening...), value...), "\r\n"...)
}

func (s *Session) post(ctx context.Context, ex *exchange, method, name string, reply *Reply) error {
	if s.lost {
		return errSessionGone
	}
	headers := s.headerLines(method, name)
	if len(s.Mirrors) > 0 && s.version == Modern && method == "tools/call" {
		headers = appendMirrored(headers, s.Mirrors[name], ex.body)
	}
	if err := s.do(ctx, ex, http.MethodPost, headers, reply); err != nil {
		return err
	}
	if method == "initialize" {
		s.id = string(ex.response.Header("Mcp-Session-Id"))
	}
	if reply.Status >= http.StatusMultipleChoices {
		return s.readFailure(ex, reply)
	}
	if stream := ex.response.HasType("text/event-stream"); stream && reply.Message == "" {
		return errNoResponse
	} else if !stream && !ex.response.HasType("application/json") {
		reply.fault(FaultMediaType)
	}
	return reply.read(ex.id, s.version == Modern, s.Quote)
}

// do makes the HTTP request in ex, and copies what came back out of the buffers.
func (s *Session) do(ctx context.Context, ex *exchange, verb string, headers []byte, reply *Reply) error {
	ex.events.reset()
	ex.request = httpconn.Request{
		Method: verb, Headers: headers, Body: ex.body, Limit: s.Limit, Enough: ex.enough, Interruptible: s.Inspect,
	}
	response := &ex.response
	err := s.http.Do(ctx, &ex.request, response)
	reply.Status, reply.Replica, reply.Waited = response.Status, response.Replica, response.Waited
	if s.Inspect {
		reply.Header = response.Headers()
	}
	if err != nil {
		return err
	}
	reply.Body = reply.keep(response.Body)
	reply.Message = reply.Body
	if response.HasType("text/event-stream") {
		reply.Message = ex.events.finish(response.Body)
		if ex.events.junk {
			reply.fault(FaultNotJSON)
		}
	}
	return nil
}

// sessionUnknown allows for the servers that answer 400 in place of the protocol's 404.
func sessionUnknown(reply *Reply) bool {
	return reply.Status == http.StatusNotFound ||
		(reply.Status == http.StatusBadRequest && strings.Contains(strings.ToLower(reply.Body), "no valid session id"))
}

// readFailure sorts a reply whose status is not a success. A proxy may have
// written it, so a body that is not JSON-RPC breaks no rule.
func (s *Session) readFailure(ex *exchange, reply *Reply) error {
	byStatus := httpconn.StatusError(reply.Status)
	if errors.Is(byStatus, fabric.ErrUnauthorized) || errors.Is(byStatus, fabric.ErrThrottled) {
		return byStatus
	}
	if s.id != "" && sessionUnknown(reply) {
		s.lost = true
		return errSessionGone
	}
	if message := new(envelope); !message.parse(reply.Message) || message.version == "" {
		return byStatus
	}
	var failure *RPCError
	switch err := reply.read(ex.id, s.version == Modern, s.Quote); {
	case err == nil:
		return fmt.Errorf("HTTP %d came with a result", reply.Status)
	case !errors.As(err, &failure):
		return byStatus
	case reply.Status >= http.StatusInternalServerError:
		return fmt.Errorf("%w, with JSON-RPC error %d", byStatus, failure.Code)
	}
	return failure
}
