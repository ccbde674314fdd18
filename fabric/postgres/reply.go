package postgres

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/leasesoak/leasesoak/fabric/internal/sqlqueue"
)

const voidOID = 2278

func readReply(result *pgconn.ResultReader) (*sqlqueue.Reply, error) {
	reply := new(sqlqueue.Reply)
	for result.NextRow() {
		if reply.Fields == nil {
			reply.Fields = fieldsOf(result.FieldDescriptions())
		}
		cells := slices.Clone(result.Values())
		for i := range cells {
			cells[i] = slices.Clone(cells[i])
		}
		reply.Rows = append(reply.Rows, cells)
	}
	tag, err := result.Close()
	if err != nil {
		return nil, err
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
