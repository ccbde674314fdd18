package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/sqlqueue"
	"github.com/leasesoak/leasesoak/fabric/internal/testserver"
	"github.com/leasesoak/leasesoak/internal/wire/socket"
)

// sendAsAgent runs a statement of one parameter, and puts all that came of it into words.
func sendAsAgent(t *testing.T, conn *connection, statement *sqlqueue.Statement, value string, timeout time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	request := sqlqueue.Request{Statement: statement}
	if strings.Contains(statement.SQL, "$1") {
		request.Values = [][]byte{[]byte(value)}
	}
	reply, _, err := conn.Send(testserver.AgentsContext{Context: ctx}, request)
	if err != nil {
		return err.Error(), err
	}
	words := fmt.Sprintf("%s|%d|%d|%d", reply.Tag, reply.Counts, reply.Count, len(reply.Fields))
	for _, cells := range reply.Rows {
		for i, cell := range cells {
			if words += " " + reply.Fields[i].Name + "=" + string(cell); cell == nil {
				words += "NULL"
			}
		}
	}
	return words, nil
}

func (s server) connect(t *testing.T) *connection {
	conn, err := connect(t.Context(), s.target, fabric.Agent{}, map[string]string{applicationName: "leasesoak test"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Disconnect)
	return conn
}

// A statement's first use prepares it, and the later ones take another way.
func (s server) preparedAnswersAlike(t *testing.T) {
	conn, long := s.connect(t), strings.Repeat("x", 100)
	if err := conn.exec(t.Context(), "CREATE TEMP TABLE late (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)"); err != nil {
		t.Fatal(err)
	}
	for sql, want := range map[string]string{
		"SELECT '' AS a, NULL AS b, $1::text AS c":                           "SELECT 1|1|1|3 a= b=NULL c=2",
		"SELECT n, repeat('x', 100) AS t FROM generate_series(1, $1) n":      "SELECT 2|1|2|2 n=1 t=" + long + " n=2 t=" + long,
		"SELECT 1 AS a, 2 AS b, 3 AS c, 4 AS d, 5 AS e, $1::int AS \"Up\"":   "|6 a=1 b=2 c=3 d=4 e=5 up=2",
		"SELECT n, repeat('x', 100) AS t FROM generate_series(1, 50 * $1) n": " n=99 t=" + long + " n=100 t=" + long,
		"SELECT 1 WHERE $1::int < 0":                                         "SELECT 0|1|0|0",
		"SELECT":                                                             "SELECT 1|1|1|0",
		"DELETE FROM late":                                                   "DELETE 0|2|0|0",
		"DO $$ BEGIN RAISE NOTICE 'hello'; END $$":                           "DO|0|0|0",
		"-- nothing": "|0|0|0",
		"SELECT 1 / (n - $1) FROM generate_series(1, 3) n": "SQLSTATE 22012",
		"INSERT INTO late VALUES (1), (1) RETURNING n":     "SQLSTATE 23505",
	} {
		statement := &sqlqueue.Statement{Name: fmt.Sprint("s", len(conn.prepared)), SQL: sql}
		for use := range 3 {
			if got, _ := sendAsAgent(t, conn, statement, "2", time.Minute); !strings.Contains(got, want) || conn.Spent() {
				t.Errorf("use %d of %s: got %q, want %q", use+1, sql, got, want)
			}
		}
	}
	begin, end := &sqlqueue.Statement{Name: "begin", SQL: "BEGIN"}, &sqlqueue.Statement{Name: "end", SQL: "END"}
	for _, statement := range []*sqlqueue.Statement{begin, end, begin, end, begin, end} {
		if got, _ := sendAsAgent(t, conn, statement, "", time.Minute); conn.InTransaction() != (statement == begin) {
			t.Errorf("after %s, in a transaction: %v", got, conn.InTransaction())
		}
	}
	counting := &sqlqueue.Statement{Name: "counting", SQL: "INSERT INTO late SELECT random() * 1e9 FROM generate_series(1, $1)"}
	for _, count := range []string{"1", "1", "0", "2"} {
		if got, _ := sendAsAgent(t, conn, counting, count, time.Minute); got != "INSERT 0 "+count+"|2|"+count+"|0" {
			t.Errorf("got %q for %s rows", got, count)
		}
	}
}

func (s server) unansweredPreparedEndsItsConnection(t *testing.T) {
	for sql, timesOut := range map[string]bool{"SELECT pg_sleep($1)": true, "SELECT $1::int > 0 AND pg_terminate_backend(pg_backend_pid())": false} {
		conn, statement := s.connect(t), &sqlqueue.Statement{Name: "slow", SQL: sql}
		if _, err := sendAsAgent(t, conn, statement, "0", time.Minute); err != nil {
			t.Fatal(err)
		}
		timeout := time.Minute
		if timesOut {
			timeout = 100 * time.Millisecond
		}
		_, err := sendAsAgent(t, conn, statement, "2", timeout)
		if fabric.OutcomeOf(classifyError(err)) != fabric.Unknown || errors.Is(err, context.DeadlineExceeded) != timesOut || !conn.Spent() {
			t.Errorf("%s: %v; spent: %v", sql, err, conn.Spent())
		}
	}
}

func (s server) cursorGivesItsOwnColumns(t *testing.T) {
	conn, fetch := s.connect(t), &sqlqueue.Statement{Name: "fetching", SQL: "FETCH 1 FROM c"}
	if _, err := sendAsAgent(t, conn, fetch, "", time.Minute); err == nil {
		t.Fatal("there is no cursor yet")
	}
	if err := conn.exec(t.Context(), "DECLARE c CURSOR WITH HOLD FOR SELECT 7 AS id"); err != nil {
		t.Fatal(err)
	}
	if got, _ := sendAsAgent(t, conn, fetch, "", time.Minute); !strings.HasSuffix(got, " id=7") {
		t.Error(got)
	}
}

// halfClosing dials through a proxy that passes a close on, and goes on taking bytes. It says when it has.
func halfClosing(t *testing.T, closed chan<- struct{}) func(context.Context, fabric.Agent, string) (net.Conn, error) {
	return func(_ context.Context, _ fabric.Agent, address string) (net.Conn, error) {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		t.Cleanup(func() { _ = listener.Close() })
		go func() {
			near, acceptErr := listener.AcceptTCP()
			far, dialErr := net.Dial("tcp", address)
			if errors.Join(acceptErr, dialErr) != nil {
				return
			}
			defer near.Close()
			defer far.Close()
			go func() {
				_, _ = io.Copy(near, far)
				_ = near.CloseWrite()
				close(closed)
			}()
			_, _ = io.Copy(far, near)
			_, _ = io.Copy(io.Discard, near)
		}()
		return net.Dial("tcp", listener.Addr().String())
	}
}

func (s server) endedSessionIsNoticedAtOnce(t *testing.T) {
	operator, closed := s.connect(t), make(chan struct{})
	s.target.Dialer = halfClosing(t, closed)
	conn, statement := s.connect(t), &sqlqueue.Statement{Name: "one", SQL: "SELECT 1"}
	for range 2 {
		if _, err := sendAsAgent(t, conn, statement, "", time.Minute); err != nil {
			t.Fatal(err)
		}
	}
	if err := operator.exec(t.Context(), fmt.Sprintf("SELECT pg_terminate_backend(%d)", conn.PID())); err != nil {
		t.Fatal(err)
	}
	<-closed
	time.Sleep(10 * socket.FreshFor)
	if said, _ := sendAsAgent(t, conn, statement, "", 10*time.Second); !strings.Contains(said, "57P01") {
		t.Error(said)
	}
}

// cutAtLogin is a connection that breaks once the login has been sent.
type cutAtLogin struct {
	net.Conn
	goodbye <-chan struct{}
}

func (c cutAtLogin) Write(data []byte) (int, error) {
	defer c.Close()
	return c.Conn.Write(data)
}

// SetDeadline holds the library's goodbye back, which sets one first.
func (c cutAtLogin) SetDeadline(at time.Time) error {
	<-c.goodbye
	return c.Conn.SetDeadline(at)
}

// The library says goodbye to a failed try in the background, by when it may have made the next.
func (s server) failedTryLeavesTheNextAlone(t *testing.T) {
	// In this mode it tries without TLS, and then with it.
	s.target.URLs, s.target.TLS = []string{s.target.URLs[0] + "?sslmode=allow"}, nil
	tries, connected := 0, make(chan struct{})
	s.target.Dialer = func(_ context.Context, _ fabric.Agent, address string) (net.Conn, error) {
		conn, err := net.Dial("tcp", address)
		if tries++; tries == 1 {
			return cutAtLogin{conn, connected}, err
		}
		return conn, err
	}
	conn, statement := s.connect(t), &sqlqueue.Statement{Name: "one", SQL: "SELECT 1"}
	close(connected)
	for range 100 {
		if _, err := sendAsAgent(t, conn, statement, "", time.Minute); err != nil {
			t.Fatal(err)
		}
	}
}
