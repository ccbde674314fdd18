package httpconn

import (
	"bufio"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http/httputil"
	"strings"
	"time"
)

// acceptedEncoding asks for plain bodies, since unpacking would cost every call
// time. A server or proxy that compresses all the same is still understood.
const acceptedEncoding = "identity"

// readEncoded is [Response.readBody] for a body with a Content-Encoding. It
// unpacks as it reads, so the limit holds for the unpacked size.
func (r *Response) readEncoded(reader *bufio.Reader, request *Request, deadline time.Time) (ended bool, err error) {
	length := r.length
	counted := &io.LimitedReader{R: reader, N: int64(length)}
	var packed io.Reader = reader
	if length == chunked {
		packed = httputil.NewChunkedReader(reader)
	} else if length >= 0 {
		packed = counted
	}
	body, err := unpack(string(r.Header("Content-Encoding")), packed)
	if err != nil {
		return false, fmt.Errorf("the answer cannot be unpacked: %s", cause(err))
	}
	if ended, err = r.collect(body, unknownLength, request, deadline); !ended {
		return false, err
	}
	// The packed data can end before its framing does.
	if extra, err := io.CopyN(io.Discard, packed, 1); extra > 0 || !errors.Is(err, io.EOF) || counted.N > 0 {
		return false, errors.New("the answer's length does not fit its packed body")
	}
	return length >= 0 || r.readTrailer(reader), nil
}

func unpack(encoding string, packed io.Reader) (io.Reader, error) {
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "identity":
		return packed, nil
	case "gzip", "x-gzip":
		return gzip.NewReader(packed)
	case "deflate":
		return zlib.NewReader(packed)
	}
	return nil, fmt.Errorf("its Content-Encoding %.20q is neither gzip nor deflate", encoding)
}
