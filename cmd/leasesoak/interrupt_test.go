package main

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/leasesoak/leasesoak/internal/bus"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/testenv"
)

// startOwnTarget starts an endless run of a target that the run itself starts,
// and returns a check that the target is gone.
func startOwnTarget(u *user) (run *job, assertGone func()) {
	address := testenv.FreeAddress(u)
	u.write("own.yaml", fmt.Sprintf(`target:
  url: http://%[1]s/mcp
  start:
    - {name: fabric, command: [%[2]q, serve, --listen, %[1]q, --data, "{dir}"], ready: %[1]q}
`, address, self(u)))
	return u.startLight("own.yaml", "--duration", "1h"), func() {
		u.await("the target to go", func() bool {
			conn, err := net.Dial("tcp", address)
			return err != nil || conn.Close() != nil
		})
	}
}

func TestCtrlCSettlesAndReports(t *testing.T) {
	run, assertGone := startOwnTarget(newUser(t))
	run.awaitLoad(10)
	run.signal(syscall.SIGINT)
	if found := run.exits(0, "the load was stopped after").result(); found.Settling == nil || found.Settling.Unaccounted > 0 {
		t.Errorf("settling: %+v", found.Settling)
	}
	assertGone()
}

func TestASecondCtrlCStopsAtOnceAndResumeReports(t *testing.T) {
	u := newUser(t)
	run, assertGone := startOwnTarget(u)
	run.awaitLoad(10)
	run.signal(syscall.SIGINT)
	u.await("the first Ctrl-C", func() bool { return strings.Contains(run.stderr.String(), "Ctrl-C again") })
	run.signal(syscall.SIGINT)
	run.exits(3, "stopped at once")
	assertGone()

	resumed := u.start("resume", "out", "--json")
	resumed.awaitProgress(func(progress bus.Progress) bool { return progress.Calls > 0 })
	// The run is resumed from its last checkpoint, which may be from before the Ctrl-C.
	u.start("stop", "out").status()
	resumed.exits(0)
}

func TestSIGTERMWritesAResultThatIsNoPass(t *testing.T) {
	u := newUser(t)
	run, assertGone := startOwnTarget(u)
	run.awaitLoad(3)
	run.signal(syscall.SIGTERM)
	if found := run.exits(3, "terminated").result(); found.Run.Unfinished || !strings.Contains(u.read("out", "junit.xml"), "terminated") {
		t.Errorf("%+v", found.Run)
	}
	assertGone()
}

func TestResumeAfterKill(t *testing.T) {
	t.Parallel()
	for status, args := range map[int][]string{0: nil, 1: {"--flaw", "hollow-renew=1"}} {
		t.Run(fmt.Sprint(args), func(t *testing.T) {
			u := newUser(t)
			run := u.startLight(append(args, "--duration", "20s")...)
			run.awaitLoad(8)
			u.start("resume", "out").exits(2, "still going")
			run.signal(syscall.SIGKILL)
			run.status()
			u.start("status", "out").exits(0, "interrupted")
			u.start("check", "out").exits([]int{3, 1}[status])

			found := u.start("resume", "out", "--json").exits(status).result()
			if found.IncidentTotals[result.IncidentGap] != 1 || found.Load.Seconds != 20 || len(found.Timeline) != 20 {
				t.Errorf("incidents %+v, %v s of load, %d points", found.Incidents, found.Load.Seconds, len(found.Timeline))
			}
			if slices.ContainsFunc(found.Timeline[:6], func(p result.Point) bool { return p.CallsPerSecond == 0 }) {
				t.Errorf("the seconds before the kill are lost: %+v", found.Timeline)
			}
			if status == 1 && found.Witnesses[0].To > found.Incidents[0].End {
				t.Errorf("the findings before the kill are lost: %+v", found.Witnesses[0])
			}
			if again := u.start("check", "out", "--json").exits(status); again.stdout.String() != u.read("out", result.FileName) {
				t.Error("judged again, the run has another result")
			}
		})
	}
}

func TestResumeHealsTheFaultInForce(t *testing.T) {
	u := newUser(t)
	u.write("fault.yaml", "faults:\n  - {kind: command, at: 1s, for: 30m, inject: touch broken, heal: rm -f broken}\n")
	run := u.startLight("fault.yaml", "--duration", "1h")
	broken := func() bool {
		_, err := os.Stat(u.path("broken"))
		return err == nil
	}
	u.await("the fault", broken)
	run.signal(syscall.SIGKILL)
	run.status()
	resumed := u.start("resume", "out", "--json")
	u.await("the healing", func() bool { return !broken() })
	u.start("stop", "out").exits(0, "stopping")
	if resumed.status(); resumed.result().ViolatingTasks > 0 {
		t.Errorf("%+v", resumed.result().Witnesses)
	}
}
