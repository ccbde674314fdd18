package httpconn

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync"
	"time"
)

const (
	// keptBytes is the largest buffer that a Response keeps between requests.
	keptBytes = 64 << 10
	// firstRead is the least room for the start of a reply.
	firstRead = 2 << 10
	// streamGrace is how long an event stream gets to end after it has said
	// enough. One that stays open costs its connection.
	streamGrace = 20 * time.Millisecond
	maxInterim  = 8
)

var (
	errClosed  = errors.New("the connection was closed before an answer came")
	errNotHTTP = errors.New("the answer is not HTTP/1.1 (for HTTP/2, set target.http to 2), or its headers pass 32 KiB")
)

func noAnswer(err error) error {
	if closedByPeer(err) {
		return errClosed
	}
	return fmt.Errorf("no answer: %s", cause(err))
}

// Response is a reply, and the buffers to read it. Its slices are good until
// its next use. Keep Responses in a sync.Pool, so that an idle agent has none.
type Response struct {
	// Status is zero if no reply's headers came.
	Status  int
	Body    []byte
	Replica string
	// Waited is the time spent waiting for a shared connection.
	Waited time.Duration

	header header
	// mediaType is kept once it has been looked up.
	mediaType []byte
	// length is that of an HTTP/1.1 body, and closing says that no reply will follow it.
	length  int
	closing bool
	// wire holds the request, and then the reply as far as it came with its headers.
	// Room holds a body that came later, or in parts.
	wire, room []byte
	source     source
}

// Header returns a header's value, or nothing.
func (r *Response) Header(name string) []byte { return r.header.first(name) }

// Headers returns a copy of all the headers.
func (r *Response) Headers() http.Header {
	all := http.Header{}
	for _, f := range r.header.fields {
		all.Add(string(r.header.text[f.name:f.nameEnd]), string(r.header.text[f.value:f.end]))
	}
	return all
}

// HasType reports whether the body is of a media type, given in lower case.
func (r *Response) HasType(mediaType string) bool {
	if r.mediaType == nil {
		stated, _, _ := bytes.Cut(r.Header("Content-Type"), []byte(";"))
		r.mediaType = bytes.TrimSpace(stated)
	}
	return equalFold(r.mediaType, mediaType)
}

func (r *Response) reset() {
	if cap(r.room) > keptBytes {
		r.room = nil
	}
	if r.wire = r.wire[:0]; cap(r.wire) > keptBytes || cap(r.wire) < firstRead {
		r.wire = make([]byte, 0, firstRead)
	}
	r.header.reset()
	r.Status, r.Body, r.Replica, r.Waited, r.mediaType = 0, nil, "", 0, nil
}

// source is what has come of a body already, and then its connection.
type source struct {
	unread []byte
	conn   net.Conn
}

func (s *source) Read(into []byte) (int, error) {
	if len(s.unread) == 0 {
		return s.conn.Read(into)
	}
	n := copy(into, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// A large reader also sees what a server sends beyond its reply.
var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxHeaderBytes) }}

// read reads a reply whose start is in wire, and reports whether the connection can carry another.
func (r *Response) read(conn net.Conn, request *Request, deadline time.Time) (reusable bool, err error) {
	rest, err := r.readHeader(conn)
	switch {
	case err != nil:
		return false, err
	case !r.mayHaveBody(request):
		return len(rest) == 0 && !r.closing, nil
	case r.length == len(rest) && r.length <= request.Limit && len(r.Header("Content-Encoding")) == 0:
		r.Body = rest
		return !r.closing, nil
	}
	r.source = source{rest, conn}
	reader := readers.Get().(*bufio.Reader)
	reader.Reset(&r.source)
	defer readers.Put(reader)
	ended, err := r.readBody(reader, request, deadline)
	return ended && reader.Buffered()+len(r.source.unread) == 0 && !r.closing, err
}

func (r *Response) mayHaveBody(request *Request) bool {
	return request.Method != http.MethodHead && r.Status != http.StatusNoContent && r.Status != http.StatusNotModified
}

