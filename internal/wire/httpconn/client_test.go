package httpconn

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/wire/socket"
)

const okReply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// script is a server that answers each request with raw bytes.
type script struct {
	target                fabric.Target
	connections, requests atomic.Int32
}

func serveScript(t *testing.T, answer func(conn net.Conn)) *script {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	s := &script{target: fabric.Target{URLs: []string{"http://" + listener.Addr().String()}}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.connections.Add(1)
			go func() {
				defer conn.Close()
				reader := bufio.NewReader(conn)
				for request, err := http.ReadRequest(reader); err == nil; request, err = http.ReadRequest(reader) {
					_, _ = io.Copy(io.Discard, request.Body)
					s.requests.Add(1)
					answer(conn)
				}
			}()
		}
	}()
	return s
}

func says(text string, thenClose bool) func(net.Conn) {
	return func(conn net.Conn) {
		if fmt.Fprint(conn, text); thenClose {
			conn.Close()
		}
	}
}

func serveHTTP(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func newPool(t *testing.T, target fabric.Target, connections int) *Pool {
	t.Helper()
	pool, err := NewPool(target, connections)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}

func open(t *testing.T, pool *Pool, number int) *Client {
	t.Helper()
	client, err := pool.Open(t.Context(), fabric.Agent{Name: "a", Number: number})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func post(client *Client, limit time.Duration) (*Response, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	response := new(Response)
	enough := func(body []byte) bool { return string(body) == "ok" }
	return response, client.Do(ctx, &Request{Body: []byte("{}"), Limit: 1 << 20, Enough: enough}, response)
}

func mustPost(t *testing.T, client *Client) *Response {
	t.Helper()
	response, err := post(client, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

func TestReadsEveryFraming(t *testing.T) {
	const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
	for name, test := range map[string]struct {
		answer      func(net.Conn)
		connections int32
	}{
		"length":  {says(okReply, false), 1},
		"chunks":  {says(chunked+"\r\n1\r\no\r\n1\r\nk\r\n0\r\nX-Sum: 1\r\n\r\n", false), 1},
		"interim": {says("HTTP/1.1 103 Early Hints\r\n\r\n"+okReply, false), 1},
		"byte by byte": {func(conn net.Conn) {
			for _, letter := range []byte("HTTP/1.1 100 Continue\r\n\r\n" + okReply) {
				_, _ = conn.Write([]byte{letter})
				time.Sleep(100 * time.Microsecond)
			}
		}, 1},
		"long header":  {says("HTTP/1.1 200 OK\r\nX-Long: "+strings.Repeat("x", 20000)+"\r\nContent-Length: 2\r\n\r\nok", false), 1},
		"loose lines":  {says("\r\nHTTP/1.1 200\nX-Folded: a\n\tb\ncontent-LENGTH :2 \nContent-Length: 2\n\nok", false), 1},
		"both lengths": {says(chunked+"Content-Length: 1\r\n\r\n2\r\nok\r\n0\r\n\r\n", false), 1},
		"will close":   {says("HTTP/1.1 200 OK\r\nConnection: te, Close\r\nContent-Length: 2\r\n\r\nok", false), 2},
		"old":          {says("HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok", false), 2},
		"old but kept": {says("HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 2\r\n\r\nok", false), 1},
		"until close":  {says("HTTP/1.0 200 OK\r\n\r\nok", true), 2},
		"extra reply":  {says(okReply+"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nno", false), 2},
		"open stream":  {says(chunked+"Content-Type: text/event-stream\r\n\r\n2\r\nok\r\n", false), 2},
	} {
		server := serveScript(t, test.answer)
		client := open(t, newPool(t, server.target, 0), 0)
		for range 2 {
			if got := mustPost(t, client); got.Status != http.StatusOK || string(got.Body) != "ok" {
				t.Errorf("%s: %d %q", name, got.Status, got.Body)
			}
		}
		if got := server.connections.Load(); got != test.connections {
			t.Errorf("%s: %d connections, want %d", name, got, test.connections)
		}
	}
}

func TestWhatFollowsALongBodyIsNotTheNextAnswer(t *testing.T) {
	body := strings.Repeat("x", 8000)
	server := serveScript(t, says("HTTP/1.1 200 OK\r\nContent-Length: 8000\r\n\r\n"+body+"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n", false))
	client, response := open(t, newPool(t, server.target, 0), 0), new(Response)
	for range 3 {
		if err := client.Do(t.Context(), &Request{Body: []byte("{}"), Limit: 1 << 20}, response); err != nil || string(response.Body) != body || client.own.conn != nil {
			t.Fatalf("status %d, and the connection is kept: %v; %v", response.Status, client.own.conn != nil, err)
		}
	}
}

func TestAFoldedValueIsOneLine(t *testing.T) {
	server := serveScript(t, says("HTTP/1.1 200 OK\r\nX-Folded: a \r\n\t b\r\n c\r\nX-Empty:\n d\nContent-Length: 2\r\n\r\nok", false))
	got := mustPost(t, open(t, newPool(t, server.target, 0), 0))
	if want := (http.Header{"X-Folded": {"a b c"}, "X-Empty": {" d"}, "Content-Length": {"2"}}); !reflect.DeepEqual(got.Headers(), want) || string(got.Body) != "ok" {
		t.Errorf("%q, %q", got.Headers(), got.Body)
	}
}

func TestABrokenReplyIsUnknownNamedAndNeverResent(t *testing.T) {
	endless := func(conn net.Conn) {
		_, err := fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		for err == nil {
			_, err = conn.Write(make([]byte, 1<<16))
		}
	}
	for _, test := range []struct {
		answer func(net.Conn)
		words  string
	}{
		{says("", true), "closed before an answer"},
		{says("", false), "no answer: timed out"},
		{says("SSH-2.0-OpenSSH\r\n", true), "not HTTP"},
		{says("HTTP/1.1 200 OK\r\nX: "+strings.Repeat("x", 40000), false), "headers pass 32 KiB"},
		{says("HTTP/1.1 200 OK\r\n"+strings.Repeat("X: x\r\n", 6000), false), "headers pass 32 KiB"},
		{says("HTTP/1.1 2000 OK\r\n\r\n", false), "not HTTP"},
		{says("HTTP/1.1 200 OK\r\nno colon\r\n\r\n", false), "not HTTP"},
		{says("HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n", false), "not HTTP"},
		{says("HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 1\r\n\r\nok", false), "not HTTP"},
		{says("HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\nok", false), "not HTTP"},
		{says("HTTP/1.1 200 OK\r\nContent-Le", true), "broke off: the connection was closed"},
		{says("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok", true), "broke off: the connection was closed"},
		{says("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n", true), "broke off"},
		{says("HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n", false), "limit of 1 MiB"},
		{endless, "limit of 1 MiB"},
	} {
		server := serveScript(t, test.answer)
		limit := time.Minute
		if strings.Contains(test.words, "timed out") {
			limit = 2 * time.Second
		}
		_, err := post(open(t, newPool(t, server.target, 0), 0), limit)
		if fabric.OutcomeOf(err) != fabric.Unknown || !strings.Contains(err.Error(), test.words) || server.requests.Load() != 1 {
			t.Errorf("want %q once: got %v after %d requests", test.words, err, server.requests.Load())
		}
	}
}

func TestARequestThatWasNotSentFailed(t *testing.T) {
	down := fabric.Target{URLs: []string{"http://user:hunter2@" + testenv.FreeAddress(t) + "/?key=hunter2"}}
	_, err := post(open(t, newPool(t, down, 0), 0), time.Minute)
	if !errors.Is(err, fabric.ErrFailed) || !strings.HasSuffix(err.Error(), "connection refused") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a target that is down: %v", err)
	}

	server := serveScript(t, says(okReply, false))
	server.target.Dialer = func(ctx context.Context, _ fabric.Agent, address string) (net.Conn, error) {
		<-ctx.Done()
		time.Sleep(time.Millisecond)
		return net.Dial("tcp", address)
	}
	for _, limit := range []time.Duration{-time.Second, 20 * time.Millisecond} {
		if _, err := post(open(t, newPool(t, server.target, 0), 0), limit); !errors.Is(err, fabric.ErrFailed) {
			t.Errorf("past a deadline of %s: %v", limit, err)
		}
	}
	if server.requests.Load() != 0 {
		t.Error("a request was sent past its deadline")
	}
}

func TestAnIdleConnectionThatWasClosedIsReplacedBeforeSending(t *testing.T) {
	closed := make(chan struct{}, 1)
	server := serveScript(t, func(conn net.Conn) { says(okReply, true)(conn); closed <- struct{}{} })
	client := open(t, newPool(t, server.target, 0), 0)
	for range 5 {
		mustPost(t, client)
		<-closed
		time.Sleep(10 * socket.FreshFor)
	}
	if got := server.requests.Load(); got != 5 {
		t.Errorf("%d requests for 5 calls", got)
	}
}

func TestIdleTimeoutsAreLearned(t *testing.T) {
	var announced, suffered link
	announced.noteReply(time.Now(), []byte("timeout=5, max=100"))
	suffered.noteReply(time.Now(), nil)
	suffered.noteFailure(suffered.lastUsed.Add(100*time.Millisecond), errClosed)
	if suffered.maxIdle != 0 {
		t.Errorf("took a busy connection's end for an idle timeout of %s", suffered.maxIdle)
	}
	suffered.noteFailure(suffered.lastUsed.Add(5*time.Second), errClosed)
	for _, l := range []*link{&announced, &suffered} {
		l.conn, _ = net.Pipe()
		if !l.usable(l.lastUsed.Add(4*time.Second)) || l.usable(l.lastUsed.Add(4900*time.Millisecond)) {
			t.Errorf("a connection is kept for %s under a timeout of 5s", l.maxIdle)
		}
	}
}

func TestAgentsKeepTheirOwnEndpointCookiesAndCredential(t *testing.T) {
	replica := func(name string) string {
		return serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Replica", name)
			if r.Header.Get("Cookie") == "" {
				http.SetCookie(w, &http.Cookie{Name: "sticky", Value: r.Header.Get("X-Key")})
				w.WriteHeader(http.StatusUnauthorized)
			}
			fmt.Fprint(w, r.Header.Get("Cookie"), " ", r.Header.Get("X-Key"), " ", r.Header.Get("X-Team"))
		})
	}
	fetched := map[int]int{}
	pool := newPool(t, fabric.Target{
		URLs: []string{replica("r0"), replica("r1")}, ReplicaHeader: "x-replica", CredentialHeader: "X-Key",
		Headers: map[string]string{"x-team": "blue", "x-key": "overridden"},
		Credential: func(_ context.Context, agent fabric.Agent) (string, error) {
			fetched[agent.Number]++
			return fmt.Sprintf("key%d.%d", agent.Number, fetched[agent.Number]), nil
		},
	}, 2)
	for number := range 4 {
		client := open(t, pool, number)
		mustPost(t, client)
		mustPost(t, client)
		got, want := mustPost(t, client), fmt.Sprintf("sticky=key%d.1 key%[1]d.2 blue", number)
		if string(got.Body) != want || got.Replica != fmt.Sprint("r", number%2) {
			t.Errorf("replica %q saw %q, want %q", got.Replica, got.Body, want)
		}
	}
}

func TestSharedConnectionsAreCapped(t *testing.T) {
	server := serveScript(t, says(okReply, false))
	pool := newPool(t, server.target, 3)
	var agents sync.WaitGroup
	for number := range 200 {
		client := open(t, pool, number)
		agents.Go(func() {
			if _, err := post(client, time.Minute); err != nil {
				t.Error(err)
			}
		})
	}
	agents.Wait()
	if got := server.connections.Load(); got > 3 {
		t.Errorf("%d connections", got)
	}

	for range 3 {
		held := <-pool.endpoints[0].shared
		defer held.close()
	}
	if got, err := post(open(t, pool, 0), 20*time.Millisecond); !errors.Is(err, errNoConnection) || got.Waited == 0 {
		t.Errorf("with no connection free: %v after %s", err, got.Waited)
	}
}

func TestTLSIsVerified(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }))
	defer server.Close()
	target := fabric.Target{URLs: []string{server.URL}}
	_, err := post(open(t, newPool(t, target, 0), 0), time.Minute)
	if !errors.Is(err, fabric.ErrFailed) || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown authority: %v", err)
	}
	target.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	target.TLS.RootCAs.AddCert(server.Certificate())
	client := open(t, newPool(t, target, 0), 0)
	mustPost(t, client)
	first := client.own.conn
	time.Sleep(2 * socket.FreshFor)
	if mustPost(t, client); client.own.conn != first {
		t.Error("an idle TLS connection was not used again")
	}
}

func TestBadTargetsAreNamedWithoutTheirSecrets(t *testing.T) {
	for _, target := range []fabric.Target{
		{URLs: []string{"http://user:hunter2@host:port/"}},
		{URLs: []string{"ftp://hunter2@host/"}},
		{URLs: []string{"http://host/"}, Headers: map[string]string{"X-Key": "hunter2\r\nX-Other: 1"}},
		{URLs: []string{"http://host/"}, Headers: map[string]string{"X-Key: hunter2": ""}},
	} {
		if _, err := NewPool(target, 0); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: %v", target, err)
		}
	}
	target := fabric.Target{URLs: []string{"http://u:secret1@host/?k=secret2"}, Headers: map[string]string{"X-Key": "Token secret3"}}
	if got := open(t, newPool(t, target, 0), 0).Quote("bad secret1,\x1b\nsecret2 secret3\xff"); got != "bad ***, *** ***\uFFFD" {
		t.Errorf("quoted %q", got)
	}
}
