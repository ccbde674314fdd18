package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/leasesoak/leasesoak/fabric/internal/sqlqueue"
)

// preparedStatement keeps a statement's columns, which the server lets no change of a table alter.
type preparedStatement struct {
	fields []sqlqueue.Field
	// varies says that they are those of a cursor or another statement, whichever it then finds.
	varies bool
	// counted is the latest reply without its rows. The next is mostly the same, and none is changed.
	counted *sqlqueue.Reply
}

var varyingPattern = sqlqueue.StartsWith(`fetch|execute`)

var errOtherColumns = errors.New("a row has other columns than its statement had when it was prepared")

// runPrepared is most of a load's calls. It sends the library's messages itself, since the
// library's own way sets a timer for each write and reads before an answer can have come.
// Only the socket's deadline ends it.
func (c *connection) runPrepared(known *preparedStatement, r sqlqueue.Request) (*sqlqueue.Reply, error) {
	messages := c.Frontend()
	messages.SendBind(&pgproto3.Bind{PreparedStatement: r.Name, Parameters: r.Values})
	messages.SendExecute(&pgproto3.Execute{})
	messages.SendSync(&pgproto3.Sync{})
	var read *rows
	var reported error
	completed := false
	err := c.line.ask()
	for err == nil {
		message := c.line.takeUsual(c.TxStatus())
		if message == nil {
			message, err = c.ReceiveMessage(context.Background())
		}
		switch message := message.(type) {
		case *pgproto3.DataRow:
			if read = read.add(message.Values); len(message.Values) != len(known.fields) {
				err = errOtherColumns
			}
		case *pgproto3.CommandComplete:
			if completed = true; known.counted == nil || known.counted.Tag != string(message.CommandTag) {
				known.counted = countOf(pgconn.NewCommandTag(string(message.CommandTag)))
			}
		case *pgproto3.ErrorResponse:
			reported = pgconn.ErrorResponseToPgError(message)
		case *pgproto3.ReadyForQuery:
			if c.line.noteAnswer(); reported != nil {
				return nil, reported
			} else if !completed {
				// The statement is only a comment.
				return new(sqlqueue.Reply), nil
			}
			return read.reply(known.fields, known.counted), nil
		}
	}
	// What the server has yet to send would be taken for the next call's answer.
	c.Disconnect()
	if reported != nil {
		return nil, reported
	}
	return nil, err
}
