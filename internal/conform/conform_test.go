package conform_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/fabric/reference"
	"github.com/leasesoak/leasesoak/internal/conform"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/result"
)

func pinned(protocol string) func(*conform.Config) {
	return func(config *conform.Config) { config.Protocol = protocol }
}

func TestAServerThatCompressesAndWantsMirroredArgumentsPasses(t *testing.T) {
	t.Parallel()
	strict := func(x *exchange) {
		if x.modern() && x.request.Header.Get("Mcp-Param-Kind") != gjson.Get(x.sent, "params.arguments.kind").Str {
			x.reply(http.StatusBadRequest, `"error":{"code":-32020,"message":"no Mcp-Param-Kind"}`)
		}
		for i := range gjson.Get(x.forward().body, "result.tools").Array() {
			x.set("result.tools."+strconv.Itoa(i)+".inputSchema.properties.kind.x-mcp-header", "Kind")
		}
		if x.body != "" {
			var packed strings.Builder
			packer := gzip.NewWriter(&packed)
			_, _ = io.WriteString(packer, x.body)
			packer.Close()
			x.body = packed.String()
			x.header.Set("Content-Encoding", "gzip")
		}
	}
	asksForGzip := func(config *conform.Config) { config.Target.Headers = map[string]string{"Accept-Encoding": "gzip"} }
	expect(t, setup{mutate: strict, configure: asksForGzip}.run(t), "ppppppppp")
}

func TestTheReferencePassesInEachDialectAndEra(t *testing.T) {
	for dialect, detected := range map[string]string{"": "v2", "v1": "v1", "v2": "v2"} {
		for protocol, want := range map[string]string{"auto": "ppppppppp", "modern": "pppppppsp", "legacy": "pppppppps", "2025-06-18": "pppppppps"} {
			t.Run(dialect+"/"+protocol, func(t *testing.T) {
				t.Parallel()
				report := setup{options: reference.Options{Dialect: dialect}, configure: pinned(protocol)}.run(t)
				expect(t, report, want)
				if report.Verdict != result.Pass || report.Dialect != detected {
					t.Errorf("verdict %s in dialect %s", report.Verdict, report.Dialect)
				}
			})
		}
	}
}

func TestServersMayDifferWhereTheSurfaceAllows(t *testing.T) {
	for name, mutate := range map[string]mutation{
		"event streams": when(func(x *exchange) bool { return x.forward().status == http.StatusOK }, func(x *exchange) {
			x.header.Set("Content-Type", "text/event-stream")
			x.body = "id: 0\ndata:\n\nevent: message\ndata: " + x.body + "\n\n"
		}),
		"structured content": when(func(x *exchange) bool { return gjson.Parse(x.text()).IsObject() }, func(x *exchange) {
			all(envelope("result.structuredContent", json.RawMessage(x.text())), envelope("result.content", []string{}))(x)
		}),
		"refusals as -32602": when((*exchange).refused, func(x *exchange) {
			words, _ := json.Marshal(x.text())
			x.reply(http.StatusOK, `"error":{"code":-32602,"message":`+string(words)+`}`)
		}),
		"whole-second deadlines": deadline(func(granted time.Time) any { return granted.Truncate(time.Second) }),
		"deadline in the task":   all(field("lease_until", gone{}), field("generation", gone{})),
		"a bare list of tasks":   on("list_tasks", func(x *exchange) { x.answer(gjson.Get(x.text(), "tasks").Raw) }),
		"a paged list of tools":  onNth("tools/list", 1, all(envelope("result.tools", []string{}), envelope("result.nextCursor", "more"))),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			firstPage := func(x *exchange) { x.sent = strings.Replace(x.sent, `"cursor":"more",`, "", 1) }
			expect(t, setup{mutate: all(firstPage, mutate)}.run(t), "ppppppppp")
		})
	}
}

func TestOnlyClaimedErasAreChecked(t *testing.T) {
	rejects := func(x *exchange) { x.reply(http.StatusBadRequest, `"error":{"code":-32601,"message":"no"}`) }
	legacyOnly := when((*exchange).modern, rejects)
	expect(t, setup{mutate: legacyOnly}.run(t), "pppppppps")
	expect(t, setup{mutate: legacyOnly, configure: pinned("modern")}.run(t), "fbbbbbbbb")
	modernOnly := all(on("initialize", rejects), on("server/discover", envelope("result.supportedVersions", []string{"2026-07-28"})))
	expect(t, setup{mutate: modernOnly}.run(t), "pppppppsp")
}

func TestSilenceIsNoReasonToFallBack(t *testing.T) {
	report := setup{mutate: all(
		on("server/discover", func(x *exchange) { <-x.request.Context().Done() }),
		on("initialize", func(*exchange) { t.Error("it fell back to initialize") }),
	)}.run(t)
	expect(t, report, "fbbbbbbbb")
}

