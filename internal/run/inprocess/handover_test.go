package inprocess_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/result"
)

// soakWithoutZombies has spent leases presented, but never while a successor holds the task.
func soakWithoutZombies(t *testing.T, target *table) (found *result.Result, fenced check.Invariant) {
	target.passes = []pass{pass{period: 250 * ms}.reaping(isLapsed)}
	found = soakTable(t, target, time.Second, 1, func(lease time.Duration) agents.Load {
		return agents.Load{
			Phases: []agents.Phase{{Duration: 5 * lease, Agents: 8, Rate: 20}}, Heartbeat: lease / 3, Poll: lease / 10, Timeout: lease,
			Mix: agents.Mix{Finish: 3, Audit: 1},
		}
	})
	return found, tallyOf(found, "fenced")
}

func TestEachCallThatIgnoresTheTokenIsCaught(t *testing.T) {
	for _, lacks := range [][]fabric.Op{nil, {fabric.OpClaim}, {fabric.OpClaim, fabric.OpRelease}} {
		t.Run(fmt.Sprintf("without %v", lacks), func(t *testing.T) {
			found, fenced := soakWithoutZombies(t, &table{lacks: lacks})
			if found.Verdict == result.Fail || fenced.Checked == 0 || found.Settling.Unaccounted > 0 {
				t.Errorf("a correct table: %q, %+v, %+v", found.Reasons, fenced, found.Settling)
			}
			for _, op := range []fabric.Op{fabric.OpHeartbeat, fabric.OpRelease, fabric.OpComplete} {
				if _, fenced := soakWithoutZombies(t, &table{lacks: lacks, ignoresToken: []fabric.Op{op}}); fenced.Violations == 0 && !slices.Contains(lacks, op) {
					t.Errorf("%v ignores the token: %+v", op, fenced)
				}
			}
		})
	}
}

func TestNoHandOverIsAwaitedWhereATaskIsGrantedOnce(t *testing.T) {
	if found, fenced := soakWithoutZombies(t, &table{attempts: 1}); fenced.Checked == 0 || found.Settling.Seconds > 1 {
		t.Errorf("%+v after %+v", fenced, found.Settling)
	}
}
