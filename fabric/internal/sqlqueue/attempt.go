package sqlqueue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// input is what a routine is run with.
type input struct {
	arguments arguments
	// batch says that the routine may claim several tasks.
	batch bool
	// room, if set, is used again for each statement's values.
	room *valueRoom
}

// valueRoom is enough for the parameters of most statements.
type valueRoom struct {
	values [4][]byte
	text   [48]byte
}

// result is what a routine's statements returned.
type result struct {
	// first merges the first row of each statement.
	first row
	// last is the reply of the last statement that returned columns, or nil.
	last *Reply
	// tasks are those of a batch, each with every value that was returned for it.
	tasks []row
	// insertID is the first that an INSERT was given.
	insertID string
	// deadlineStep is the precision of the deadline column, if there is one.
	deadlineStep time.Duration
}

func (r *result) rowCount() int {
	if r.last == nil {
		return 0
	}
	return len(r.last.Rows)
}

func (r *result) add(reply *Reply) {
	r.insertID = cmp.Or(r.insertID, reply.InsertID)
	if len(reply.Rows) == 0 && reply.Counts != CountsRows {
		return
	}
	if r.last = reply; len(reply.Rows) == 0 {
		return
	}
	for _, field := range reply.Fields {
		if named(field, "deadline") {
			r.deadlineStep = field.Step
		}
	}
	r.first = r.first.with(reply.row(0))
}

// attempt is one run of a routine.
type attempt struct {
	*routine
	input
	result
	conn Conn
	// wrote is the number of the last statement by which the call may have written, or zero.
	// wroteBefore is what it was before the latest statement was sent.
	wrote, wroteBefore int
	// escaped says that a procedure may have committed the transaction.
	escaped bool
	// In a batch, common holds the values that belong to no one task, and taskColumns names the others.
	common      row
	taskColumns map[string]bool
}

// run makes the call. An error is sorted by its outcome.
func (r *routine) run(ctx context.Context, conn Conn, in input) (result, error) {
	a := attempt{routine: r, input: in, conn: conn}
	for i, next := range r.statements {
		if i > 0 && r.pause > 0 {
			select {
			case <-time.After(r.pause):
			case <-ctx.Done():
			}
		}
		var err error
		if a.batch {
			err = a.batchStep(ctx, i+1, next)
		} else {
			_, err = a.step(ctx, i+1, next)
		}
		if err != nil {
			return result{}, a.abandon(ctx, err)
		}
	}
	if !r.transaction {
		return a.result, nil
	}
	err := conn.Commit(ctx)
	if err != nil && !a.escaped {
		err = a.classify(err)
	}
	return a.result, err
}

// abandon rolls back what it can, and gives the outcome of a call that a statement has ended.
func (a *attempt) abandon(ctx context.Context, err error) error {
	if a.conn.InTransaction() {
		if rollbackErr := a.conn.Rollback(ctx); rollbackErr != nil && a.transaction {
			// It will never commit, but it may hold row locks for a while yet, and
			// only an unknown outcome tells the checker so.
			return fmt.Errorf("%s; %s was left open: %w", err.Error(), a.name, rollbackErr)
		}
	}
	switch outcome := fabric.OutcomeOf(err); {
	case a.escaped && (outcome == fabric.Unknown || outcome == fabric.Failed):
		return fmt.Errorf("a procedure may have committed, then: %s", err.Error())
	case a.transaction && outcome == fabric.Unknown:
		return driverkit.Failed(err)
	case !a.transaction && outcome != fabric.Unknown && a.wroteBefore > 0:
		return fmt.Errorf("statement %d had committed a write, then: %s", a.wroteBefore, err.Error())
	}
	return err
}

