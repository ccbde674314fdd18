package sqlqueue

import (
	"context"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// Dialect is what differs from one kind of server to another.
type Dialect interface {
	// Bind rewrites a statement's @names as the server's own parameters, and
	// returns the names in their order, in lower case.
	Bind(text string) (sql string, parameters []string, err error)
	// Connect logs in as the agent, with the run's settings. A connection that is
	// to be kept takes no turns with others at a pooler. An error is a failure.
	Connect(ctx context.Context, target fabric.Target, agent fabric.Agent, run fabric.Run, keep bool) (Conn, error)
	// Code returns the SQLSTATE of an error by which the server ended just the
	// statement, and "" for any other.
	Code(err error) string
	// IsDuplicate reports whether a unique index turned the statement down.
	IsDuplicate(err error) bool
	// Classify marks the errors after which the server has surely undone the statement.
	Classify(err error) error
	// ParseTime reads a value of [KindTime]. It returns zero if it cannot.
	ParseTime(text []byte) time.Time
	Traits() Traits
}

// Traits are facts about a kind of server.
type Traits struct {
	// InsertIDs says that a reply to an INSERT carries the id that the table gave the row.
	InsertIDs bool
	// ProceduresCommit says that a procedure can commit its caller's transaction.
	ProceduresCommit bool
	// RaiseCode says which SQLSTATE a routine's own error has, as in `SIGNAL is "45000"`.
	RaiseCode string
}

// Conn is a session with the server. It never sends anything twice.
type Conn interface {
	// Begin's error is a failure.
	Begin(ctx context.Context) error
	Commit(ctx context.Context) error
	Rollback(ctx context.Context) error
	InTransaction() bool
	// Pooled says that each transaction may get another of the server's sessions,
	// so that even a lone statement needs one.
	Pooled() bool
	// Send runs a statement. It returns the reply, and the answer to [Request.AskWrote].
	Send(ctx context.Context, request Request) (reply *Reply, wrote bool, err error)
	// Describe has the server parse a statement, and leaves no effect.
	Describe(ctx context.Context, statement *Statement) (Description, error)
	// Spent reports whether the connection is not to be used again.
	Spent() bool
	// Disconnect never waits for the server.
	Disconnect()
}

// Request is a statement to run.
type Request struct {
	*Statement
	// Values are those of the parameters, as text. Nil is NULL. They last until the reply.
	Values [][]byte
	// IDs, if there are any, are the value of the parameter [ListOfIDs].
	IDs [][]byte
	// AskWrote asks whether the transaction has written anything. Where the server
	// cannot say, the answer is whether the statement may have done so unseen.
	AskWrote bool
	// Commit ends the transaction of a pooled connection in the same round trip.
	Commit bool
}

// Reply is what a statement returned.
type Reply struct {
	Fields []Field
	// Rows hold text. Nil is NULL, and a boolean is t or f.
	Rows [][][]byte
	// Tag sums the reply up for people, as in "UPDATE 1".
	Tag string
	// Counts says what Count is the number of.
	Counts Counted
	Count  int64
	// InsertID is empty unless the dialect has [Traits.InsertIDs].
	InsertID string
}

// Counted is what a reply counts.
type Counted uint8

// The things that a reply may count.
const (
	CountsNothing Counted = iota
	CountsRows
	// CountsWrites are the rows that an UPDATE or the like matched.
	CountsWrites
)

// Description is what a statement will return.
type Description struct {
	Fields []Field
	// Hidden says that it may return columns which the server does not tell in advance.
	Hidden bool
	// CannotDecline says that its count is the same whether or not it did anything.
	CannotDecline bool
}

// Field is a column of a reply.
type Field struct {
	// Name is in lower case.
	Name string
	Kind Kind
	// Stored tells a table's column, which is there because a row matched, from
	// the value of a function or an aggregate, which is there in any case.
	Stored bool
	// Step is the unit of a time that can be read as a deadline, and zero for any other column.
	Step time.Duration
}

// Kind is a column's type, as far as it matters to reading a reply.
type Kind uint8

// The kinds of column.
const (
	KindOther Kind = iota + 1
	KindBool
	KindInteger
	KindText
	KindTime
	KindUUID
	KindVoid
)

// StepOf returns the unit of a time with that many digits after the second.
func StepOf(digits int64) time.Duration {
	step := time.Microsecond
	for ; digits >= 0 && digits < 6; digits++ {
		step *= 10
	}
	return step
}
