package postgres

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// This file says what a statement's reply proves.

const voidOID = 2278

// meaning is what a reply says of the call.
type meaning uint8

const (
	// goOn has nothing against the call, but does not prove that it did anything.
	goOn meaning = iota
	yes
	no
	unclear
)

type field = pgconn.FieldDescription

var (
	writePattern = startsWith(`update|delete|insert|merge`)
	// An INSERT with none of these words always adds its row.
	matchingPattern = startsWith(`update|delete|merge|with|select|insert\b.*\b(select|conflict)`)
	// SELECT 1 FROM ... says no by matching no row, and never by its number.
	constantPattern = startsWith(`select\s+[1-9]`)
)

func named(f field, names ...string) bool { return slices.Contains(names, strings.ToLower(f.Name)) }

// isStored tells a table's column, which is there because a row matched, from
// the value of a function or an aggregate, which is there in any case.
func isStored(f field) bool { return f.TableOID != 0 }

func namesTask(f field) bool { return named(f, "id", "key") }

// describesTask reports whether a column has a value only if there was a task.
func describesTask(f field) bool {
	return isStored(f) || named(f, "id", "key", "token", "deadline") || strings.HasSuffix(f.Name, "_id") ||
		slices.Contains([]uint32{pgtype.TimestamptzOID, pgtype.TimestampOID, pgtype.UUIDOID}, f.DataTypeOID)
}

func isBool(f field) bool { return f.DataTypeOID == pgtype.BoolOID }

func isCount(f field) bool { return isInteger(f.DataTypeOID) && !describesTask(f) }

// flagIn returns the position of the boolean or count that answers for a row, or -1.
func flagIn(fields []field) int {
	return slices.IndexFunc(fields, func(f field) bool {
		return (isBool(f) || isCount(f)) && (len(fields) == 1 || !isStored(f) && named(f, "ok", "success", "exists", "count"))
	})
}

func withoutVoid(fields []field) []field {
	return slices.DeleteFunc(slices.Clone(fields), func(f field) bool { return f.DataTypeOID == voidOID })
}

// looksUp reports whether the statement fetches values for a later one, to
// which 0 and NULL are values like any other.
func (s *statement) looksUp(fields []field) bool {
	return slices.ContainsFunc(fields, func(f field) bool { return named(f, s.wanted...) })
}

// readable reports whether columns, none of them void, can be understood.
func (s *statement) readable(fields []field) bool {
	return len(fields) == 0 || s.looksUp(fields) || writePattern.MatchString(s.sql) || answers(fields) || named(fields[0], "set_config")
}

func answers(fields []field) bool {
	return flagIn(fields) >= 0 || slices.ContainsFunc(fields, describesTask)
}

// canSayNo reports whether some reply to the statement would turn the call down.
func (s *statement) canSayNo(fields []field) bool {
	if len(fields) == 0 || writePattern.MatchString(s.sql) {
		return matchingPattern.MatchString(s.sql)
	}
	return answers(withoutVoid(fields))
}

// answersByNumber reports whether the statement returns one computed number, whose 0 is read as a no.
func (s *statement) answersByNumber(fields []field) bool {
	return len(fields) == 1 && isCount(fields[0]) && !s.looksUp(fields) && !writePattern.MatchString(s.sql) && !constantPattern.MatchString(s.sql)
}

// hidesNo reports whether a row has a computed false that may be the call's answer, under
// a name that flagIn does not know. In a task's whole row a boolean is only a value.
func (s *statement) hidesNo(reply *pgconn.Result) bool {
	fields := reply.FieldDescriptions
	isData := func(f field) bool {
		return !isBool(f) && !named(f, "id", "key", "token", "deadline") && (isStored(f) || !describesTask(f))
	}
	if len(reply.Rows) != 1 || flagIn(fields) >= 0 || slices.ContainsFunc(fields, namesTask) && slices.ContainsFunc(fields, isData) {
		return false
	}
	for i, f := range fields {
		if isBool(f) && !isStored(f) && !named(f, s.wanted...) && string(reply.Rows[0][i]) == "f" {
			return true
		}
	}
	return false
}

func countsWrites(tag pgconn.CommandTag) bool {
	return tag.Update() || tag.Insert() || tag.Delete() || strings.HasPrefix(tag.String(), "MERGE")
}

// read says what a reply means. With counts false, a number is only a value.
func (s *statement) read(reply *pgconn.Result, counts bool) meaning {
	fields := reply.FieldDescriptions
	loneBool := len(reply.Rows) == 1 && len(fields) == 1 && isBool(fields[0])
	switch {
	case strings.HasSuffix(reply.CommandTag.String(), " 0"): // "SET" has no count.
		return no
	case countsWrites(reply.CommandTag) && (!loneBool || isStored(fields[0])):
		return yes
	case loneBool && string(reply.Rows[0][0]) == "t":
		return yes
	case loneBool:
		return no
	case len(reply.Rows) != 1:
		return goOn
	}
	var cells [][]byte
	for i, f := range fields {
		if f.DataTypeOID != voidOID {
			cells = append(cells, reply.Rows[0][i])
		}
	}
	return s.readRow(withoutVoid(fields), cells, counts)
}

// readRow reads the one row of a SELECT or a CALL. Functions, aggregates and
// outer joins return one whether or not they found anything.
func (s *statement) readRow(fields []field, cells [][]byte, counts bool) meaning {
	var hasValue, hasTask bool
	for i, f := range fields {
		hasValue = hasValue || cells[i] != nil
		hasTask = hasTask || cells[i] != nil && namesTask(f)
	}
	flag := flagIn(fields)
	switch {
	case len(fields) == 0:
		return goOn
	case !hasTask && slices.ContainsFunc(fields, namesTask) && (!hasValue || !slices.ContainsFunc(fields, isStored)):
		return no
	case !hasValue && s.looksUp(fields), !hasValue && !s.last && slices.ContainsFunc(fields, isStored):
		return goOn
	case !hasValue && slices.ContainsFunc(fields, isStored):
		return unclear // A row whose columns are NULL, or an outer join that found none.
	case !hasValue:
		return no
	case flag < 0 || s.looksUp(fields[flag:flag+1]) || !counts && !isBool(fields[flag]):
		return goOn
	}
	switch text := string(cells[flag]); {
	case text == "t":
		return yes
	case text != "f" && text != "0" && text != "" && !strings.HasPrefix(text, "-"):
		return goOn
	case hasTask || strings.HasPrefix(text, "-"):
		return unclear
	}
	return no
}

// quote puts a reply into words, leaving out what the answer does not rest on.
func quote(reply *pgconn.Result) string {
	if len(reply.Rows) == 0 {
		return reply.CommandTag.String()
	}
	if len(reply.Rows[0]) > 1 && !slices.ContainsFunc(reply.Rows[0], func(cell []byte) bool { return cell != nil }) {
		return "a row of NULLs"
	}
	const mostColumns, mostCharacters = 6, 60
	var words []string
	for i, f := range reply.FieldDescriptions[:min(mostColumns, len(reply.FieldDescriptions))] {
		value := fmt.Sprintf("%.*s", mostCharacters, reply.Rows[0][i])
		switch {
		case reply.Rows[0][i] == nil:
			value = "NULL"
		case isBool(f):
			value = strconv.FormatBool(value == "t")
		}
		words = append(words, f.Name+" = "+value)
	}
	return strings.Join(words, ", ")
}
