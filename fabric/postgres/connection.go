package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/sqlqueue"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
	"github.com/leasesoak/leasesoak/internal/wire/socket"
)

// connection is a session with the server, or with a pooler in front of it.
type connection struct {
	*pgconn.PgConn
	line *line
	// pooled says that each transaction may get another of the server's sessions,
	// which other clients use too. Nothing may then be left in it.
	pooled bool
	// setLocal is the SQL that gives a pooled transaction the run's settings.
	setLocal string
	prepared map[string]*preparedStatement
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
		conn, err := target.Dial(ctx, agent, address)
		return socket.Direct(conn), err
	}
	conn := &connection{prepared: map[string]*preparedStatement{}}
	config.BuildFrontend = func(reader io.Reader, writer io.Writer) *pgproto3.Frontend {
		// Each host that is tried gets its own, since the library says goodbye to one in the background.
		conn.line = newLine(reader, writer.(net.Conn))
		return conn.line.messages
	}
	if conn.PgConn, err = pgconn.ConnectConfig(ctx, config); err != nil {
		return nil, classifyUnsent(err)
	}
	established.Store(true)
	if err := conn.apply(ctx, settings); err != nil {
		conn.Disconnect()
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

// Begin opens a transaction. It is a round trip of its own because a pooler
// makes it wait for a server, and would pass a waiting statement on long after
// its caller had given up.
func (c *connection) Begin(ctx context.Context) error {
	return classifyUnsent(c.exec(ctx, "BEGIN;"+c.setLocal))
}

func (c *connection) exec(ctx context.Context, sql string) error {
	return c.within(ctx, func(ctx context.Context) error { return c.Exec(ctx, sql).Close() })
}

// within leaves the deadline of an agent's call to the socket. To watch its
// context, the library would start a timer and a goroutine for each statement.
func (c *connection) within(ctx context.Context, exchange func(context.Context) error) error {
	deadline, only := driverkit.OnlyDeadline(ctx)
	if !only || ctx.Err() != nil {
		return exchange(ctx)
	}
	// On a closed socket these fail, and so does the exchange.
	_ = c.Conn().SetDeadline(deadline)
	err := exchange(context.Background())
	_ = c.Conn().SetDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("timeout: %w", context.DeadlineExceeded)
	}
	return err
}

func (c *connection) Commit(ctx context.Context) error   { return c.exec(ctx, "COMMIT") }
func (c *connection) Rollback(ctx context.Context) error { return c.exec(ctx, "ROLLBACK") }
func (c *connection) InTransaction() bool                { return c.TxStatus() != 'I' }
func (c *connection) Pooled() bool                       { return c.pooled }

func (c *connection) Spent() bool {
	return c.IsClosed() || !c.turnEnds.IsZero() && time.Now().After(c.turnEnds)
}

func (c *connection) Describe(ctx context.Context, statement *sqlqueue.Statement) (sqlqueue.Description, error) {
	description, err := c.Prepare(ctx, "", statement.SQL, nil)
	if err != nil {
		return sqlqueue.Description{}, fmt.Errorf("%w%s", err, hintFor(err))
	}
	if len(description.ParamOIDs) != len(statement.Parameters) {
		return sqlqueue.Description{}, errors.New("name the parameters, as in @id, instead of numbering them")
	}
	return sqlqueue.Description{Fields: fieldsOf(description.Fields)}, nil
}

var elementEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// arrayOf writes values as an array, whose type the server infers.
func arrayOf(values [][]byte) []byte {
	elements := make([]string, len(values))
	for i, value := range values {
		elements[i] = `"` + elementEscaper.Replace(string(value)) + `"`
	}
	return []byte("{" + strings.Join(elements, ",") + "}")
}

// A transaction gets its id when it first changes or locks a row.
const wroteQuery = "SELECT txid_current_if_assigned() IS NOT NULL"

// Send makes one round trip.
func (c *connection) Send(ctx context.Context, r sqlqueue.Request) (reply *sqlqueue.Reply, wrote bool, err error) {
	if r.IDs != nil {
		r.Values[slices.Index(r.Parameters, sqlqueue.ListOfIDs)] = arrayOf(r.IDs)
	}
	err = c.within(ctx, func(ctx context.Context) error {
		reply, wrote, err = c.send(ctx, r)
		return err
	})
	return reply, wrote, err
}

func (c *connection) send(ctx context.Context, r sqlqueue.Request) (reply *sqlqueue.Reply, wrote bool, err error) {
	known := c.prepared[r.Name]
	if known != nil && !known.varies && !r.AskWrote && !r.Commit && ctx.Done() == nil {
		reply, err = c.runPrepared(known, r)
		return reply, false, err
	}
	pipeline := c.StartPipeline(ctx)
	switch {
	case c.pooled:
		pipeline.SendQueryParams(r.SQL, r.Values, nil, nil, nil)
	case known == nil:
		pipeline.SendPrepare(r.Name, r.SQL, nil)
		fallthrough
	default:
		pipeline.SendQueryPrepared(r.Name, r.Values, nil, nil)
	}
	if r.AskWrote {
		pipeline.SendQueryParams(wroteQuery, nil, nil, nil, nil)
	}
	if r.Commit {
		pipeline.SendQueryParams("COMMIT", nil, nil, nil, nil)
	}
	var replies []*sqlqueue.Reply
	err = pipeline.Sync()
	for synced := false; err == nil && !synced; {
		results, failure := pipeline.GetResults()
		err = failure
		switch results := results.(type) {
		case *pgconn.StatementDescription:
			if err == nil {
				c.prepared[r.Name] = &preparedStatement{fields: fieldsOf(results.Fields), varies: varyingPattern.MatchString(r.SQL)}
			}
		case *pgconn.ResultReader:
			if err == nil {
				reply, err = readReply(results)
				replies = append(replies, reply)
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
	return replies[0], r.AskWrote && string(replies[1].Rows[0][0]) == "t", nil
}

// Disconnect says goodbye if the session is sound, and never waits for the server.
func (c *connection) Disconnect() {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = c.Close(ctx)
	_ = c.Conn().Close()
}
