package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
	"github.com/leasesoak/leasesoak/internal/wire/socket"
)

// dial logs in as the agent, on one connection that never resends.
func (l *locator) dial(ctx context.Context, e endpoint, address string) (*goredis.Client, error) {
	options := *e.server
	options.Addr = address
	var secure *tls.Config
	if l.target.TLS != nil || options.TLSConfig != nil {
		// Sentinels and nodes mostly announce bare addresses, which a certificate seldom has.
		host, _, _ := net.SplitHostPort(address)
		if net.ParseIP(host) != nil {
			host = e.host
		}
		if secure = driverkit.TLS(l.target, host); l.target.TLS == nil {
			secure.InsecureSkipVerify = options.TLSConfig.InsecureSkipVerify
		}
	}
	options.Dialer = func(ctx context.Context, _, address string) (net.Conn, error) {
		conn, err := l.target.Dial(ctx, l.agent, address)
		if conn = socket.Direct(conn); err == nil && secure != nil {
			conn = tls.Client(conn, secure)
		}
		return l.freshness.watch(conn), driverkit.Failed(err)
	}
	const off, bufferSize = -1, 4096
	options.MaxRetries, options.DialerRetries = off, 1
	options.ReadTimeout, options.WriteTimeout, options.ContextTimeoutEnabled = off, off, true
	options.PoolSize, options.PipelinePoolSize, options.ConnMaxLifetime = 1, off, 0
	options.ReadBufferSize, options.WriteBufferSize = bufferSize, bufferSize
	options.Protocol, options.DisableIdentity = 2, true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	if l.name != "" {
		options.OnConnect = func(ctx context.Context, conn *goredis.Conn) error {
			// A server that forbids names costs only the fault kill_connections.
			if err := conn.ClientSetName(ctx, l.name).Err(); codeOf(err) == "" {
				return err
			}
			return nil
		}
	}
	conn := goredis.NewClient(&options)
	if err := conn.Ping(ctx).Err(); err != nil {
		_ = conn.Close()
		return nil, classifyError(err)
	}
	return conn, nil
}

// session is an agent's connection, made again after it breaks.
type session struct {
	locator
	conn *goredis.Client
	// master, if there are Sentinels, is the address that any agent was last told. A master
	// that was only stalled takes writes for a while, so the others do not wait to be turned away.
	master *atomic.Pointer[string]
}

// ready connects if need be. Its error is a failure, since no call was sent.
func (s *session) ready(ctx context.Context) (err error) {
	if s.conn != nil && s.master != nil && *s.master.Load() != s.conn.Options().Addr {
		_ = s.Close()
	}
	if err = ctx.Err(); err == nil && s.conn == nil {
		if s.conn, err = s.connect(ctx); err == nil && s.master != nil {
			s.master.Store(new(s.conn.Options().Addr))
		}
	}
	return driverkit.Failed(err)
}

// after classifies a command's error, and closes the connection if it is of no more use.
func (s *session) after(err error) error {
	if err == nil {
		return nil
	}
	// The next call finds the server that has taken over.
	if slices.Contains([]string{"", "NOAUTH", "WRONGPASS", "MOVED", "CLUSTERDOWN", "READONLY", "MASTERDOWN", "UNBLOCKED"}, codeOf(err)) {
		_ = s.Close()
	}
	return classifyError(err)
}

func (s *session) Close() error {
	conn := s.conn
	if conn == nil {
		return nil
	}
	s.conn = nil
	return conn.Close()
}

// A script can return an error with any code after it has written, so these go
// by the server's own words. The server gives each of them before a command
// runs, or at a script's first write.
var (
	unauthorizedPattern = regexp.MustCompile(`^(NOAUTH (Authentication required|HELLO must)|WRONGPASS invalid username|NOPERM .*(?i:no permissions))`)
	unrunPattern        = regexp.MustCompile(`^(` + strings.Join([]string{
		`LOADING \w+ is loading`, `BUSY \w+ is busy`, `OOM (command not allowed|allow-oom flag)`, `READONLY (You can't write|Can not run script)`,
		`MASTERDOWN Link with`, `MISCONF (\w+ is configured to|Errors writing)`, `NOREPLICAS Not enough good`,
		`(MOVED|ASK) \d+ \S*:\d+$`, `TRYAGAIN Multiple keys`, `CLUSTERDOWN (The cluster is down|Hash slot not served)`,
		`EXECABORT Transaction discarded`, `UNBLOCKED (force unblock|client unblocked)`,
	}, "|") + `)`)
)

// classifyError marks the errors after which nothing has been written.
func classifyError(err error) error {
	reply, is := errors.AsType[goredis.Error](err)
	switch {
	case !is:
	case unauthorizedPattern.MatchString(reply.Error()):
		return fmt.Errorf("%w: %w", fabric.ErrUnauthorized, err)
	case unrunPattern.MatchString(reply.Error()):
		return driverkit.Failed(err)
	case goredis.IsMaxClientsError(err):
		return fmt.Errorf("%w: %w", fabric.ErrThrottled, err)
	}
	return err
}
