package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/leasesoak/leasesoak/fabric"
)

// columns gives the type of each column that a routine returns.
type columns map[string]uint32

func (c columns) has(name string) bool { return c[name] != 0 }

// given lists the parameters that a call has, beyond run, lease and lease_ms.
var given = map[string][]string{
	"create":     {"agent", "key", "payload"},
	"claim_next": {"agent"},
	"list":       {"agent"},
	"admit":      {"agent", "key", "id"},
	"claim":      {"agent", "key", "id"},
	"invalidate": {"agent", "key", "id"},
	"get":        {"agent", "key", "id"},
	"heartbeat":  {"agent", "key", "id", "token"},
	"complete":   {"agent", "key", "id", "token"},
	"release":    {"agent", "key", "id", "token"},
}

// checkSQL has the server parse every statement, so that a mistake stops the
// run before it starts. It returns the columns of claim_next.
func (d *driver) checkSQL(ctx context.Context, conn *connection) (columns, error) {
	routines := []*routine{d.list, d.reaper}
	for _, op := range slices.Sorted(maps.Keys(d.calls)) {
		routines = append(routines, d.calls[op])
	}
	returns := map[string]columns{}
	for _, each := range routines {
		if len(each.statements) == 0 {
			continue
		}
		var err error
		if returns[each.name], err = each.describe(ctx, conn); err != nil {
			return nil, err
		}
	}
	return returns["claim_next"], checkColumns(routines, returns)
}

func checkColumns(routines []*routine, returns map[string]columns) error {
	granted := returns["claim_next"]
	for _, name := range []string{"claim_next", "list"} {
		if returned := returns[name]; returned != nil && !returned.has("key") && !isText(returned["id"]) {
			return fmt.Errorf("%s must return a column named key, holding the @key that create stored", name)
		}
	}
	for _, name := range []string{"get", "list"} {
		if returned := returns[name]; returned != nil && !returned.has("status") {
			return fmt.Errorf("%s must return a column named status", name)
		}
	}
	if returned := returns["claim"]; returned != nil && returned.has("token") != granted.has("token") {
		return errors.New("claim and claim_next must both return a token, or neither")
	}
	if granted.has("id") && granted.has("key") && !returns["create"].has("id") {
		return errors.New("create must return the id, since claim_next returns an id beside the key")
	}
	for _, each := range routines {
		if each.uses("token") && !granted.has("token") && !returns[each.name].has("token") {
			return fmt.Errorf("%s uses @token, but claim_next returns no column named token", each.name)
		}
	}
	return nil
}

func (r *routine) uses(parameter string) bool {
	return slices.ContainsFunc(r.statements, func(s *statement) bool { return slices.Contains(s.parameters, parameter) })
}

func (r *routine) describe(ctx context.Context, conn *connection) (columns, error) {
	returned := columns{}
	known := append([]string{"run", "lease", "lease_ms"}, given[r.name]...)
	// sayingNo counts the statements that can turn the call down, and byNumber is the last to do so with a 0.
	var sayingNo, byNumber int
	for i, next := range r.statements {
		if conn.pooled && next.setsSession {
			return nil, fmt.Errorf("%s: statement %d: behind a pooler SET would reach other clients; write SET LOCAL", r.name, i+1)
		}
		for _, parameter := range next.parameters {
			if !slices.Contains(known, parameter) {
				return nil, fmt.Errorf("%s: statement %d: there is no @%s here; use @%s", r.name, i+1, parameter, strings.Join(known, ", @"))
			}
		}
		description, err := conn.Prepare(ctx, "", next.sql, nil)
		if err != nil {
			return nil, fmt.Errorf("%s: statement %d: %w%s", r.name, i+1, err, hintFor(err))
		}
		if len(description.ParamOIDs) != len(next.parameters) {
			return nil, fmt.Errorf("%s: statement %d: name the parameters, as in @id, instead of numbering them", r.name, i+1)
		}
		for _, field := range description.Fields {
			name := strings.ToLower(field.Name)
			returned[name] = field.DataTypeOID
			known = append(known, name)
		}
		if !r.isCall || r.op == fabric.OpCreate || next.optional {
			continue
		}
		fields := withoutVoid(description.Fields)
		if r.changes() && !next.readable(fields) {
			return nil, fmt.Errorf("%s: statement %d: its column %s does not say whether the call was accepted; return a boolean, as in SELECT finish(@id) = 'done', "+
				`or the task's row, as in SELECT * FROM finish(@id), or start the statement with "-- optional" if its result does not matter`, r.name, i+1, fields[0].Name)
		}
		// The last statement of a get says no by finding no row, whatever its columns.
		if next.canSayNo(description.Fields) || r.op == fabric.OpGet && next.last {
			sayingNo++
		}
		if next.answersByNumber(fields) {
			byNumber = i + 1
		}
	}
	if byNumber > 0 && sayingNo > 1 {
		return nil, fmt.Errorf("%s: statement %d returns a number, whose 0 could be a no or only a count; "+
			`return a boolean, as in SELECT finish(@id) > 0, or start the statement with "-- optional" if its result does not matter`, r.name, byNumber)
	}
	if r.mustAnswer() && sayingNo == 0 && len(r.refusals) == 0 {
		return nil, fmt.Errorf("%s has no way to turn a call down, so every call would look accepted; have a statement return a boolean or match no row, "+
			`or list the error that it raises in refused_codes (RAISE EXCEPTION is "P0001")`, r.name)
	}
	return returned, nil
}

func hintFor(err error) string {
	reported, is := errors.AsType[*pgconn.PgError](err)
	switch {
	case !is:
	case reported.Code == "42P01":
		return "; with a setup, a table that it did not make needs its schema's name"
	case strings.Contains(reported.Message, "multiple commands"):
		return "; write several statements as a YAML list"
	case reported.Hint != "":
		return "; " + reported.Hint
	}
	return ""
}

func isText(oid uint32) bool { return oid == pgtype.TextOID || oid == pgtype.VarcharOID }

func isInteger(oid uint32) bool {
	return oid == pgtype.Int2OID || oid == pgtype.Int4OID || oid == pgtype.Int8OID
}
