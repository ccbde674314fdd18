package httpconn

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/socket"
)

// peer is the server's end of an HTTP/2 stream whose request has come in full.
type peer struct {
	*http2.Framer
	conn net.Conn
	id   uint32
}

func (p peer) headers(ends bool, fields ...string) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	encoder.SetMaxDynamicTableSizeLimit(0)
	for i := 0; i < len(fields); i += 2 {
		_ = encoder.WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1]})
	}
	_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: p.id, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: ends})
}

func (p peer) data(ends bool, text string) { _ = p.WriteData(p.id, ends, []byte(text)) }
func (p peer) reset(code http2.ErrCode)    { _ = p.WriteRSTStream(p.id, code) }
func (p peer) goAway(last uint32)          { _ = p.WriteGoAway(last, http2.ErrCodeNo, nil) }
func (p peer) begin()                      { p.headers(false, ":status", "200") }

func (p peer) ok() {
	p.begin()
	p.data(true, "ok")
}

// serveFrames is a server that answers each request with raw frames.
func serveFrames(t *testing.T, answer func(peer)) *script {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	s := &script{target: fabric.Target{URLs: []string{"http://" + listener.Addr().String()}, HTTP: fabric.HTTP2}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.connections.Add(1)
			go func() {
				defer conn.Close()
				_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
				framer := http2.NewFramer(conn, conn)
				_ = framer.WriteSettings()
				for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
					if data, isData := frame.(*http2.DataFrame); isData && data.StreamEnded() {
						s.requests.Add(1)
						answer(peer{framer, conn, data.StreamID})
					}
				}
			}()
		}
	}()
	return s
}

func TestHTTP2EndingsAreSortedAndNeverResent(t *testing.T) {
	for name, test := range map[string]struct {
		answer func(peer)
		want   fabric.Outcome
	}{
		"plain": {peer.ok, fabric.OK},
		"interim, ping, trailers": {func(p peer) {
			p.headers(false, ":status", "103")
			_ = p.WritePing(false, [8]byte{})
			p.begin()
			p.data(false, "ok")
			p.headers(true, "a", "b")
		}, fabric.OK},
		"goaway after the stream": {func(p peer) { p.goAway(p.id); p.ok() }, fabric.OK},
		"open event stream": {func(p peer) {
			p.headers(false, ":status", "200", "content-type", "text/event-stream")
			p.data(false, "ok")
		}, fabric.OK},
		"refused stream":         {func(p peer) { p.reset(http2.ErrCodeRefusedStream) }, fabric.Failed},
		"goaway before it":       {func(p peer) { p.goAway(p.id - 1) }, fabric.Failed},
		"refused once answered":  {func(p peer) { p.begin(); p.reset(http2.ErrCodeRefusedStream) }, fabric.Unknown},
		"goaway once answered":   {func(p peer) { p.headers(false, ":status", "100"); p.goAway(0); p.conn.Close() }, fabric.Unknown},
		"goaway, then closed":    {func(p peer) { p.goAway(p.id); p.conn.Close() }, fabric.Unknown},
		"cancelled":              {func(p peer) { p.reset(http2.ErrCodeCancel) }, fabric.Unknown},
		"reset with no error":    {func(p peer) { p.reset(http2.ErrCodeNo) }, fabric.Unknown},
		"closed in the body":     {func(p peer) { p.begin(); p.data(false, "o"); p.conn.Close() }, fabric.Unknown},
		"shorter than stated":    {func(p peer) { p.headers(false, ":status", "200", "content-length", "3"); p.data(true, "ok") }, fabric.Unknown},
		"no body, though stated": {func(p peer) { p.headers(true, ":status", "200", "content-length", "2") }, fabric.Unknown},
		"body before headers":    {func(p peer) { p.data(true, "ok") }, fabric.Unknown},
		"no status":              {func(p peer) { p.headers(true, "a", "b") }, fabric.Unknown},
	} {
		server := serveFrames(t, test.answer)
		response, err := post(open(t, newPool(t, server.target, 0), 0), time.Minute)
		if fabric.OutcomeOf(err) != test.want || err == nil && string(response.Body) != "ok" || server.requests.Load() != 1 {
			t.Errorf("%s: %v (%v), with the body %q after %d requests; want %v", name, fabric.OutcomeOf(err), err, response.Body, server.requests.Load(), test.want)
		}
	}
}

