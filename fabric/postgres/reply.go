package postgres

import (
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/leasesoak/leasesoak/fabric/internal/sqlqueue"
)

const voidOID = 2278

// rows gathers those of a reply. It has room for the usual one, which then takes one allocation.
type rows struct {
	whole sqlqueue.Reply
	// cells and text are the room that is left.
	cells [][]byte
	text  []byte
	room  struct {
		rows  [1][][]byte
		cells [4][]byte
		text  [64]byte
	}
}

// add copies a row. Nil stands for no rows yet.
func (r *rows) add(values [][]byte) *rows {
	if r == nil {
		r = new(rows)
		r.whole.Rows, r.cells, r.text = r.room.rows[:0], r.room.cells[:0], r.room.text[:0]
	}
	r.cells = r.cells[len(r.cells):]
	for _, value := range values {
		if value != nil {
			r.text = append(r.text[len(r.text):], value...)
			value = r.text
		}
		r.cells = append(r.cells, value)
	}
	r.whole.Rows = append(r.whole.Rows, r.cells)
	return r
}

func (r *rows) reply(fields []sqlqueue.Field, counted *sqlqueue.Reply) *sqlqueue.Reply {
	if r == nil {
		return counted
	}
	r.whole.Fields, r.whole.Tag, r.whole.Counts, r.whole.Count = fields, counted.Tag, counted.Counts, counted.Count
	return &r.whole
}

func readReply(result *pgconn.ResultReader) (*sqlqueue.Reply, error) {
	var read *rows
	var fields []sqlqueue.Field
	for result.NextRow() {
		if read == nil {
			fields = fieldsOf(result.FieldDescriptions())
		}
		read = read.add(result.Values())
	}
	tag, err := result.Close()
	if err != nil {
		return nil, err
	}
	return read.reply(fields, countOf(tag)), nil
}

// countOf returns the reply of a statement that returned no rows.
func countOf(tag pgconn.CommandTag) *sqlqueue.Reply {
	reply := &sqlqueue.Reply{Tag: tag.String(), Count: tag.RowsAffected()}
	switch {
	case tag.Update(), tag.Insert(), tag.Delete(), strings.HasPrefix(reply.Tag, "MERGE"):
		reply.Counts = sqlqueue.CountsWrites
	case reply.Count > 0, strings.HasSuffix(reply.Tag, " 0"): // "SET" has no count.
		reply.Counts = sqlqueue.CountsRows
	}
	return reply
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
