package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// row is values by name, in PostgreSQL's text form. A nil value is NULL.
type row map[string][]byte

func (r row) allNull() bool {
	for _, value := range r {
		if value != nil {
			return false
		}
	}
	return true
}

// result is what a routine's statements returned.
type result struct {
	// first merges the first row of each statement.
	first row
	// rows are all those of the last statement that returned columns.
	rows []row
	// deadlineStep is the precision of the deadline column, if there is one.
	deadlineStep time.Duration
}

func (r *result) add(reply *pgconn.Result) {
	if len(reply.Rows) == 0 && !reply.CommandTag.Select() {
		return
	}
	r.rows = make([]row, len(reply.Rows))
	for i, cells := range reply.Rows {
		r.rows[i] = make(row, len(cells))
		for column, field := range reply.FieldDescriptions {
			r.rows[i][strings.ToLower(field.Name)] = cells[column]
			if named(field, "deadline") {
				r.deadlineStep = precisionOf(field)
			}
		}
	}
	if len(r.rows) > 0 {
		maps.Copy(r.first, r.rows[0])
	}
}

// attempt is one run of a routine.
type attempt struct {
	*routine
	result
	conn      *connection
	arguments row
	// wrote is the number of the last statement by which the call may have written, or zero.
	wrote int
}

// run makes the call. An error is sorted by its outcome.
func (r *routine) run(ctx context.Context, conn *connection, arguments row) (result, error) {
	a := attempt{routine: r, result: result{first: row{}}, conn: conn, arguments: arguments}
	for i, next := range r.statements {
		if i > 0 && r.pause > 0 {
			select {
			case <-time.After(r.pause):
			case <-ctx.Done():
			}
		}
		wroteBefore := a.wrote
		if err := a.step(ctx, i+1, next); err != nil {
			return result{}, a.abandon(ctx, err, wroteBefore)
		}
	}
	if r.transaction {
		return a.result, r.classify(conn.Exec(ctx, "COMMIT").Close())
	}
	return a.result, nil
}

// abandon rolls back what it can, and gives the outcome of a call that a statement has ended.
func (a *attempt) abandon(ctx context.Context, err error, wroteBefore int) error {
	if a.conn.inTransaction() {
		if rollbackErr := a.conn.Exec(ctx, "ROLLBACK").Close(); rollbackErr != nil && a.transaction {
			// It will never commit, but it may hold row locks for a while yet, and
			// only an unknown outcome tells the checker so.
			return fmt.Errorf("%s; %s was left open: %w", err.Error(), a.name, rollbackErr)
		}
	}
	switch known := fabric.OutcomeOf(err) != fabric.Unknown; {
	case a.transaction && !known:
		return driverkit.Failed(err)
	case !a.transaction && known && wroteBefore > 0:
		return fmt.Errorf("statement %d had committed a write, then: %s", wroteBefore, err.Error())
	}
	return err
}

// step runs one statement, and returns an error if that ends the call.
func (a *attempt) step(ctx context.Context, number int, next *statement) error {
	if (a.transaction || a.conn.pooled) && !a.conn.inTransaction() {
		if err := a.conn.begin(ctx); err != nil {
			return err
		}
	}
	mayCommit := next.procedure && !a.conn.inTransaction()
	reply, wrote, err := a.conn.send(ctx, a.request(next, mayCommit))
	if err != nil {
		if mayCommit && !a.refuses(err) {
			return err
		}
		return a.classify(err)
	}
	if countsWrites(reply.CommandTag) && !next.countsWrites.Load() {
		next.countsWrites.Store(true)
	}
	if a.changes() && (wrote || mayCommit || countsWrites(reply.CommandTag) && reply.CommandTag.RowsAffected() > 0) {
		a.wrote = number
	}
	a.add(reply)
	if !a.isCall {
		return nil
	}
	return a.checkReply(number, next, reply)
}

func (a *attempt) request(next *statement, mayCommit bool) request {
	r := request{statement: next, values: make([][]byte, len(next.parameters)), commit: a.conn.pooled && !a.transaction}
	for i, name := range next.parameters {
		value, returned := a.first[name]
		if !returned {
			value = a.arguments[name]
		}
		r.values[i] = value
	}
	// It matters whether a statement wrote if it commits before the call is decided,
	// or if nothing else may show that the call did anything.
	commitsEarly := !a.transaction && !next.last
	onlyProof := next.last && a.mustWrite() && (next.optional || !next.countsWrites.Load())
	r.askWrote = a.changes() && a.wrote == 0 && !mayCommit && (commitsEarly || onlyProof)
	return r
}

// checkReply returns an error unless the call may go on or, after its last statement, is ok.
func (a *attempt) checkReply(number int, next *statement, reply *pgconn.Result) error {
	meant := next.read(reply, a.op != fabric.OpCreate)
	token, hasToken := a.first["token"]
	_, hasStatus := a.first["status"]
	lacksTask := next.last && (a.op == fabric.OpClaimNext && a.first.task().ID == "" || a.op == fabric.OpGet && !hasStatus)
	var doubt string
	switch {
	case meant == no && (!next.optional || lacksTask):
		return fmt.Errorf("%w: %s", driverkit.Denial(a.op), a.quote(number, reply))
	case meant == unclear && !next.optional:
		doubt = "is neither a yes nor a no"
	case meant == goOn && !next.optional && a.mustAnswer() && next.hidesNo(reply):
		doubt = "may be a no; name the boolean ok if it is the answer, or else leave it out"
	case !next.last:
		return nil
	case lacksTask:
		doubt = "names no task"
	case (a.op == fabric.OpClaimNext || a.op == fabric.OpClaim) && hasToken && token == nil:
		doubt = "grants no token"
	case a.mustWrite() && a.wrote == 0 && meant != yes:
		doubt = "wrote nothing; return a boolean to say yes or no"
	default:
		return nil
	}
	err := errors.New(a.quote(number, reply) + ", but that " + doubt)
	if a.wrote == 0 && (a.mustWrite() || !a.changes()) {
		return driverkit.Failed(err)
	}
	return err
}

func (a *attempt) quote(number int, reply *pgconn.Result) string {
	if len(a.statements) == 1 {
		return quote(reply)
	}
	return fmt.Sprintf("statement %d answered %s", number, quote(reply))
}
