package sqlqueue

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// StartsWith matches SQL by its first words, after any comments.
func StartsWith(words string) *regexp.Regexp {
	return regexp.MustCompile(`(?is)^(?:\s|(?:--|#)[^\n]*\n|/\*(?:[^*]|\*+[^*/])*\*+/)*(?:` + words + `)\b`)
}

var (
	optionalPattern  = regexp.MustCompile(`(?i)^\s*--\s*optional\b`)
	procedurePattern = StartsWith(`call|do`)
	beginPattern     = StartsWith(`begin|start`)
	commitPattern    = StartsWith(`commit|end`)
	abortPattern     = StartsWith(`rollback|abort|prepare\s+transaction`)
	savepointPattern = StartsWith(`rollback(\s+work|\s+transaction)?\s+to`)
	setPattern       = StartsWith(`set`)
	setLocalPattern  = StartsWith(`set\s+(local|transaction|constraints)`)
)

// Statement is SQL with its named parameters in the server's own form.
type Statement struct {
	// Name is unique in the driver, and names the prepared statement.
	Name       string
	SQL        string
	Parameters []string
	// wanted are the parameters of the statements after it.
	wanted   []string
	last     bool
	optional bool
	// procedure marks a CALL or a DO block, which can commit part of its work and then fail.
	procedure   bool
	setsSession bool
	// countsWrites is set once a reply has shown it to be an UPDATE or the like.
	countsWrites atomic.Bool
}

// routine is the statements of one call, and how to run them.
type routine struct {
	name string
	// op is the kind of call, and counts only if isCall is set. The list and the reaper are
	// not calls, and may match no row.
	op          fabric.Op
	isCall      bool
	statements  []*Statement
	transaction bool
	pause       time.Duration
	refusals    []string
	dialect     Dialect
	// given are the parameters that it has from the start. Any other is a column of an earlier
	// statement, and is NULL if that returned no row.
	given []string
}

func (q *Queue) newCall(op fabric.Op, texts []string) (*routine, error) {
	r, err := q.newRoutine(op.String(), texts)
	if err == nil {
		r.op, r.isCall, r.given = op, true, slices.Concat(givenToAll, givenToCall(op))
	}
	return r, err
}

func (q *Queue) newRoutine(name string, texts []string) (*routine, error) {
	r := &routine{name: name, given: givenToAll, pause: q.options.Pause, refusals: q.options.RefusedCodes, dialect: q.dialect}
	r.transaction = len(texts) > 1 && q.options.isolation() != noTransaction
	if len(texts) > 1 && commitPattern.MatchString(texts[len(texts)-1]) {
		// The driver commits, once it has read the replies.
		texts = texts[:len(texts)-1]
		r.transaction = r.transaction || beginPattern.MatchString(texts[0])
	}
	for i, text := range texts {
		switch {
		case strings.TrimSpace(text) == "":
			return nil, fmt.Errorf("%s: statement %d is blank", name, i+1)
		case commitPattern.MatchString(text), abortPattern.MatchString(text) && !savepointPattern.MatchString(text), beginPattern.MatchString(text) && !r.transaction:
			return nil, fmt.Errorf("%s: statement %d: leave transactions to leasesoak: a list is one transaction, or with isolation: none each statement is", name, i+1)
		}
		next, err := newStatement(q.dialect, fmt.Sprintf("%s_%d", name, i+1), text)
		if err != nil {
			return nil, fmt.Errorf("%s: statement %d: %w", name, i+1, err)
		}
		next.last = i == len(texts)-1
		for _, earlier := range r.statements {
			earlier.wanted = append(earlier.wanted, next.Parameters...)
		}
		r.statements = append(r.statements, next)
	}
	return r, nil
}

func newStatement(dialect Dialect, name, text string) (*Statement, error) {
	sql, parameters, err := dialect.Bind(text)
	return &Statement{
		Name: name, SQL: sql, Parameters: parameters, optional: optionalPattern.MatchString(text), procedure: procedurePattern.MatchString(text),
		setsSession: setPattern.MatchString(text) && !setLocalPattern.MatchString(text),
	}, err
}

// parameters returns those of all its statements.
func (r *routine) parameters() (all []string) {
	for _, each := range r.statements {
		all = append(all, each.Parameters...)
	}
	return all
}

func (r *routine) claimsNext() bool { return r.isCall && r.op == fabric.OpClaimNext }

// changes reports whether the routine is a call that is meant to change a task.
func (r *routine) changes() bool { return r.isCall && r.op != fabric.OpGet }

// mustWrite reports whether the call is believed only if it wrote something or
// said true. A lone statement that hands out a task needs no such proof.
func (r *routine) mustWrite() bool {
	return r.changes() && (r.op != fabric.OpClaimNext || len(r.statements) > 1)
}

// mustAnswer reports whether the only result of the call is yes or no. That leaves out
// create and admit, which may be repeated, and claim_next, which returns a task.
func (r *routine) mustAnswer() bool {
	return r.changes() && !slices.Contains([]fabric.Op{fabric.OpCreate, fabric.OpAdmit, fabric.OpClaimNext}, r.op)
}
