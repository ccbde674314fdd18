package httpconn

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/leasesoak/leasesoak/fabric"
)

var errMalformed = errors.New("the answer breaks the rules of HTTP/2, or its headers pass 32 KiB")

// hopHeaders are about an HTTP/1.1 connection, and HTTP/2 forbids them.
var hopHeaders = []string{"connection", "keep-alive", "proxy-connection", "te", "upgrade"}

// stream is an HTTP/2 connection's latest request.
type stream struct {
	id uint32
	// window is how much of the request's body may still be sent.
	window   int
	response *Response
	// answered says that the server has begun a reply, and ended that it has finished one.
	answered, ended bool
	// unread is the part of the body that has come but has not been read.
	unread []byte
	// length counts the body's bytes, of which the server announced stated, or unknownLength.
	length, stated int
}

func (s *stream) apply(frame http2.Frame) error {
	switch frame := frame.(type) {
	case *http2.MetaHeadersFrame:
		s.answered, s.ended = true, frame.StreamEnded()
		if s.response.Status == 0 {
			return s.takeHeaders(frame)
		}
	case *http2.DataFrame:
		if s.response.Status == 0 {
			return errMalformed
		}
		s.unread, s.length, s.ended = append(s.unread, frame.Data()...), s.length+len(frame.Data()), frame.StreamEnded()
	case *http2.WindowUpdateFrame:
		s.window += int(frame.Increment)
	case *http2.RSTStreamFrame:
		if frame.ErrCode == http2.ErrCodeRefusedStream && !s.answered {
			return errStreamRefused
		}
		return fmt.Errorf("the server reset the stream with %v", frame.ErrCode)
	case *http2.PushPromiseFrame:
		return errMalformed
	}
	return nil
}

func (s *stream) takeHeaders(frame *http2.MetaHeadersFrame) error {
	status, err := strconv.ParseUint(frame.PseudoValue("status"), 10, 10)
	if interim := status < http.StatusOK; err != nil || frame.Truncated || interim && s.ended {
		return errMalformed
	} else if interim {
		return nil
	}
	for _, field := range frame.RegularFields() {
		if s.response.header.add(field.Name, field.Value); field.Name == "content-length" {
			if s.stated, err = strconv.Atoi(field.Value); err != nil {
				return errMalformed
			}
		}
	}
	s.response.Status = int(status)
	return nil
}

// exchange sends a request whose head is written as for HTTP/1.1, and reads the
// reply. It reports whether the connection can carry another.
func (c *framedConn) exchange(scheme, head string, request *Request, response *Response, deadline time.Time) (reusable bool, err error) {
	c.stream = stream{id: (c.stream.id + 1) | 1, window: c.streamWindow, response: response, stated: unknownLength}
	response.header.text = response.wire[:0]
	defer func() { c.stream.response, c.stream.unread = nil, nil }()
	c.writeHeaders(scheme, head, len(request.Body) == 0)
	body := c.writeBody(request.Body)
	if written, err := c.flush(); err != nil && written == 0 {
		return false, fmt.Errorf("%w: cannot send: %s", fabric.ErrFailed, cause(err))
	}
	for response.Status == 0 {
		switch err := c.next(); {
		case errors.Is(err, fabric.ErrFailed):
			return false, err
		case err != nil:
			return false, noAnswer(err)
		}
		body = c.writeBody(body)
	}
	ended, err := c.readBody(request, response, deadline)
	return ended && len(body) == 0 && !c.leaving && c.stream.id < lastStream, err
}

func (c *framedConn) writeHeaders(scheme, head string, endsStream bool) {
	c.block.Reset()
	write := func(name, value string) { _ = c.encoder.WriteField(hpack.HeaderField{Name: name, Value: value}) }
	line, lines, _ := strings.Cut(head, "\r\n")
	method, rest, _ := strings.Cut(line, " ")
	write(":method", method)
	write(":scheme", scheme)
	write(":path", strings.TrimSuffix(rest, " HTTP/1.1"))
	// Host is the first line, so it comes before the ordinary fields as it must.
	for line := range strings.Lines(lines) {
		name, value, found := strings.Cut(line, ":")
		if name, value = strings.ToLower(name), strings.TrimSpace(value); name == "host" {
			write(":authority", value)
		} else if found && !slices.Contains(hopHeaders, name) {
			write(name, value)
		}
	}
	first := c.block.Next(c.frameSize)
	_ = c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: c.stream.id, BlockFragment: first, EndStream: endsStream, EndHeaders: c.block.Len() == 0})
	for c.block.Len() > 0 {
		more := c.block.Next(c.frameSize)
		_ = c.framer.WriteContinuation(c.stream.id, c.block.Len() == 0, more)
	}
}

// writeBody writes what the server's windows allow, and returns the rest.
func (c *framedConn) writeBody(body []byte) []byte {
	for c.stream.response.Status == 0 {
		size := min(len(body), c.frameSize, c.window, c.stream.window)
		if size <= 0 {
			break
		}
		_ = c.framer.WriteData(c.stream.id, size == len(body), body[:size])
		body, c.window, c.stream.window = body[size:], c.window-size, c.stream.window-size
	}
	return body
}

// readBody reports whether it read the stream to its end.
func (c *framedConn) readBody(request *Request, response *Response, deadline time.Time) (ended bool, err error) {
	var body io.Reader = c
	encoding := response.Header("Content-Encoding")
	if c.stream.ended && c.stream.length == 0 && (c.stream.stated <= 0 || !response.mayHaveBody(request)) {
		return true, nil
	} else if len(encoding) > 0 {
		if body, err = unpack(string(encoding), c); err != nil {
			return false, fmt.Errorf("the answer cannot be unpacked: %s", cause(err))
		}
	}
	response.source = source{conn: c.conn}
	if ended, err = response.collect(body, unknownLength, request, deadline); !ended {
		return false, err
	}
	// Packed data can end before its stream does.
	extra, err := io.CopyN(io.Discard, c, 1)
	if extra > 0 || !errors.Is(err, io.EOF) || response.mayHaveBody(request) && c.stream.stated != unknownLength && c.stream.stated != c.stream.length {
		return false, errors.New("the answer's length does not fit its body")
	}
	return true, nil
}

// Read reads the body of the reply.
func (c *framedConn) Read(into []byte) (int, error) {
	for len(c.stream.unread) == 0 {
		if c.stream.ended {
			return 0, io.EOF
		}
		if err := c.next(); err != nil {
			return 0, err
		}
	}
	n := copy(into, c.stream.unread)
	c.stream.unread = c.stream.unread[n:]
	return n, nil
}
