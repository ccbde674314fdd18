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
	// streamGrace is how long an event stream gets to end after it has said
	// enough. One that stays open costs its connection.
	streamGrace = 20 * time.Millisecond
	maxInterim  = 8
)

var (
	errClosed  = errors.New("the connection was closed before an answer came")
	errNotHTTP = errors.New("the answer is not HTTP/1.1 (for HTTP/2, set target.http to 2), or its headers pass 32 KiB")
)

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
	scratch []byte
	source  source
}

// Header returns a header's value, or nothing.
func (r *Response) Header(name string) []byte { return r.header.first(name) }

// Headers returns a copy of all the headers.
func (r *Response) Headers() http.Header {
	all := http.Header{}
	for _, f := range r.header.fields {
		all.Add(string(r.header.text[f.name:f.value]), string(r.header.text[f.value:f.end]))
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
	if cap(r.Body) > keptBytes {
		r.Body = nil
	}
	if cap(r.scratch) > keptBytes {
		r.scratch = nil
	}
	r.header.reset()
	r.Status, r.Body, r.Replica, r.Waited, r.mediaType = 0, r.Body[:0], "", 0, nil
}

// source is a connection, with its own error, which the reading of headers would hide.
type source struct {
	conn net.Conn
	err  error
}

func (s *source) Read(into []byte) (n int, err error) {
	n, s.err = s.conn.Read(into)
	return n, s.err
}

// On a socket, a reader is taken only once a reply has begun to come, so a few serve all agents and stay in the cache.
var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxHeaderBytes) }}

// read reads one reply, and reports whether the connection can carry another.
func (r *Response) read(conn net.Conn, request *Request, deadline time.Time) (reusable bool, err error) {
	r.source = source{conn: conn}
	reader := readers.Get().(*bufio.Reader)
	reader.Reset(&r.source)
	defer readers.Put(reader)
	if _, err := reader.Peek(1); closedByPeer(err) {
		return false, errClosed
	} else if err != nil {
		return false, fmt.Errorf("no answer: %s", cause(err))
	}
	if err := r.readHeader(reader); err != nil {
		return false, err
	}
	ended := true
	if r.mayHaveBody(request) {
		ended, err = r.readBody(reader, request, deadline)
	}
	return ended && reader.Buffered() == 0 && !r.closing, err
}

func (r *Response) mayHaveBody(request *Request) bool {
	return request.Method != http.MethodHead && r.Status != http.StatusNoContent && r.Status != http.StatusNotModified
}

func (r *Response) readHeader(reader *bufio.Reader) error {
	opening, _ := reader.Peek(reader.Buffered())
	isHTTP := bytes.HasPrefix(opening, []byte("HTTP/"))
	for range maxInterim {
		r.header.reset()
		status, oldVersion := readStatus(reader)
		sound := status >= http.StatusContinue && r.header.read(reader)
		if sound {
			r.length, sound = r.header.bodyLength()
		}
		if !sound {
			if r.source.err != nil && isHTTP {
				return fmt.Errorf("the answer broke off: %s", cause(r.source.err))
			}
			break
		}
		if status >= http.StatusOK {
			r.Status = status
			r.closing = r.header.lists("Connection", "close") || oldVersion && !r.header.lists("Connection", "keep-alive")
			return nil
		}
	}
	return errNotHTTP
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
	return r.length == chunked && r.header.read(reader)
}

// collect reads into Body, and reports whether it came to the end. A negative length is not known.
func (r *Response) collect(body io.Reader, length int, request *Request, deadline time.Time) (ended bool, err error) {
	watch := request.Enough != nil && r.HasType("text/event-stream")
	enough := false
	for len(r.Body) != length && err == nil {
		if max(length, len(r.Body)) > request.Limit {
			return false, fmt.Errorf("the answer is larger than the limit of %d MiB", request.Limit>>20)
		}
		err = r.readMore(body, length)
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

// readMore grows the body by what has come, not by what the server announced.
func (r *Response) readMore(body io.Reader, length int) error {
	if len(r.Body) == cap(r.Body) {
		r.Body = slices.Grow(r.Body, max(len(r.Body), 1024))
	}
	end := cap(r.Body)
	if length >= 0 {
		end = min(end, length)
	}
	n, err := body.Read(r.Body[len(r.Body):end])
	r.Body = r.Body[:len(r.Body)+n]
	return err
}
