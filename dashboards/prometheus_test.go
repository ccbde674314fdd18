package dashboards

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/internal/testenv"
)

const install = "apt-get install prometheus"

// start runs a program until the test ends, and shows its output if the test failed.
func start(t *testing.T, program string, args ...string) {
	t.Helper()
	var output strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stdout, command.Stderr = &output, &output
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	command.WaitDelay = 30 * time.Second
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := command.Wait(); t.Failed() {
			t.Logf("%s: %v\n%s", program, err, &output)
		}
	})
}

// prometheus is the address of a real one.
type prometheus string

func startPrometheus(t *testing.T, target string) prometheus {
	t.Helper()
	program := testenv.Program(t, install, "prometheus")
	dir, address := t.TempDir(), testenv.FreeAddress(t)
	config := filepath.Join(dir, "prometheus.yml")
	text := fmt.Sprintf("scrape_configs: [{job_name: run, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", target)
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	start(t, program, "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", address)
	return prometheus(address)
}

// answers returns an error unless the query gives a series with a number in it.
func (p prometheus) answers(query string) error {
	reply, err := http.PostForm("http://"+string(p)+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return err
	}
	for _, value := range gjson.GetBytes(body, "data.result.#.value.1").Array() {
		if value.String() != "NaN" {
			return nil
		}
	}
	return fmt.Errorf("no data: %s", body)
}

// requireDataInEveryPanel has Prometheus scrape target until each of the
// dashboard's queries has returned data.
func requireDataInEveryPanel(t *testing.T, target string) {
	t.Helper()
	server := startPrometheus(t, target)
	waiting := map[string]error{}
	for _, query := range panelQueries(t) {
		waiting[strings.ReplaceAll(query, "$__rate_interval", "20s")] = nil
	}
	for deadline := time.Now().Add(2 * time.Minute); len(waiting) > 0 && time.Now().Before(deadline); time.Sleep(500 * time.Millisecond) {
		for query := range waiting {
			if waiting[query] = server.answers(query); waiting[query] == nil {
				delete(waiting, query)
			}
		}
	}
	for query, err := range waiting {
		t.Errorf("%s: %v", query, err)
	}
}

func panelQueries(t *testing.T) []string {
	t.Helper()
	dashboard, err := os.ReadFile("grafana/dashboards/leasesoak.json")
	if err != nil || !gjson.ValidBytes(dashboard) {
		t.Fatalf("the dashboard is not JSON (%v)", err)
	}
	var queries []string
	for _, panel := range gjson.GetBytes(dashboard, "panels").Array() {
		targets := panel.Get("targets.#.expr").Array()
		if len(targets) == 0 {
			t.Errorf("panel %s has no query", panel.Get("title"))
		}
		for _, query := range targets {
			queries = append(queries, query.String())
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}
