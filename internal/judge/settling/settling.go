// Package settling translates between the checker, which knows what is unfinished,
// and the workload that settles it. It does not know how the two are connected.
package settling

import (
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/result"
)

// Tested says how far an invariant has been put to the test.
func Tested(checker *check.Checker, invariant string) agents.Extent {
	found := result.Result{Report: checker.Report()}
	switch {
	case slices.Contains(found.Untested(), invariant):
		return agents.NotAtAll
	case slices.ContainsFunc(found.Invariants, func(i check.Invariant) bool { return i.Name == invariant && i.UntestedPart != "" && i.Violations == 0 }):
		return agents.InPart
	}
	return agents.Enough
}

// Leftovers tells settling what the checker still waits for, by the driver's names.
func Leftovers(runID string, checker *check.Checker) agents.Leftovers {
	left := agents.Leftovers{Unresolved: checker.Unresolved()}
	for _, task := range checker.Unfinished() {
		named := fabric.Task{ID: task.TargetTask, Key: fabric.Key{Run: runID, Number: uint64(task.ID)}}
		if left.Tasks = append(left.Tasks, named); task.MayNeedAdmit {
			left.Unadmitted = append(left.Unadmitted, named)
		}
		if task.Doubtful {
			left.Undecided++
		}
		if task.BacksOff {
			left.BackingOff++
		}
	}
	return left
}

// Covered is what settling covered in the given time, as a result has it.
func Covered(coverage agents.Coverage, took time.Duration) result.Settling {
	return result.Settling{
		Seconds: took.Seconds(), Drained: uint64(coverage.Drained), ReadBack: uint64(coverage.ReadBack),
		Unaccounted: uint64(coverage.Unaccounted), Undecided: uint64(coverage.Undecided), OutOfTime: coverage.Cut,
		BackingOff: uint64(coverage.BackingOff),
	}
}
