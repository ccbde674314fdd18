package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/internal/dev/testenv"
)

func TestEveryPanelHasDataFromARun(t *testing.T) {
	c := newShared(t)
	runAt, workerAt := testenv.FreeAddress(t), testenv.FreeAddress(t)
	c.startWorkers(1, "--metrics", workerAt)
	c.startRun("--duration", "1h", "--metrics", runAt)
	requireDataInEveryPanel(t, startPrometheus(c.user, runAt, workerAt))
}

// prometheus is the address of a real one.
type prometheus string

func startPrometheus(u *user, run, worker string) prometheus {
	program, address := testenv.Program(u, "apt-get install prometheus", "prometheus"), testenv.FreeAddress(u)
	u.write("prometheus.yml", fmt.Sprintf("scrape_configs: [{job_name: soak, scrape_interval: 1s, static_configs: [{targets: [%q, %q]}]}]", run, worker))
	u.startServer(address, program, "--config.file", "prometheus.yml", "--storage.tsdb.path", "metrics", "--web.listen-address", address)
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

// requireDataInEveryPanel waits until each of the
// dashboard's queries has returned data.
func requireDataInEveryPanel(t *testing.T, server prometheus) {
	t.Helper()
	waiting := map[string]error{}
	for _, query := range panelQueries(t) {
		waiting[strings.ReplaceAll(query, "$__rate_interval", "20s")] = nil
	}
	for deadline := time.Now().Add(patience); len(waiting) > 0 && time.Now().Before(deadline); time.Sleep(500 * time.Millisecond) {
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
	dashboard, err := os.ReadFile("../../dashboards/grafana/dashboards/leasesoak.json")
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
