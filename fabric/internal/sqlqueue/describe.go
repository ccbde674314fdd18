package sqlqueue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/leasesoak/leasesoak/fabric"
)

// shape is what a routine takes and returns.
type shape struct {
	columns map[string]Kind
	// hidden says that it may return other columns too.
	hidden bool
	// features are those whose parameters it uses.
	features fabric.Features
}

func (s shape) has(name string) bool   { return s.columns[name] != 0 }
func (s shape) lacks(name string) bool { return s.columns != nil && !s.hidden && !s.has(name) }

// describe returns the shape of each routine by its name.
func (q *Queue) describe(ctx context.Context, conn Conn) (map[string]shape, error) {
	routines := []*routine{q.list, q.reaper, q.cleanup}
	for _, op := range slices.Sorted(maps.Keys(q.calls)) {
		routines = append(routines, q.calls[op])
	}
	shapes := map[string]shape{}
	for _, each := range routines {
		if len(each.statements) == 0 {
			continue
		}
		var err error
		if shapes[each.name], err = each.describe(ctx, conn, q.options.Batch > 0); err != nil {
			return nil, err
		}
	}
	return shapes, q.checkShapes(routines, shapes)
}

func (q *Queue) checkShapes(routines []*routine, shapes map[string]shape) error {
	granted := shapes["claim_next"]
	for _, name := range []string{"claim_next", "list"} {
		if returned := shapes[name]; returned.lacks("key") && returned.columns["id"] != KindText {
			return fmt.Errorf("%s must return a column named key, holding the @key that create stored", name)
		}
	}
	for _, name := range []string{"get", "list"} {
		if shapes[name].lacks("status") {
			return fmt.Errorf("%s must return a column named status", name)
		}
	}
	switch byID := shapes["claim"]; {
	case byID.has("token") && granted.lacks("token"), byID.lacks("token") && granted.has("token"):
		return errors.New("claim and claim_next must both return a token, or neither")
	case granted.has("id") && granted.has("key") && shapes["create"].lacks("id") && (!q.dialect.Traits().InsertIDs || granted.columns["id"] != KindInteger):
		return errors.New("create must return the id, since claim_next returns an id beside the key")
	case granted.features.Has(fabric.FeatureBatch) && q.options.Batch > 0:
		return errors.New("batch is for a claim_next with a LIMIT of its own, but this one uses @max: remove one of them")
	}
	for _, each := range routines {
		if slices.Contains(each.parameters(), "token") && granted.lacks("token") && shapes[each.name].lacks("token") {
			return fmt.Errorf("%s uses @token, but claim_next returns no column named token", each.name)
		}
	}
	return nil
}

// checkParameters wants a value for each of a statement's parameters, and notes the features that
// they ask for. A column of an earlier statement hides an argument of its name, and asks for none.
func (r *routine) checkParameters(next *Statement, so *shape, fixedBatch bool) error {
	known := slices.Clone(r.given)
	if r.claimsNext() && (so.has("id") || so.hidden) && (fixedBatch || so.features.Has(fabric.FeatureBatch)) {
		known = append(known, ListOfIDs)
	}
	for _, parameter := range next.Parameters {
		switch {
		case so.has(parameter):
		case slices.Contains(known, parameter):
			so.features |= featureParameters[parameter]
		case !so.hidden:
			known = append(known, slices.Sorted(maps.Keys(so.columns))...)
			return fmt.Errorf("there is no @%s here; use @%s", parameter, strings.Join(known, ", @"))
		}
	}
	return nil
}

func (r *routine) describe(ctx context.Context, conn Conn, fixedBatch bool) (shape, error) {
	found := shape{columns: map[string]Kind{}}
	// sayingNo counts the statements that can turn the call down, and byNumber is the last to do so with a 0.
	var sayingNo, byNumber int
	for i, next := range r.statements {
		if conn.Pooled() && next.setsSession {
			return shape{}, fmt.Errorf("%s: statement %d: behind a pooler SET would reach other clients; write SET LOCAL", r.name, i+1)
		}
		var description Description
		err := r.checkParameters(next, &found, fixedBatch)
		if err == nil {
			description, err = conn.Describe(ctx, next)
		}
		if err != nil {
			return shape{}, fmt.Errorf("%s: statement %d: %w", r.name, i+1, err)
		}
		found.hidden = found.hidden || description.Hidden
		for _, field := range description.Fields {
			found.columns[field.Name] = field.Kind
		}
		if description.CannotDecline && next.last && (r.mustAnswer() || found.features.Has(fabric.FeatureUnique)) {
			return shape{}, fmt.Errorf("%s: statement %d counts a row whether or not it changed one; follow it with a SELECT that finds a row only if the call was accepted", r.name, i+1)
		}
		if !r.isCall || r.op == fabric.OpCreate || next.optional {
			continue
		}
		fields := withoutVoid(description.Fields)
		if r.changes() && !next.readable(fields) {
			return shape{}, fmt.Errorf("%s: statement %d: its column %s does not say whether the call was accepted; return a boolean, as in SELECT finish(@id) = 'done', "+
				`or the task's row, as in SELECT * FROM finish(@id), or start the statement with "-- optional" if its result does not matter`, r.name, i+1, fields[0].Name)
		}
		mayAnswer := description.Hidden && next.procedure && len(r.statements) == 1
		// The last statement of a get says no by finding no row, whatever its columns.
		if next.canSayNo(description.Fields) && !description.CannotDecline || mayAnswer || r.op == fabric.OpGet && next.last {
			sayingNo++
		}
		if next.answersByNumber(fields) {
			byNumber = i + 1
		}
	}
	if byNumber > 0 && sayingNo > 1 {
		return shape{}, fmt.Errorf("%s: statement %d returns a number, whose 0 could be a no or only a count; "+
			`return a boolean, as in SELECT finish(@id) > 0 AS ok, or start the statement with "-- optional" if its result does not matter`, r.name, byNumber)
	}
	if r.mustAnswer() && sayingNo == 0 && len(r.refusals) == 0 {
		return shape{}, fmt.Errorf("%s has no way to turn a call down, so every call would look accepted; have a statement return a boolean or match no row, "+
			`or list the error that it raises in refused_codes (%s)`, r.name, r.dialect.Traits().RaiseCode)
	}
	return found, nil
}
