package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// connect logs in as the agent, on one connection that never resends.
func connect(ctx context.Context, target fabric.Target, agent fabric.Agent) (*goredis.Client, error) {
	options, err := goredis.ParseURL(target.URL(agent))
	if err != nil {
		return nil, err
	}
	if options.Password, err = driverkit.Password(ctx, target, agent, options.Password); err != nil {
		return nil, err
	}
	secure := options.TLSConfig
	if target.TLS != nil {
		secure = driverkit.TLS(target, driverkit.Endpoint(target, agent, "6379").Hostname())
	}
	options.Dialer = func(ctx context.Context, _, address string) (net.Conn, error) {
		conn, err := target.Dial(ctx, agent, address)
		if err == nil && secure != nil {
			conn = tls.Client(conn, secure)
		}
		return conn, driverkit.Failed(err)
	}
	const off, bufferSize = -1, 4096
	options.MaxRetries, options.DialerRetries = off, 1
	options.ReadTimeout, options.WriteTimeout, options.ContextTimeoutEnabled = off, off, true
	options.PoolSize, options.PipelinePoolSize = 1, off
	options.ReadBufferSize, options.WriteBufferSize = bufferSize, bufferSize
	options.Protocol, options.DisableIdentity = 2, true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	conn := goredis.NewClient(options)
	if err := conn.Ping(ctx).Err(); err != nil {
		_ = conn.Close()
		return nil, classifyError(err)
	}
	return conn, nil
}

// session is an agent's connection, made again after it breaks.
type session struct {
	target fabric.Target
	agent  fabric.Agent
	conn   *goredis.Client
}

// ready connects if need be. Its error is a failure, since no call was sent.
func (s *session) ready(ctx context.Context) (err error) {
	if err = ctx.Err(); err == nil && s.conn == nil {
		s.conn, err = connect(ctx, s.target, s.agent)
	}
	return driverkit.Failed(err)
}

// after classifies a command's error, and closes the connection if it is of no more use.
func (s *session) after(err error) error {
	if err == nil {
		return nil
	}
	if code := codeOf(err); code == "" || code == "NOAUTH" || code == "WRONGPASS" {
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
		`EXECABORT Transaction discarded`,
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
