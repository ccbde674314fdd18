package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// connection is a session with the server, or with a pooler in front of it.
type connection struct {
	*pgconn.PgConn
	// pooled says that each transaction may get another of the server's sessions,
	// which other clients use too. Nothing may then be left in it.
	pooled bool
	// setLocal is the SQL that gives a pooled transaction the run's settings.
	setLocal string
	prepared map[string]bool
	// turnEnds, if set, is when its pool gives it up.
	turnEnds time.Time
}

// connect logs in as the agent, through its faults.
func connect(ctx context.Context, target fabric.Target, agent fabric.Agent, settings map[string]string) (*connection, error) {
	config, err := parseURL(target.URL(agent))
	if err != nil {
		return nil, err
	}
	if config.Password, err = driverkit.Password(ctx, target, agent, config.Password); err != nil {
		return nil, err
	}
	config.RuntimeParams, settings = splitSettings(settings, config.RuntimeParams)
	if target.TLS != nil {
		config.TLSConfig = driverkit.TLS(target, config.Host)
		for _, fallback := range config.Fallbacks {
			fallback.TLSConfig = driverkit.TLS(target, fallback.Host)
		}
	}
	var established atomic.Bool
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		switch {
		case established.Load():
			// pgconn dials again to cancel a statement, which would hide what the
			// statement does when its caller has gone.
			return nil, errors.ErrUnsupported
		case network == "unix":
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		return target.Dial(ctx, agent, address)
	}
	session, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, classifyUnsent(err)
	}
	established.Store(true)
	conn := &connection{PgConn: session, prepared: map[string]bool{}}
	if err := conn.apply(ctx, settings); err != nil {
		conn.close()
		return nil, classifyUnsent(fmt.Errorf("first query after the login: %w", err))
	}
	return conn, nil
}

func parseURL(text string) (*pgconn.Config, error) {
	config, err := pgconn.ParseConfig(text)
	if err != nil {
		// The library's message quotes the URL, and cannot always find the password in it.
		return nil, errors.New("target.url is not of the form postgres://user:password@host:port/database?sslmode=..., or names a file that cannot be read")
	}
	return config, nil
}

// begin opens a transaction. It is a round trip of its own because a pooler
// makes it wait for a server, and would pass a waiting statement on long after
// its caller had given up.
func (c *connection) begin(ctx context.Context) error {
	return classifyUnsent(c.Exec(ctx, "BEGIN;"+c.setLocal).Close())
}

func (c *connection) inTransaction() bool { return c.TxStatus() != 'I' }

// request is a statement, and what follows it in the same round trip.
type request struct {
	*statement
	values [][]byte
	// askWrote asks whether the transaction has written anything.
	askWrote bool
	commit   bool
}

// A transaction gets its id when it first changes or locks a row.
const wroteQuery = "SELECT txid_current_if_assigned() IS NOT NULL"

// send makes one round trip. It returns the statement's reply, and the answer to askWrote.
func (c *connection) send(ctx context.Context, r request) (reply *pgconn.Result, wrote bool, err error) {
	pipeline := c.StartPipeline(ctx)
	switch {
	case c.pooled:
		pipeline.SendQueryParams(r.sql, r.values, nil, nil, nil)
	case !c.prepared[r.name]:
		pipeline.SendPrepare(r.name, r.sql, nil)
		fallthrough
	default:
		pipeline.SendQueryPrepared(r.name, r.values, nil, nil)
	}
	if r.askWrote {
		pipeline.SendQueryParams(wroteQuery, nil, nil, nil, nil)
	}
	if r.commit {
		pipeline.SendQueryParams("COMMIT", nil, nil, nil, nil)
	}
	var replies []*pgconn.Result
	err = pipeline.Sync()
	for synced := false; err == nil && !synced; {
		results, failure := pipeline.GetResults()
		err = failure
		switch results := results.(type) {
		case *pgconn.StatementDescription:
			c.prepared[r.name] = err == nil
		case *pgconn.ResultReader:
			if err == nil {
				read := results.Read()
				replies, err = append(replies, read), read.Err
			}
		default:
			synced = true
		}
	}
	if closeErr := pipeline.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		return nil, false, err
	}
	return replies[0], r.askWrote && string(replies[1].Rows[0][0]) == "t", nil
}

// close says goodbye if the session is sound, and never waits for the server.
func (c *connection) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = c.Close(ctx)
	_ = c.Conn().Close()
}
