package main

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/internal/cluster/bus"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/result"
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
	// With work that outlasts a lease, the flaw is sure to show before the kill.
	for status, args := range map[int][]string{0: nil, 1: {"--flaw", "hollow-renew=1", "--set", "work=1.5 leases"}} {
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

// BenchmarkSIGTERM times a process from the signal to its exit, by when its
// result and JUnit must be written. CI systems commonly wait ten seconds.
func BenchmarkSIGTERM(b *testing.B) {
	for name, c := range map[string]struct {
		args []string
		// hangs gives it a target that has stopped answering.
		hangs bool
	}{
		"run":         {args: []string{"run", "--duration", "1h"}},
		"long leases": {args: []string{"run", "--lease", "1m"}},
		"many agents": {args: []string{"run", "--lease", "1m", "--agents", "10000"}},
		"in a fault":  {args: []string{"run", "--duration", "1h", "--set", "faults=[{kind: pause, at: 1s, for: 1m}]"}},
		"hung target": {args: []string{"run", "--duration", "1h", "--set", "timeout=1m"}, hangs: true},
		"hunt":        {args: []string{"hunt", "--lease", "5s"}},
		"capacity":    {args: []string{"capacity"}},
	} {
		b.Run(name, func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				u := &user{TB: b, dir: b.TempDir()}
				args, hang := slices.Concat(c.args, []string{"--out", "out", "--json"}), func() {}
				if c.hangs {
					server, url := u.serve()
					args, hang = append(args, "--target", url), func() { server.signal(syscall.SIGSTOP) }
				}
				run := u.start(args...)
				run.awaitLoad(2)
				hang()
				run.awaitLoad(3)
				began := time.Now()
				run.signal(syscall.SIGTERM)
				found := run.exits(3).result()
				slowest = max(slowest, time.Since(began))
				if found.Run.Unfinished || strings.Contains(u.read("out", "junit.xml"), "has not finished") || slowest > 10*time.Second {
					b.Errorf("after %v: %q", slowest, found.Reasons)
				}
			}
			b.ReportMetric(slowest.Seconds(), "s-to-exit")
		})
	}
}

func TestAResumeWithTooFewOpenFilesIsRefused(t *testing.T) {
	u := newUser(t)
	soak := u.startLight("--agents", "150", "--duration", "1h")
	soak.awaitLoad(1)
	soak.signal(syscall.SIGKILL)
	soak.status()
	u.startWithFewFiles("resume", "out").exits(2, "need 214 open files")
}
