package main

import (
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

// racySQL lets two workers read the same row, and lockedSQL cures that.
var (
	racySQL   = strings.NewReplacer("isolation: serializable", "pause: 5ms", "connections: 2", "connections: 8").Replace(serializableSQL)
	lockedSQL = strings.NewReplacer("ORDER BY id LIMIT 1", "ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED")
)

func TestAScriptProvesABugInSQLAndItsFix(t *testing.T) {
	t.Parallel()
	u := newSite(t, "initdb")
	url := u.startExample("postgres")
	u.awaitTarget("--target", url)
	script := racySQL + `lease: 1s
steps:
  - {agent: A, call: create, task: job}
  - {agent: A, call: claim, task: job}
  - {agent: B, call: claim, task: job, race: true, spread: 3ms}
`
	u.write("racy.yaml", script)
	u.start("replay", "racy.yaml", "--target", url, "--out", "out").exits(1, "broke exclusive", "A claims task job for 1s.")
	u.start("check", "out/witnesses/exclusive-1.jsonl").exits(1)
	u.start("report", "out", "--format", "html").exits(0, "Within 3ms of the start of step 2, B claims task job for 1s.")
	u.start("replay", "racy.yaml", "--target", url, "--out", "out").exits(2, "already holds")

	u.write("fixed.yaml", lockedSQL.Replace(script))
	if found := u.start("replay", "fixed.yaml", "--target", url, "--tries", "40", "--json").exits(0).result(); found.Replay.Tries < 40 {
		t.Errorf("%+v", found.Replay)
	}
	// Tidying must poll here, and so may not run beside other tries, whose newer tasks it would take.
	u.write("read.yaml", strings.Replace(racySQL, "ORDER BY id", "ORDER BY id DESC", 1)+"    get: SELECT CASE WHEN until < now() THEN 'open' ELSE 'claimed' END AS status FROM jobs WHERE id = @id\n"+
		"steps: [{agent: A, call: create, task: t}, {agent: A, call: get, task: t, after: 50ms}]")
	u.start("replay", "read.yaml", "--target", url, "--tries", "60").exits(0)
	u.write("more.yaml", script+"  - {agent: A, call: release}\n")
	u.start("replay", "more.yaml", "--target", url).exits(2, "more.yaml:21: steps.3: the target, as it is set up, has no release")
	u.start("run", "racy.yaml", "--target", url).exits(2, "leasesoak replay")
}

func TestAHuntLeavesAScriptForABugInSQL(t *testing.T) {
	testenv.OnlyInFull(t, "a hunt takes a minute")
	u := newSite(t, "initdb")
	url := u.startExample("postgres")
	u.awaitTarget("--target", url)
	u.write("racy.yaml", racySQL+"agents: 20\nlease: 1s\n")
	found := u.start("hunt", "racy.yaml", "--target", url, "--out", "out", "--json").exits(1).result()
	if script := found.Hunt.Script; script == nil || script.Calls > 4 {
		t.Fatalf("%+v: %s", script, found.Hunt.NoScript)
	}
	t.Log(u.read("out", "repro.calls.yaml"))
	u.start("replay", "out/repro.calls.yaml").exits(1)
	u.write("fixed.yaml", lockedSQL.Replace(u.read("out", "repro.calls.yaml")))
	u.start("replay", "fixed.yaml").exits(0, "certainty")
}

func TestAFaultCanBeAStep(t *testing.T) {
	u := newUser(t)
	u.write("restart.yaml", `lease: 30s
faults: [{kind: kill, for: 0s}]
steps:
  - {agent: A, call: create, task: t}
  - {agent: A, call: claim, task: t}
  - {fault: kill}
  - {agent: A, call: complete}
`)
	u.start("replay", "restart.yaml", "--flaw", "restart-shorten").exits(1, "broke honoured", "The server is killed, and started again.")
	u.start("replay", "restart.yaml", "--tries", "2").exits(0, "no violation in 2 tries")
	u.start("replay", "restart.yaml", "--lease", "1s", "--set", "faults.0.for=1s", "--set", "breaks=Honoured", "--set", "steps.3.optional=true", "--duration", "4s").
		exits(3, "no lease was sure to be live")
	u.start("replay", "restart.yaml", "--set", "breaks=honored").exits(2, `did you mean "honoured"`)
	u.start("replay", "smoke").exits(2, "there are none to replay")
}
