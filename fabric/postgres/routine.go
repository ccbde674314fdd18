package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/driverkit"
)

var (
	parameterPattern = regexp.MustCompile(`@([A-Za-z_]\w*)`)
	optionalPattern  = regexp.MustCompile(`(?i)^\s*--\s*optional\b`)
	// A procedure or a DO block can commit part of its work and then fail.
	procedurePattern = regexp.MustCompile(`(?is)^(\s|--[^\n]*\n|/\*.*?\*/)*(call|do)\b`)

	errNoRow = errors.New("no row matched")
)

// statement is SQL with its named parameters numbered.
type statement struct {
	// name is unique in the driver, and names the prepared statement.
	name       string
	sql        string
	parameters []string
	optional   bool
	procedure  bool
}

// routine is the statements of one call, and how to run them.
type routine struct {
	name        string
	statements  []statement
	transaction bool
	pause       time.Duration
	refusals    []string
}

func newRoutine(name string, texts Statements, options Options) (*routine, error) {
	r := &routine{name: name, pause: options.Pause, refusals: options.RefusedCodes}
	r.transaction = len(texts) > 1 && options.isolation() != noTransaction
	for i, text := range texts {
		if strings.TrimSpace(text) == "" {
			return nil, fmt.Errorf("%s: statement %d is blank", name, i+1)
		}
		// Binding each name to itself makes pgx's lexer, which skips strings and
		// comments, tell the order of the parameters.
		names := pgx.NamedArgs{}
		for _, match := range parameterPattern.FindAllStringSubmatch(text, -1) {
			names[match[1]] = strings.ToLower(match[1])
		}
		sql, ordered, err := names.RewriteQuery(context.Background(), nil, text, nil)
		if err != nil {
			return nil, fmt.Errorf("%s: statement %d: %w", name, i+1, err)
		}
		next := statement{
			name: fmt.Sprintf("%s_%d", name, i+1), sql: sql,
			optional: optionalPattern.MatchString(text), procedure: procedurePattern.MatchString(text),
		}
		for _, parameter := range ordered {
			next.parameters = append(next.parameters, fmt.Sprint(parameter))
		}
		r.statements = append(r.statements, next)
	}
	return r, nil
}

// mayMatchNothing makes every statement optional.
func (r *routine) mayMatchNothing() {
	for i := range r.statements {
		r.statements[i].optional = true
	}
}

// row is values by name, in PostgreSQL's text form. A nil value is NULL.
type row map[string][]byte

// result is what a routine's statements returned.
type result struct {
	// first merges the first row of each statement.
	first row
	// rows are all those of the last statement that returned columns.
	rows []row
	// deadlineStep is the precision of the deadline column, if there is one.
	deadlineStep time.Duration
}

// run makes the call. An error is errNoRow, or is sorted by its outcome.
func (r *routine) run(ctx context.Context, conn *connection, arguments row) (result, error) {
	for _, next := range r.statements {
		if _, err := conn.prepare(ctx, next); err != nil {
			return result{}, driverkit.Failed(err)
		}
	}
	if !r.transaction {
		return r.runStatements(ctx, conn, arguments)
	}
	if err := conn.Exec(ctx, "BEGIN").Close(); err != nil {
		return result{}, driverkit.Failed(err)
	}
	returned, err := r.runStatements(ctx, conn, arguments)
	if err == nil {
		return returned, r.sort(conn.Exec(ctx, "COMMIT").Close())
	}
	if rollbackErr := conn.Exec(ctx, "ROLLBACK").Close(); rollbackErr != nil {
		// It will never commit, but it may hold row locks for a while yet, and
		// only an unknown outcome tells the checker so.
		return result{}, fmt.Errorf("%s was left open after %q: %w", r.name, err.Error(), rollbackErr)
	}
	if errors.Is(err, errNoRow) {
		return result{}, err
	}
	return result{}, driverkit.Failed(err)
}

func (r *routine) runStatements(ctx context.Context, conn *connection, arguments row) (result, error) {
	returned := result{first: row{}}
	for i, next := range r.statements {
		if i > 0 && r.pause > 0 {
			select {
			case <-time.After(r.pause):
			case <-ctx.Done():
			}
		}
		err := returned.execute(ctx, conn, next, arguments)
		switch {
		case err == nil:
			continue
		case errors.Is(err, errNoRow):
			return result{}, err
		case !r.transaction && (i > 0 || next.procedure) && !r.refuses(err):
			return result{}, err // What came before is committed.
		}
		return result{}, r.sort(err)
	}
	return returned, nil
}

// execute runs one statement and adds its rows to the result.
func (r *result) execute(ctx context.Context, conn *connection, next statement, arguments row) error {
	values := make([][]byte, len(next.parameters))
	for i, name := range next.parameters {
		value, returned := r.first[name]
		if !returned {
			value = arguments[name]
		}
		values[i] = value
	}
	reply := conn.ExecPrepared(ctx, next.name, values, nil, nil).Read()
	if reply.Err != nil {
		return reply.Err
	}
	if matchedNothing(reply) && !next.optional {
		return errNoRow
	}
	if len(reply.Rows) == 0 {
		return nil
	}
	r.rows = make([]row, len(reply.Rows))
	for i, cells := range reply.Rows {
		r.rows[i] = make(row, len(cells))
		for column, field := range reply.FieldDescriptions {
			r.rows[i][strings.ToLower(field.Name)] = cells[column]
			if strings.EqualFold(field.Name, "deadline") {
				r.deadlineStep = precisionOf(field)
			}
		}
	}
	maps.Copy(r.first, r.rows[0])
	return nil
}

// matchedNothing tells "UPDATE 0" from "SET", which has no count. A function
// says the same by returning false.
func matchedNothing(reply *pgconn.Result) bool {
	if len(reply.Rows) == 1 && len(reply.FieldDescriptions) == 1 && reply.FieldDescriptions[0].DataTypeOID == pgtype.BoolOID {
		return string(reply.Rows[0][0]) != "t"
	}
	return strings.HasSuffix(reply.CommandTag.String(), " 0")
}

func (r *routine) refuses(err error) bool {
	reported, is := errors.AsType[*pgconn.PgError](err)
	return is && slices.ContainsFunc(r.refusals, func(code string) bool { return strings.EqualFold(code, reported.Code) })
}

// sort gives the outcome of a statement that would have committed.
func (r *routine) sort(err error) error {
	if r.refuses(err) {
		return errNoRow
	}
	return sortError(err)
}

// sortError marks the errors after which the server has surely rolled back.
func sortError(err error) error {
	reported, is := errors.AsType[*pgconn.PgError](err)
	if !is || len(reported.Code) != 5 {
		return err
	}
	switch code, class := reported.Code, reported.Code[:2]; {
	case class == "28", code == "42501":
		return fmt.Errorf("%w: %w", fabric.ErrUnauthorized, err)
	case code == "53300":
		return fmt.Errorf("%w: %w", fabric.ErrThrottled, err)
	// A lost connection, a shutdown, a cancellation or a fault in the server
	// may have come after the commit.
	case reported.SeverityUnlocalized != "ERROR", code == "40003", slices.Contains([]string{"08", "53", "57", "58", "XX"}, class):
		return err
	}
	return driverkit.Failed(err)
}