// step runs one statement, and returns an error if that ends the call. There is a
// reply unless the statement itself failed.
func (a *attempt) step(ctx context.Context, number int, next *Statement) (*Reply, error) {
	a.wroteBefore = a.wrote
	if (a.transaction || a.conn.Pooled()) && !a.conn.InTransaction() {
		if err := a.conn.Begin(ctx); err != nil {
			return nil, err
		}
	}
	mayCommit := next.procedure && (!a.conn.InTransaction() || a.dialect.Traits().ProceduresCommit)
	a.escaped = a.escaped || mayCommit && a.transaction
	reply, wrote, err := a.conn.Send(ctx, a.request(next, mayCommit))
	if err != nil {
		if mayCommit && !a.refuses(err) {
			return nil, err
		}
		return nil, a.classify(err)
	}
	if reply.Counts == CountsWrites && !next.countsWrites.Load() {
		next.countsWrites.Store(true)
	}
	if a.changes() && (wrote || mayCommit || reply.Counts == CountsWrites && reply.Count > 0) {
		a.wrote = number
	}
	a.add(reply)
	if !a.isCall {
		return reply, nil
	}
	return reply, a.checkReply(number, next, reply)
}

// refuses reports whether an error is one by which the user's SQL turns the call down.
func (a *attempt) refuses(err error) bool {
	if a.arguments.Create.Unique != "" && a.dialect.IsDuplicate(err) {
		return true
	}
	code := a.dialect.Code(err)
	return a.isCall && slices.ContainsFunc(a.refusals, func(listed string) bool { return strings.EqualFold(listed, code) })
}

// classify gives the outcome of a statement that would have committed.
func (a *attempt) classify(err error) error {
	if a.refuses(err) {
		return fmt.Errorf("%w: %w", driverkit.Denial(a.op), err)
	}
	return a.dialect.Classify(err)
}

func (a *attempt) request(next *Statement, mayCommit bool) Request {
	if a.room == nil {
		a.room = new(valueRoom)
	}
	r := Request{Statement: next, Values: a.room.values[:0], Commit: a.conn.Pooled() && !a.transaction}
	room := a.room.text[:0]
	for _, name := range next.Parameters {
		value, returned := a.first.lookUp(name)
		if !returned && slices.Contains(a.given, name) {
			if value = a.arguments.value(name, room); value != nil {
				room = value[len(value):]
			}
		}
		if !returned && name == ListOfIDs {
			r.IDs = a.ids()
		}
		r.Values = append(r.Values, value)
	}
	// It matters whether a statement wrote if it commits before the call is decided,
	// or if nothing else may show that the call did anything.
	commitsEarly := !a.transaction && !next.last
	onlyProof := next.last && a.mustWrite() && (next.optional || !next.countsWrites.Load())
	r.AskWrote = a.changes() && a.wrote == 0 && !mayCommit && (commitsEarly || onlyProof)
	return r
}

// checkReply returns an error unless the call may go on or, after its last statement, is ok.
func (a *attempt) checkReply(number int, next *Statement, reply *Reply) error {
	meant := next.read(reply, a.op != fabric.OpCreate)
	_, hasStatus := a.first.lookUp("status")
	lacksTask := next.last && (a.op == fabric.OpClaimNext && !a.first.hasTask() || a.op == fabric.OpGet && !hasStatus)
	var doubt string
	switch {
	case meant == no && (!next.optional || lacksTask):
		return fmt.Errorf("%w: %s", driverkit.Denial(a.op), a.quote(number, reply))
	case meant == unclear && !next.optional:
		doubt = "is neither a yes nor a no"
	case meant == goOn && !next.optional && a.mustAnswer() && next.hidesNo(reply):
		doubt = "may be a no; name the boolean ok if it is the answer, or else leave it out"
	case next.procedure && !next.optional && a.mustAnswer() && (!next.readable(withoutVoid(reply.Fields)) || len(reply.Fields) == 0 && len(a.statements) == 1 && len(a.refusals) == 0):
		// Not every server tells a procedure's columns before the run.
		doubt = "does not say whether the call was accepted; return a column named ok, or list an error in refused_codes"
	case !next.last:
		return nil
	case lacksTask:
		doubt = "names no task"
	case (a.op == fabric.OpClaimNext || a.op == fabric.OpClaim) && a.first.isNull("token"):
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

func (a *attempt) quote(number int, reply *Reply) string {
	if len(a.statements) == 1 {
		return quote(reply)
	}
	return fmt.Sprintf("statement %d answered %s", number, quote(reply))
}
