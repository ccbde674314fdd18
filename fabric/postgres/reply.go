package postgres

import (
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/leasesoak/leasesoak/fabric/internal/sqlqueue"
)

const voidOID = 2278

// smallReply has room for the usual reply, so that it takes one allocation.
type smallReply struct {
	sqlqueue.Reply
	rows  [1][][]byte
	cells [4][]byte
	text  [80]byte
}

var errOtherColumns = errors.New("a row has other columns than its statement had when it was prepared")

// readReply takes the statement's fields, if they are known.
func readReply(result *pgconn.ResultReader, fields []sqlqueue.Field) (*sqlqueue.Reply, error) {
	room := new(smallReply)
	reply, cells, text := &room.Reply, room.cells[:0], room.text[:0]
	for reply.Rows = room.rows[:0]; result.NextRow(); cells = cells[len(cells):] {
		if len(fields) == 0 {
			fields = fieldsOf(result.FieldDescriptions())
		}
		for _, value := range result.Values() {
			if value != nil {
				text = append(text[len(text):], value...)
				value = text
			}
			cells = append(cells, value)
		}
		reply.Fields, reply.Rows = fields, append(reply.Rows, cells)
	}
	tag, err := result.Close()
	if err != nil {
		return nil, err
	}
	if len(reply.Rows) > 0 && len(reply.Rows[0]) != len(fields) {
		return nil, errOtherColumns
	}
	reply.Tag, reply.Count = tag.String(), tag.RowsAffected()
	switch {
	case tag.Update(), tag.Insert(), tag.Delete(), strings.HasPrefix(reply.Tag, "MERGE"):
		reply.Counts = sqlqueue.CountsWrites
	case reply.Count > 0, strings.HasSuffix(reply.Tag, " 0"): // "SET" has no count.
		reply.Counts = sqlqueue.CountsRows
	}
	return reply, nil
}

func fieldsOf(described []pgconn.FieldDescription) []sqlqueue.Field {
	fields := make([]sqlqueue.Field, len(described))
	for i, f := range described {
		fields[i] = sqlqueue.Field{Name: strings.ToLower(f.Name), Kind: kindOf(f.DataTypeOID), Stored: f.TableOID != 0}
		if f.DataTypeOID == pgtype.TimestamptzOID {
			fields[i].Step = sqlqueue.StepOf(int64(f.TypeModifier))
		}
	}
	return fields
}

func kindOf(oid uint32) sqlqueue.Kind {
	switch oid {
	case pgtype.BoolOID:
		return sqlqueue.KindBool
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return sqlqueue.KindInteger
	case pgtype.TextOID, pgtype.VarcharOID:
		return sqlqueue.KindText
	case pgtype.TimestamptzOID, pgtype.TimestampOID:
		return sqlqueue.KindTime
	case pgtype.UUIDOID:
		return sqlqueue.KindUUID
	case voidOID:
		return sqlqueue.KindVoid
	}
	return sqlqueue.KindOther
}
