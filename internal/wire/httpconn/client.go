package httpconn

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/monotonic"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
	"github.com/leasesoak/leasesoak/internal/wire/socket"
)

// ErrTooLate is a call whose deadline had passed before it could be sent.
var ErrTooLate = fmt.Errorf("%w: the deadline passed before the call was sent", fabric.ErrFailed)

// ErrCannotConnect is a call for which no connection could be made.
var ErrCannotConnect = fmt.Errorf("%w: cannot connect", fabric.ErrFailed)

var errNoConnection = fmt.Errorf("%w: no shared connection came free in time: raise connections", fabric.ErrFailed)

// Client makes one agent's requests, one at a time, with the agent's own
// endpoint, credential and cookies.
type Client struct {
	pool       *Pool
	endpoint   *endpoint
	agent      fabric.Agent
	own        link
	credential string
	// rejected says that the target turned the credential down.
	rejected bool
	cookies  jar
	replied  time.Duration
}

// Request is one request. The zero value of a field is its usual one.
type Request struct {
	// Method is POST unless given.
	Method string
	// Path is the escaped path and query, where they are not the URL's.
	Path string
	// Headers are whole lines, each ending in CRLF. The caller vouches for them.
	Headers []byte
	Body    []byte
	// Limit is the most bytes that the reply's body may have.
	Limit int
	// Enough, if set, is shown the body of an event stream while more may come, and
	// ends the reading by returning true.
	Enough func(body []byte) bool
	// Interruptible makes the request end when its context is cancelled, and
	// not only at its deadline. That costs a few allocations.
	Interruptible bool
}

// Open returns an agent's client, having fetched its credential. It connects on first use.
func (p *Pool) Open(ctx context.Context, agent fabric.Agent) (*Client, error) {
	client := &Client{pool: p, endpoint: p.endpoints[agent.Number%len(p.endpoints)], agent: agent}
	if err := client.fetchCredential(ctx); err != nil {
		return nil, err
	}
	return client, nil
}

// Path returns the path and query of the client's URL.
func (c *Client) Path() string { return c.endpoint.path }

// ElapsedAtLastReply returns when the latest whole reply came, by [monotonic.Elapsed].
func (c *Client) ElapsedAtLastReply() time.Duration { return c.replied }

// Credential returns the agent's own secret, if it has one.
func (c *Client) Credential() string { return c.credential }

// Quote makes a target's text fit for an error: short, printable, and free of
// the secrets that this client sends.
func (c *Client) Quote(text string) string { return phrase.ClipTo(c.Hide(text), longestQuote) }

// Hide returns the start of a target's text without the secrets that this client sends.
func (c *Client) Hide(text string) string {
	if c.credential == "" && len(c.cookies) == 0 {
		return c.pool.masker.Replace(text[:min(len(text), longestRead)])
	}
	secrets := append(slices.Clip(c.pool.secrets), c.credential)
	for _, held := range c.cookies {
		secrets = append(secrets, held.value)
	}
	return Hide(text, secrets)
}

// Close closes the client's own connection. A later request opens a new one.
func (c *Client) Close() { c.own.close() }

func (c *Client) fetchCredential(ctx context.Context) error {
	if c.pool.target.Credential == nil {
		return nil
	}
	secret, err := c.pool.target.Credential(ctx, c.agent)
	if secret = strings.TrimSpace(secret); err == nil && !httpguts.ValidHeaderFieldValue(secret) {
		err = errors.New("it holds a line break or another control character")
	}
	if err != nil {
		return fmt.Errorf("%w: no credential: %w", fabric.ErrUnauthorized, err)
	}
	c.credential, c.rejected = secret, false
	return nil
}

// Do sends a request once and reads its reply, whatever the status, into
// response. Beside an error, response holds as much as is known.
func (c *Client) Do(ctx context.Context, request *Request, response *Response) error {
	response.reset()
	if c.rejected {
		if err := c.fetchCredential(ctx); err != nil {
			return err
		}
	}
	held := &c.own
	if c.endpoint.shared != nil {
		if held, response.Waited = c.endpoint.borrow(ctx); held == nil {
			return errNoConnection
		}
		defer func() { c.endpoint.shared <- held }()
	}
	if err := c.exchange(ctx, held, request, response); err != nil {
		held.close()
		return err
	}
	c.rejected = response.Status == http.StatusUnauthorized || response.Status == http.StatusForbidden
	c.cookies.update(&response.header)
	if name := c.pool.target.ReplicaHeader; name != "" {
		held.noteReplica(response.Header(name), c)
		response.Replica = held.replica
	}
	return nil
}