// readHeader reads on until the final reply's headers are whole, and returns what came after them.
func (r *Response) readHeader(conn net.Conn) (rest []byte, err error) {
	h := &r.header
	h.text = r.wire
	status, oldVersion, interim := 0, false, 0
	for at, limit := 0, maxHeaderBytes; ; {
		length := bytes.IndexByte(h.text[at:], '\n')
		if length < 0 && len(h.text) < limit {
			if r.wire, err = readMore(conn, r.wire, unknownLength); len(r.wire) > len(h.text) || err == nil {
				h.text = r.wire
				continue
			} else if bytes.HasPrefix(h.text, []byte("HTTP/")) {
				return nil, fmt.Errorf("the answer broke off: %s", cause(err))
			}
		}
		from, end := at, at+length
		if at = end + 1; length < 0 || at > limit {
			return nil, errNotHTTP
		}
		sound := true
		switch blank := length == 0 || length == 1 && h.text[from] == '\r'; {
		case status == 0 && blank:
			// Some servers end a body with a line break that its length does not count.
		case status == 0:
			status, oldVersion = statusOf(h.text[from:at])
			sound = status >= http.StatusContinue
		case !blank:
			sound = h.addLine(from, end)
		case status < http.StatusOK:
			h.reset()
			status, limit, interim = 0, at+maxHeaderBytes, interim+1
			sound = interim < maxInterim
		default:
			if r.length, sound = h.bodyLength(); sound {
				r.Status, r.closing = status, h.lists("Connection", "close") || oldVersion && !h.lists("Connection", "keep-alive")
				return h.text[at:], nil
			}
		}
		if !sound {
			return nil, errNotHTTP
		}
	}
}

// readBody reports whether it read the body to its end.
func (r *Response) readBody(reader *bufio.Reader, request *Request, deadline time.Time) (ended bool, err error) {
	length := r.length
	if length != 0 && len(r.Header("Content-Encoding")) > 0 {
		return r.readEncoded(reader, request, deadline)
	}
	var body io.Reader = reader
	if length == chunked {
		body = httputil.NewChunkedReader(reader)
	}
	ended, err = r.collect(body, length, request, deadline)
	return ended && (length >= 0 || r.readTrailer(reader)), err
}

// readTrailer reports whether a body that had no stated length has left the connection open and clean.
func (r *Response) readTrailer(reader *bufio.Reader) bool {
	for room := maxHeaderBytes; r.length == chunked && room > 0; {
		line, err := reader.ReadSlice('\n')
		if room -= len(line); err != nil || len(bytes.TrimSpace(line)) == 0 {
			return err == nil
		}
	}
	return false
}

// collect reads into Body, and reports whether it came to the end. A negative length is not known.
func (r *Response) collect(body io.Reader, length int, request *Request, deadline time.Time) (ended bool, err error) {
	watch := request.Enough != nil && r.HasType("text/event-stream")
	enough := false
	r.Body = r.room[:0]
	for len(r.Body) != length && err == nil {
		if max(length, len(r.Body)) > request.Limit {
			return false, fmt.Errorf("the answer is larger than the limit of %d MiB", request.Limit>>20)
		}
		r.Body, err = readMore(body, r.Body, length)
		r.room = r.Body
		if watch && !enough && err == nil && request.Enough(r.Body) {
			enough = true
			if soon := time.Now().Add(streamGrace); deadline.IsZero() || soon.Before(deadline) {
				_ = r.source.conn.SetReadDeadline(soon)
			}
		}
	}
	switch {
	case len(r.Body) == length, errors.Is(err, io.EOF) && length < 0:
		return true, nil
	case enough || (watch && request.Enough(r.Body)):
		return false, nil
	}
	return false, fmt.Errorf("the answer broke off: %s", cause(err))
}

// readMore grows a buffer by what has come, not by what the server announced. A negative length is not known.
func readMore(from io.Reader, buffer []byte, length int) ([]byte, error) {
	if len(buffer) == cap(buffer) {
		buffer = slices.Grow(buffer, max(len(buffer), 1024))
	}
	end := cap(buffer)
	if length >= 0 {
		end = min(end, length)
	}
	n, err := from.Read(buffer[len(buffer):end])
	return buffer[:len(buffer)+n], err
}
