package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/result"
)

// findings has each scenario in configs/findings, for the versions that .ci/tools installs.
var findings = map[string]struct {
	// reason matches why the run must fail.
	reason string
	// confirm is a shell command, run in a copy of the folder confirm. $DATABASE is a PostgreSQL.
	confirm string
}{
	"asynq-lost-ack":        {"work_done_twice", "go run -C asynq ."},
	"beanstalkd-lost-timer": {"reclaimable", "python3 beanstalkd_lost_timer.py"},
	"celery-handover":       {"conserved", "python3 celery_handover.py"},
	"celery-lost-retry":     {"bounded", "python3 celery_lost_retry.py"},
	"etcd-campaign":         {"exclusive|monotonic", "python3 etcd_campaign.py"},
	"etcd-paused-leader":    {"exclusive|honoured", "python3 etcd_paused_leader.py"},
	"graphile-crash":        {"job_dropped", "cd graphile && npm install && node crash.mjs $DATABASE"},
	"graphile-named-queue":  {"ordered", "cd graphile && npm install graphile-worker@0.17.3 && node named-queue.mjs $DATABASE"},
	"nats-delivery-count":   {"exclusive|monotonic", "python3 nats_delivery_count.py"},
	"nats-restart":          {"exclusive", "python3 nats_restart.py"},
	"rq-warm-shutdown":      {"conserved|job_dropped", "python3 rq_warm_shutdown.py"},
}

func TestEveryFindingIsListedAndDocumented(t *testing.T) {
	page := repositoryFile(t, "docs/findings.md")
	files, _ := filepath.Glob("../../configs/findings/*.yaml")
	if len(files) != len(findings) {
		t.Errorf("there are %d scenarios for %d findings", len(files), len(findings))
	}
	for name, finding := range findings {
		repositoryFile(t, "configs/findings/"+name+".yaml")
		for _, text := range []string{"`" + name + "`", finding.confirm} {
			if !strings.Contains(page, text) {
				t.Errorf("docs/findings.md does not have %s", text)
			}
		}
	}
}

func TestEveryFindingReproduces(t *testing.T) {
	testenv.OnlyInFull(t, "it takes half an hour")
	tools := os.Getenv("LEASESOAK_ADAPTER_TOOLS")
	if tools == "" {
		t.Skip("it installs libraries from their registries: source .ci/tools first")
	}
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	// The scenarios have fixed ports, so they run one at a time.
	maintainer := func(t *testing.T) *user {
		return &user{TB: t, dir: t.TempDir(), env: []string{"PATH=" + tools + ":" + os.Getenv("PATH"), "npm_config_prefer_offline=true"}}
	}
	for name, finding := range findings {
		t.Run(name+"/scenario", func(t *testing.T) {
			u := maintainer(t)
			withinThreeTries(t, func() bool {
				run := u.start("run", filepath.Join(root, "configs/findings", name+".yaml"), "--json")
				<-run.Done() // Settling may outlast the usual patience.
				found := run.result()
				t.Log(found.Verdict, found.Reasons)
				// Later reasons may name invariants that were only left untested.
				broken := slices.DeleteFunc(found.Reasons, func(reason string) bool {
					return !strings.Contains(reason, "violated") && !strings.Contains(reason, "threshold failed")
				})
				return found.Verdict == result.Fail && slices.ContainsFunc(broken, regexp.MustCompile(finding.reason).MatchString)
			})
		})
		t.Run(name+"/confirmation", func(t *testing.T) {
			u := maintainer(t)
			if err := os.CopyFS(u.dir, os.DirFS(filepath.Join(root, "configs/findings/confirm"))); err != nil {
				t.Fatal(err)
			}
			if strings.Contains(finding.confirm, "$DATABASE") {
				address := testenv.FreeAddress(t)
				u.startProgram("sh", filepath.Join(root, "adapters/shared/postgres.sh"), u.dir, strings.TrimPrefix(address, "127.0.0.1:"))
				u.awaitPort(address)
				u.env = append(u.env, "DATABASE=postgres://soak@"+address+"/postgres")
			}
			withinThreeTries(t, func() bool {
				program := u.startProgram("sh", "-c", finding.confirm)
				t.Logf("exit %d\n%s%s", program.status(), &program.stdout, &program.stderr)
				return strings.Contains(program.stdout.String(), "REPRODUCED:")
			})
		})
	}
}

// withinThreeTries allows for the findings that are races.
func withinThreeTries(t *testing.T, reproduces func() bool) {
	t.Helper()
	for range 3 {
		if reproduces() {
			return
		}
	}
	t.Error("it did not reproduce in three tries")
}