func TestFramesThatComeWhileIdleCostNoRequest(t *testing.T) {
	for connections, idle := range map[int32]func(peer){
		1: func(p peer) { _ = p.WritePing(false, [8]byte{}); _ = p.WriteSettings(); p.reset(http2.ErrCodeNo) },
		2: func(p peer) { p.goAway(p.id) },
	} {
		read, written := make(chan bool, 2), make(chan bool, 2)
		server := serveFrames(t, func(p peer) {
			p.ok()
			<-read
			idle(p)
			written <- true
		})
		client := open(t, newPool(t, server.target, 0), 0)
		for range 2 {
			mustPost(t, client)
			read <- true
			<-written
			time.Sleep(2 * socket.FreshFor)
		}
		if got := server.connections.Load(); got != connections {
			t.Errorf("%d connections, want %d", got, connections)
		}
	}
}

func TestTheVersionFollowsTheSettingAndTheServer(t *testing.T) {
	both, only1, only2 := []string{"h2", "http/1.1"}, []string{"http/1.1"}, []string{"h2"}
	for _, test := range []struct {
		serves  []string
		setting fabric.HTTPVersion
		want    string
	}{
		{both, fabric.HTTPAuto, "HTTP/1.1"}, {both, fabric.HTTP2, "HTTP/2.0"}, {only2, fabric.HTTPAuto, "HTTP/2.0"},
		{[]string{}, fabric.HTTPAuto, "HTTP/1.1"}, {[]string{}, fabric.HTTP2, ""}, {only1, fabric.HTTP2, ""},
	} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) }))
		server.EnableHTTP2, server.TLS = true, &tls.Config{NextProtos: test.serves}
		server.StartTLS()
		t.Cleanup(server.Close)
		target := fabric.Target{URLs: []string{server.URL}, HTTP: test.setting, TLS: &tls.Config{RootCAs: x509.NewCertPool()}}
		target.TLS.RootCAs.AddCert(server.Certificate())
		response, err := post(open(t, newPool(t, target, 0), 0), time.Minute)
		if string(response.Body) != test.want || (test.want == "") != errors.Is(err, ErrCannotConnect) {
			t.Errorf("%+v: %q, %v", test, response.Body, err)
		}
	}
	plain := fabric.Target{URLs: []string{serveHTTP(t, func(http.ResponseWriter, *http.Request) {})}, HTTP: fabric.HTTP2}
	if _, err := post(open(t, newPool(t, plain, 0), 0), time.Minute); !errors.Is(err, ErrCannotConnect) {
		t.Errorf("HTTP/2 to a server of HTTP/1.1 gave %v", err)
	}
}

func TestHTTP2CarriesLargeBodiesHeadersAndCookies(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Set-Cookie", "seen=yes")
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("X-Got", fmt.Sprintf("%s %s %d %s", r.Proto, r.URL, len(r.Header.Get("X-Long")), r.Header.Get("Cookie")))
		packer, _ := gzip.NewWriterLevel(w, gzip.NoCompression)
		_, _ = packer.Write(body)
		packer.Close()
	}))
	server.Config.Protocols, server.Config.HTTP2 = new(http.Protocols), &http.HTTP2Config{MaxReadFrameSize: defaultFrameSize}
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	headers := map[string]string{"X-Long": strings.Repeat("~", 40_000), "Connection": "keep-alive"}
	client := open(t, newPool(t, fabric.Target{URLs: []string{server.URL + "/a?b"}, HTTP: fabric.HTTP2, Headers: headers}, 0), 0)
	request := &Request{Body: bytes.Repeat([]byte("0123456789"), 300_000), Limit: 4 << 20}
	for _, cookie := range []string{"", " seen=yes"} {
		var response Response
		err := client.Do(t.Context(), request, &response)
		if got := string(response.Header("X-Got")); err != nil || !bytes.Equal(response.Body, request.Body) || strings.TrimSpace(got) != "HTTP/2.0 /a?b 40000"+cookie {
			t.Fatalf("%d bytes and %q came back: %v", len(response.Body), got, err)
		}
	}
	request.Limit = 1 << 20
	if err := client.Do(t.Context(), request, new(Response)); !strings.Contains(fmt.Sprint(err), "larger than the limit") {
		t.Errorf("past the limit: %v", err)
	}
}