func (c *Client) exchange(ctx context.Context, held *link, request *Request, response *Response) error {
	deadline, bounded := ctx.Deadline()
	_, onlyDeadline := driverkit.OnlyDeadline(ctx)
	now := monotonic.Now()
	if !onlyDeadline && ctx.Err() != nil || bounded && !now.Before(deadline) {
		return ErrTooLate
	}
	if !held.usable(now) {
		if err := held.connect(ctx, c); err != nil {
			return fmt.Errorf("%w to %s: %s", ErrCannotConnect, c.endpoint.address, cause(err))
		}
	}
	conn := held.conn
	// Past the deadline the connection refuses to write, however long connecting took.
	_ = conn.SetDeadline(deadline)
	if request.Interruptible || !bounded {
		stop := context.AfterFunc(ctx, func() {
			if errors.Is(ctx.Err(), context.Canceled) {
				_ = conn.Close()
			}
		})
		defer func() {
			if !stop() {
				held.close()
			}
		}()
	}
	response.wire = c.appendHead(response.wire, request)
	var reusable bool
	var err error
	if held.framed != nil {
		reusable, err = held.framed.exchange(c.endpoint.scheme, string(response.wire), request, response, deadline)
	} else {
		response.wire = append(response.wire, request.Body...)
		var written, read int
		switch written, read, err = socket.Exchange(conn, response.wire, response.wire[:cap(response.wire)]); {
		case written == 0:
			return fmt.Errorf("%w: cannot send to %s: %s", fabric.ErrFailed, c.endpoint.address, cause(err))
		case written < len(response.wire):
			return fmt.Errorf("sending to %s: %s", c.endpoint.address, cause(err))
		case read == 0 && err != nil:
			err = noAnswer(err)
		default:
			response.wire = response.wire[:read]
			reusable, err = response.read(conn, request, deadline)
		}
	}
	if err != nil {
		held.noteFailure(now, err)
		return fmt.Errorf("%s: %w", c.endpoint.address, err)
	}
	c.replied = monotonic.Elapsed()
	held.noteReply(monotonic.At(c.replied), response.Header("Keep-Alive"))
	if !reusable {
		held.close()
	}
	return nil
}

// appendHead writes all of a request but its body, as HTTP/1.1 has it.
func (c *Client) appendHead(out []byte, request *Request) []byte {
	method, path := request.Method, request.Path
	if method == "" {
		method = http.MethodPost
	}
	if path == "" {
		path = c.endpoint.path
	}
	out = append(append(append(out, method...), ' '), path...)
	out = append(append(out, " HTTP/1.1\r\n"...), c.endpoint.headers...)
	if c.credential != "" {
		out = append(append(out, c.pool.target.CredentialHeader...), ": "...)
		out = append(append(out, c.credential...), "\r\n"...)
	}
	out = append(c.cookies.appendHeader(out), request.Headers...)
	if len(request.Body) > 0 || (method != http.MethodGet && method != http.MethodHead) {
		out = strconv.AppendInt(append(out, "Content-Length: "...), int64(len(request.Body)), 10)
		out = append(out, "\r\n"...)
	}
	return append(out, "\r\n"...)
}

// borrow waits for a shared link, and returns nil if none comes free in time.
func (e *endpoint) borrow(ctx context.Context) (*link, time.Duration) {
	select {
	case free := <-e.shared:
		return free, 0
	default:
	}
	began := time.Now()
	ctx, cancel := Bound(ctx)
	defer cancel()
	select {
	case free := <-e.shared:
		return free, time.Since(began)
	case <-ctx.Done():
		return nil, time.Since(began)
	}
}

// Bound returns a context that is done at ctx's deadline. Agents' contexts may
// state a deadline without running a timer for it.
func Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return ctx, func() {}
	}
	// A deadline no earlier than the parent's would be left to the parent.
	return context.WithDeadline(ctx, deadline.Add(-time.Nanosecond))
}
