package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/internal/driverkit"
)

func (d *driver) Prepare(ctx context.Context, run fabric.Run) (fabric.Profile, error) {
	conn, err := d.operate(ctx, run)
	if err != nil {
		return fabric.Profile{}, err
	}
	defer conn.close()
	// One transaction, so that SQL which does not pass leaves nothing behind.
	if err := conn.Exec(ctx, "BEGIN").Close(); err != nil {
		return fabric.Profile{}, err
	}
	if err := d.setUp(ctx, conn, run); err != nil {
		return fabric.Profile{}, err
	}
	granted, err := d.checkSQL(ctx, conn)
	if err != nil {
		return fabric.Profile{}, err
	}
	if err := conn.Exec(ctx, "COMMIT").Close(); err != nil {
		return fabric.Profile{}, err
	}
	profile := d.profile(run, granted)
	profile.Notes = append(profile.Notes, "The server is PostgreSQL "+conn.ParameterStatus("server_version")+".")
	return profile, nil
}

func (d *driver) setUp(ctx context.Context, conn *connection, run fabric.Run) error {
	if len(d.options.Setup) == 0 {
		return nil
	}
	found := conn.ExecParams(ctx, "SELECT 1 WHERE to_regnamespace($1) IS NOT NULL", [][]byte{[]byte(schemaOf(run))}, nil, nil, nil).Read()
	if found.Err != nil || len(found.Rows) > 0 {
		return found.Err
	}
	if err := conn.Exec(ctx, "CREATE SCHEMA "+schemaOf(run)).Close(); err != nil {
		return fmt.Errorf("create the run's schema: %w", err)
	}
	for i, text := range d.options.Setup {
		if err := conn.Exec(ctx, text).Close(); err != nil {
			return fmt.Errorf("setup: statement %d: %w", i+1, err)
		}
	}
	return nil
}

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
	return slices.ContainsFunc(r.statements, func(s statement) bool { return slices.Contains(s.parameters, parameter) })
}

func (r *routine) describe(ctx context.Context, conn *connection) (columns, error) {
	returned := columns{}
	known := append([]string{"run", "lease", "lease_ms"}, given[r.name]...)
	for i, next := range r.statements {
		for _, parameter := range next.parameters {
			if !slices.Contains(known, parameter) {
				return nil, fmt.Errorf("%s: statement %d: there is no @%s here; use @%s", r.name, i+1, parameter, strings.Join(known, ", @"))
			}
		}
		description, err := conn.prepare(ctx, next)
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

func (d *driver) profile(run fabric.Run, granted columns) fabric.Profile {
	profile := fabric.Profile{Lease: driverkit.RoundUp(run.Lease, time.Millisecond), Tokens: granted.has("token")}
	for op := range d.options.calls() {
		if d.calls[op] == nil {
			profile.Lacks = append(profile.Lacks, op)
		}
	}
	slices.Sort(profile.Lacks)
	tolerance := driverkit.Tolerance(time.Millisecond, profile.Lease)
	if d.ownTable {
		profile.Guarantees.Tolerance = tolerance
		profile.Notes = []string{"The table and its SQL were leasesoak's own, so this tested the server and not your queries. `leasesoak init postgres` shows how to give yours."}
		return profile
	}
	var note string
	profile.Guarantees, note = driverkit.UserGuarantees(tolerance)
	profile.Notes = []string{note}
	profile.Guarantees.Admission = d.calls[fabric.OpAdmit] != nil
	profile.Guarantees.OpaqueTokens = profile.Tokens && !isInteger(granted["token"])
	if len(d.options.Reaper) > 0 {
		every, slack := reaperTiming(d.options, run.Lease)
		profile.Guarantees.ExpirySlack = slack
		profile.Notes = append(profile.Notes, fmt.Sprintf("leasesoak ran your reaper every %v in each cohort.", every))
	}
	if len(d.options.Setup) == 0 {
		profile.Notes = append(profile.Notes, "There was no setup, so the run's rows stay in your tables.")
	}
	return profile
}
