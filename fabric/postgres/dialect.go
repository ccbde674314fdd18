package postgres

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/sqlqueue"
)

// poolerTurn is how long a connection to a pooler is kept before it is closed. In session
// mode it occupies one of the pooler's few server connections, and other workers and the
// cleanup may be waiting for one.
const poolerTurn = time.Second

var parameterPattern = regexp.MustCompile(`@([A-Za-z_]\w*)`)

// dialect implements [sqlqueue.Dialect].
type dialect struct {
	options sqlqueue.Options
	// turn is how long a connection to a pooler is kept.
	turn time.Duration
}

func (*dialect) Traits() sqlqueue.Traits {
	return sqlqueue.Traits{RaiseCode: `RAISE EXCEPTION is "P0001"`}
}

func (*dialect) Bind(text string) (sql string, parameters []string, err error) {
	// Binding each name to itself makes pgx's lexer, which skips strings and
	// comments, tell the order of the parameters.
	names := pgx.NamedArgs{}
	for _, match := range parameterPattern.FindAllStringSubmatch(text, -1) {
		names[match[1]] = strings.ToLower(match[1])
	}
	sql, ordered, err := names.RewriteQuery(context.Background(), nil, text, nil)
	for _, parameter := range ordered {
		parameters = append(parameters, fmt.Sprint(parameter))
	}
	return sql, parameters, err
}

func (d *dialect) Connect(ctx context.Context, target fabric.Target, agent fabric.Agent, run fabric.Run, keep bool) (sqlqueue.Conn, error) {
	conn, err := connect(ctx, target, agent, d.settings(run))
	if err != nil {
		return nil, err
	}
	if conn.pooled && !keep {
		conn.turnEnds = time.Now().Add(d.turn)
	}
	return conn, nil
}

// settings are those of each of the run's sessions.
func (d *dialect) settings(run fabric.Run) map[string]string {
	settings := map[string]string{
		applicationName:                       "leasesoak " + run.ID,
		"datestyle":                           "ISO",
		"statement_timeout":                   strconv.FormatInt(sqlqueue.ServerTimeout.Milliseconds(), 10),
		"idle_in_transaction_session_timeout": strconv.FormatInt((sqlqueue.ServerTimeout + d.options.Pause).Milliseconds(), 10),
	}
	if len(d.options.Setup) > 0 {
		settings[searchPath] = schemaOf(run)
	}
	if level := d.options.Level(); level != "" {
		settings[defaultIsolation] = level
	}
	return settings
}

func (*dialect) ParseTime(text []byte) time.Time {
	var parsed pgtype.Timestamptz
	if parsed.Scan(string(text)) != nil {
		return time.Time{}
	}
	return parsed.Time
}