func TestStepsThatCannotRun(t *testing.T) {
	operator := func(command conform.Command) func(*conform.Config) {
		return func(config *conform.Config) { config.Operator = command }
	}
	for name, c := range map[string]struct {
		setup
		want    string
		verdict result.Verdict
	}{
		"no operator":        {setup{configure: operator(nil)}, "pppppsspp", result.Pass},
		"a missing operator": {setup{configure: operator(conform.Program([]string{"/nonexistent/operator"}))}, "pppppbbpp", result.Fail},
		"a quota":            {setup{mutate: on("claim", replaceText("task ", "not allowed: "))}, "ppppbpbpp", result.Fail},
		"a stall": {setup{mutate: onNth("claim_next", 2, func(x *exchange) {
			time.Sleep(11 * time.Second)
			x.sent = edit(x.sent, "params._meta.leasesoak/sent", gone{})
		})}, "ppppbpbpp", result.Fail},
		"someone else's task": {setup{mutate: offers(1, "t9-9")}, "ppppbpbpp", result.Fail},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report := c.run(t)
			if expect(t, report, c.want); report.Verdict != c.verdict {
				t.Errorf("the verdict is %s", report.Verdict)
			}
		})
	}
}

func TestAServerThatIsDown(t *testing.T) {
	target := fabric.Target{URLs: []string{"http://" + testenv.FreeAddress(t) + "/mcp"}}
	report, err := conform.Run(t.Context(), conform.Config{Target: target, LeaseSeconds: 10, Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	if expect(t, report, "bbbbbssbb"); report.Verdict.ExitStatus() != 1 || !strings.Contains(report.Steps[0].Reason, "connection refused") {
		t.Errorf("verdict %s: %s", report.Verdict, report.Steps[0].Reason)
	}
}

// Another process has its own clock, so this test takes four and a half real leases.
func TestOverStdio(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	operator := operatorCommand(reference.Operator{DataDir: dir})
	report, err := conform.Run(t.Context(), conform.Config{
		Target: fabric.Target{Command: []string{os.Args[0], "serve", dir}}, LeaseSeconds: 2, Timeout: time.Minute,
		Operator: operator, DropIndex: func(ctx context.Context, _ ...string) error { return operator(ctx, "drop-index") },
	})
	if err != nil {
		t.Fatal(err)
	}
	if tasks := report.Steps[4]; tasks.Status == conform.Blocked && strings.Contains(tasks.Reason, "longer than the lease") {
		t.Skip("the machine is too busy: " + tasks.Reason)
	}
	expect(t, report, "ppppppppp")
}

func TestBadConfigs(t *testing.T) {
	target := fabric.Target{URLs: []string{"http://127.0.0.1/mcp"}}
	for want, config := range map[string]conform.Config{
		"lease":    {Target: target, LeaseSeconds: 28801, Timeout: time.Second},
		"timeout":  {Target: target, LeaseSeconds: 1},
		"protocol": {Target: target, LeaseSeconds: 1, Timeout: time.Second, Protocol: "newest"},
		"URL":      {LeaseSeconds: 1, Timeout: time.Second},
	} {
		if _, err := conform.Run(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a bad %s gave %v", want, err)
		}
	}
}

func TestEvidenceIsRedactedAndPrintable(t *testing.T) {
	t.Setenv("STORE_API_KEY", "from-environment")
	secrets := []string{"from-header", "from-login", "from-query", "from-flag", "from-environment", "servers-own", "servers-login"}
	leak := "\x1b[2J</failure> " + strings.Join(secrets[:5], " ") + ` {"password":"servers-own"} postgres://u:servers-login@db`
	report := setup{
		mutate: on("recall", func(x *exchange) { x.setText(leak); x.set("result.isError", true) }),
		tamper: instead("reindex", func(context.Context, conform.Command, []string) error { return errors.New(leak) }),
		configure: func(config *conform.Config) {
			config.Target.URLs = []string{"http://user:from-login@127.0.0.1/mcp?k=from-query"}
			config.Target.Headers = map[string]string{"X-Key": "Key from-header"}
			config.CommandLines = [][]string{{"admin", "--token", "from-flag"}}
		},
	}.run(t)
	expect(t, report, "pppfppfpp")
	if evidence := report.Steps[3].Failures[0].Evidence; !strings.HasPrefix(evidence.Request, "recall ") || !strings.Contains(evidence.Reply, "***") {
		t.Errorf("the evidence is %+v", evidence)
	}
	asJSON, _ := json.Marshal(report)
	asXML, _ := report.JUnit()
	for _, text := range []string{string(asJSON), string(asXML), report.Steps[3].String(), report.Steps[6].String()} {
		if i := slices.IndexFunc(append(secrets, "\x1b"), func(secret string) bool { return strings.Contains(text, secret) }); i >= 0 {
			t.Errorf("secret %d shows in %s", i, text)
		}
	}
}

func TestJUnitAndTheStoredFormat(t *testing.T) {
	stored, err := os.ReadFile("testdata/report-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var report conform.Report
	decoder := json.NewDecoder(strings.NewReader(string(stored)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&report); err != nil {
		t.Fatal(err)
	}
	text, err := report.JUnit()
	var parsed struct {
		Failures []string `xml:"testsuite>testcase>failure"`
		Errors   []string `xml:"testsuite>testcase>error"`
		Skips    []string `xml:"testsuite>testcase>skipped"`
	}
	if err := errors.Join(err, xml.Unmarshal(text, &parsed)); err != nil {
		t.Fatal(err)
	}
	if strings.Count(string(text), "<testcase ") != 9 || len(parsed.Failures) != 1 || len(parsed.Errors) != 1 || len(parsed.Skips) != 1 || !strings.Contains(parsed.Failures[0], "heartbeat.holds") {
		t.Errorf("%s", text)
	}
}
