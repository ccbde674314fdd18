package postgres

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leasesoak/leasesoak/fabric"
)

// startsWith matches SQL by its first words, after any comments.
func startsWith(words string) *regexp.Regexp {
	return regexp.MustCompile(`(?is)^(?:\s|--[^\n]*\n|/\*(?:[^*]|\*+[^*/])*\*+/)*(?:` + words + `)\b`)
}

var (
	parameterPattern = regexp.MustCompile(`@([A-Za-z_]\w*)`)
	optionalPattern  = regexp.MustCompile(`(?i)^\s*--\s*optional\b`)
	procedurePattern = startsWith(`call|do`)
	beginPattern     = startsWith(`begin|start`)
	commitPattern    = startsWith(`commit|end`)
	abortPattern     = startsWith(`rollback|abort|prepare\s+transaction`)
	savepointPattern = startsWith(`rollback(\s+work|\s+transaction)?\s+to`)
	setPattern       = startsWith(`set`)
	setLocalPattern  = startsWith(`set\s+(local|transaction|constraints)`)
)

// statement is SQL with its named parameters numbered.
type statement struct {
	// name is unique in the driver, and names the prepared statement.
	name       string
	sql        string
	parameters []string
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
	statements  []*statement
	transaction bool
	pause       time.Duration
	refusals    []string
}

func newCall(op fabric.Op, texts []string, options Options) (*routine, error) {
	r, err := newRoutine(op.String(), texts, options)
	if err == nil {
		r.op, r.isCall = op, true
	}
	return r, err
}

func newRoutine(name string, texts []string, options Options) (*routine, error) {
	r := &routine{name: name, pause: options.Pause, refusals: options.RefusedCodes}
	r.transaction = len(texts) > 1 && options.isolation() != noTransaction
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
		next, err := newStatement(fmt.Sprintf("%s_%d", name, i+1), text)
		if err != nil {
			return nil, fmt.Errorf("%s: statement %d: %w", name, i+1, err)
		}
		next.last = i == len(texts)-1
		for _, earlier := range r.statements {
			earlier.wanted = append(earlier.wanted, next.parameters...)
		}
		r.statements = append(r.statements, next)
	}
	return r, nil
}

func newStatement(name, text string) (*statement, error) {
	// Binding each name to itself makes pgx's lexer, which skips strings and
	// comments, tell the order of the parameters.
	names := pgx.NamedArgs{}
	for _, match := range parameterPattern.FindAllStringSubmatch(text, -1) {
		names[match[1]] = strings.ToLower(match[1])
	}
	sql, ordered, err := names.RewriteQuery(context.Background(), nil, text, nil)
	if err != nil {
		return nil, err
	}
	s := &statement{
		name: name, sql: sql, optional: optionalPattern.MatchString(text), procedure: procedurePattern.MatchString(text),
		setsSession: setPattern.MatchString(text) && !setLocalPattern.MatchString(text),
	}
	for _, parameter := range ordered {
		s.parameters = append(s.parameters, fmt.Sprint(parameter))
	}
	return s, nil
}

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
