package check

import (
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
)

// kind is an invariant or a hazard. Only their names are ever stored, so a new one
// may go anywhere in its list.
type kind uint8

const (
	exclusive kind = iota
	honoured
	expires
	fenced
	reclaimable
	final
	conserved
	monotonic
	truthful
	punctual
	bounded
	ordered
	unique

	invariantCount
)

const (
	staleAccepted = invariantCount + iota
	lateAccepted
	workTwice
	overtaken
	deliveredTwice
	jobDropped
	clockMoved

	kindCount
)

// invariants is the one list of the rules. An impossible answer is blamed on the
// first that claims it, and reports keep this order.
var invariants = [invariantCount]invariant{
	exclusive:   exclusiveRule,
	honoured:    honouredRule,
	expires:     expiresRule,
	fenced:      fencedRule,
	reclaimable: reclaimableRule,
	final:       finalRule,
	conserved:   conservedRule,
	monotonic:   monotonicRule,
	truthful:    truthfulRule,
	punctual:    punctualRule,
	bounded:     boundedRule,
	ordered:     orderedRule,
	unique:      uniqueRule,
}

// invariant is all that the checker and the reports need to know of a rule.
type invariant struct {
	name string
	// promise is the rule in a few words.
	promise string
	// advice says what to change in a scenario to put it to the test.
	advice string
	// notApplicable says why no workload can test it on a fabric, or is empty.
	notApplicable func(*history.Header) string
	// untestedPart says what of a tested rule was never reached, if anything. It may be nil.
	untestedPart func(*Checker) string
	// blames reports whether an impossible answer breaks this rule, and explain puts
	// that into words. Both are nil if onlyWatched.
	blames  func(suspect) bool
	explain func(*Checker, *task, *model.Call) account
	// blamedFirst says that it is asked before the rules without it, which claim more widely.
	blamedFirst bool
	// onlyWatched says that a watcher finds every violation.
	onlyWatched bool
}

func alwaysApplies(*history.Header) string { return "" }

// unless gives a reason if its condition holds.
func unless(condition bool, reason string) string {
	if condition {
		return reason
	}
	return ""
}

func (k kind) String() string {
	if k < invariantCount {
		return invariants[k].name
	}
	return hazards[k-invariantCount].name
}

func kindNamed(name string) (kind, bool) {
	for k := range kindCount {
		if k.String() == name {
			return k, true
		}
	}
	return 0, false
}

func invariantNamed(name string) invariant {
	if k, known := kindNamed(name); known && k < invariantCount {
		return invariants[k]
	}
	return invariant{}
}

// Promise says in a few words what an invariant promises.
func Promise(invariant string) string { return invariantNamed(invariant).promise }

// Advice says what to change in a scenario to put an invariant to the test.
func (r *Report) Advice(invariant string) string {
	if k, known := kindNamed(invariant); known && r.Library != nil {
		return libraryAdvice[k]
	}
	return invariantNamed(invariant).advice
}
