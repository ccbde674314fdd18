package httpconn

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

func packed[W io.WriteCloser](pack func(io.Writer) W, text string) string {
	var out bytes.Buffer
	writer := pack(&out)
	_, _ = io.WriteString(writer, text)
	writer.Close()
	return out.String()
}

func encodedReply(encoding, body string) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Encoding: %s\r\nContent-Length: %d\r\n\r\n%s", encoding, len(body), body)
}

func TestAnEncodedBodyIsUnpacked(t *testing.T) {
	zipped := packed(gzip.NewWriter, "ok")
	for name, reply := range map[string]string{
		"gzip":     encodedReply("GZip", zipped),
		"deflate":  encodedReply("deflate", packed(zlib.NewWriter, "ok")),
		"identity": encodedReply("identity", "ok"),
		"chunked":  fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(zipped), zipped),
	} {
		server := serveScript(t, says(reply, false))
		client := open(t, newPool(t, server.target, 0), 0)
		if first, second := mustPost(t, client), mustPost(t, client); string(first.Body)+string(second.Body) != "okok" || server.connections.Load() != 1 {
			t.Errorf("%s: %q and %q over %d connections", name, first.Body, second.Body, server.connections.Load())
		}
	}
}

func TestABodyThatCannotBeUnpackedIsUnknown(t *testing.T) {
	zipped := packed(gzip.NewWriter, "no")
	for reply, words := range map[string]string{
		encodedReply("br", "no"):                                                 `Content-Encoding "br"`,
		encodedReply("gzip", "not packed at all"):                                "invalid header",
		encodedReply("gzip", zipped[:len(zipped)-3]):                             "broke off",
		encodedReply("gzip", zipped[:len(zipped)-1]+"x"):                         "checksum",
		encodedReply("gzip", packed(gzip.NewWriter, strings.Repeat("0", 8<<20))): "limit of 1 MiB",
	} {
		response, err := post(open(t, newPool(t, serveScript(t, says(reply, false)).target, 0), 0), time.Minute)
		if fabric.OutcomeOf(err) != fabric.Unknown || !strings.Contains(err.Error(), words) || len(response.Body) > 2<<20 {
			t.Errorf("%.90q: %v, with %d bytes", reply, err, len(response.Body))
		}
	}
}

func TestAPackedEventStreamNeedNotEnd(t *testing.T) {
	url := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Accept-Encoding"); got != "identity" {
			t.Errorf("Accept-Encoding is %q", got)
		}
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Content-Encoding", "gzip")
		stream := gzip.NewWriter(w)
		fmt.Fprint(stream, "ok")
		stream.Flush()
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	if got := mustPost(t, open(t, newPool(t, fabric.Target{URLs: []string{url}}, 0), 0)); string(got.Body) != "ok" {
		t.Errorf("read %q", got.Body)
	}
}
