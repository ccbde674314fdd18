package mcpwire

import (
	"bytes"
	"context"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/internal/wire/jsonscan"
)

// Raw is a message that is sent exactly as given, right or wrong.
type Raw struct {
	// Method is the HTTP method, POST unless given.
	Method string
	// Header goes out beside the target's own headers. See [Session.Headers].
	Header http.Header
	Body   string
}

// Headers returns the HTTP headers that a request of this session would carry.
func (s *Session) Headers(method, name string) http.Header {
	header := http.Header{}
	for line := range strings.Lines(string(s.headerLines(method, name))) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		header.Set(key, value)
	}
	return header
}

// Send sends a raw message and returns Status, Header, Body and Message
// unjudged: only the transport can fail. On stdio it waits for the next
// response whatever its id, unless the message is a notification; so no other
// request may be under way on that process.
func (s *Session) Send(ctx context.Context, raw Raw) (Reply, error) {
	var reply Reply
	if s.http == nil {
		line := []byte(raw.Body + "\n")
		if jsonscan.Valid(raw.Body) && gjson.Get(raw.Body, "method").Exists() && !gjson.Get(raw.Body, "id").Exists() {
			return reply, s.process.notify(ctx, line)
		}
		var err error
		reply.Body, err = s.process.call(ctx, anyID, line, s.Limit)
		reply.Message = reply.Body
		return reply, err
	}
	ex := exchanges.Get().(*exchange)
	defer exchanges.Put(ex)
	lines := new(bytes.Buffer)
	_ = raw.Header.Write(lines) // A buffer takes every write.
	ex.body = append(ex.body[:0], raw.Body...)
	err := s.do(ctx, ex, raw.Method, lines.Bytes(), &reply)
	reply.Header = ex.response.Headers()
	return reply, err
}
