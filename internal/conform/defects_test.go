package conform_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/internal/result"
)

// defect is a server that is correct but for one thing, and the check that must notice.
type defect struct {
	check  string
	mutate mutation
}

func TestEachDefectFailsItsCheck(t *testing.T) {
	for check, s := range everyDefect() {
		t.Run(check, func(t *testing.T) {
			t.Parallel()
			s.until = check
			report := s.run(t)
			// The first failure must name the defect, not one of its consequences.
			if failed := failedChecks(report.Steps...); report.Verdict != result.Fail || len(failed) == 0 || failed[0] != check {
				t.Errorf("verdict %s, failed checks %q\n%s", report.Verdict, failed, report.Steps)
			}
		})
	}
}

func TestEachCheckHasADefect(t *testing.T) {
	tested := map[string]bool{}
	for check := range everyDefect() {
		tested[check] = true
	}
	report := setup{tamper: exported(withPromotion("public"))}.run(t)
	expect(t, report, "ppppppppp")
	for _, step := range report.Steps {
		for check := range step.ByCheck {
			if !tested[check] {
				t.Errorf("no defect fails %s", check)
			}
		}
	}
}

func everyDefect() func(yield func(string, setup) bool) {
	return func(yield func(string, setup) bool) {
		for _, d := range slices.Concat(serverDefects(), entryDefects(), taskDefects(), wireDefects()) {
			yield(d.check, setup{mutate: d.mutate})
		}
		for _, d := range operatorDefects() {
			yield(d.check, d.setup)
		}
	}
}

const internalError = `"error":{"code":-32603,"message":"broken"}`

func fails(x *exchange) { x.reply(http.StatusOK, internalError) }

func serverDefects() []defect {
	return []defect{
		{"handshake.completes", on("server/discover", fails)},
		{"handshake.names-server", on("server/discover", envelope("result._meta", gone{}))},
		{"handshake.capabilities", on("server/discover", envelope("result.capabilities.resources", gone{}))},
		{"call.answered", on("tools/list", fails)},
		{"tools.listed", on("tools/list", envelope("result.tools.0.name", "renamed"))},
		{"tools.required", on("tools/list", envelope("result.tools.0.inputSchema.required", []string{"id", "reason"}))},
		{"tools.required", on("tools/list", envelope("result.tools.0.inputSchema.required", gone{}))},
		{"tools.described", on("tools/list", envelope("result.tools.0.description", gone{}))},
		{"t0.listed", on("resources/list", envelope("result.resources.0.uri", "memory://other"))},
		{"t0.readable", on("resources/read", envelope("result.contents.0.text", gone{}))},
	}
}

// withoutLine drops the lines of T0 that have some words.
func withoutLine(words string) mutation {
	return func(x *exchange) {
		lines := slices.DeleteFunc(strings.Split(x.text(), "\n"), func(line string) bool { return strings.Contains(line, words) })
		x.setText(strings.Join(lines, "\n"))
	}
}

func entryDefects() []defect {
	return []defect{
		{"write.needs-body", on("write", lenient)},
		{"write.names-body", on("write", when((*exchange).refused, replaceText("body", "text")))},
		{"call.answered", onNth("write", 1, fails)},
		{"call.accepted", onNth("write", 2, envelope("result.isError", true))},
		{"write.id", on("write", field("id", gone{}))},
		{"write.domain", on("write", argument("domain", "other"))},
		{"write.classification", on("write", argument("classification", gone{}))},
		{"write.distinct-ids", on("write", field("id", "same"))},
		{"get.id", on("get", field("id", "other"))},
		{"get.type", on("write", argument("entry_type", gone{}))},
		{"get.body", on("get", field("body", "cut short"))},
		{"get.trust-tier", on("get", field("trust_tier", "canonical"))},
		{"get.author", on("get", field("author", gone{}))},
		{"get.unknown", on("get", lenient)},
		{"t0.text", on("t0", answers(`{"t0":"wrapped"}`))},
		{"t0.handoff", on("t0", withoutLine("migration"))},
		{"t0.summary", on("t0", replaceText("x.\n", "\n"))},
		{"t0.decision", on("t0", withoutLine("one queue"))},
		{"t0.order", on("t0", func(x *exchange) {
			lines := strings.Split(x.text(), "\n")
			slices.Reverse(lines)
			x.setText(strings.Join(lines, "\n"))
		})},
		{"t0.same-as-resource", on("resources/read", envelope("result.contents.0.text", "stale"))},
		{"search.one", on("search", argument("query", "queue schema"))},
		{"search.fields", on("search", field("hits.0.trust_tier", gone{}))},
		{"search.type", on("search", field("hits.0.type", "note"))},
		{"search.no-body", on("search", argument("depth", "sections"))},
		{"search.summary", on("search", field("hits.0.summary", "another entry's"))},
		{"search.both", on("search", argument("limit", 1))},
		{"search.limit", on("search", argument("limit", gone{}))},
		{"search.sections", on("search", argument("depth", gone{}))},
		{"list.has-handoff", on("list", answers(`{"entries":[]}`))},
		{"list.kind", on("list", argument("kind", gone{}))},
		{"list.newest-first", on("list", func(x *exchange) { x.answer(`{"entries":` + gjson.Get(x.text(), "entries|@reverse").Raw + `}`) })},
		{"recall.synthesis", on("recall", field("synthesis.by", "nobody"))},
		{"recall.cites", on("recall", field("citations", gone{}))},
		{"recall.pack", on("recall", field("pack", gone{}))},
	}
}

func deadline(value func(granted time.Time) any) mutation {
	return func(x *exchange) {
		if granted := gjson.Get(x.text(), "lease_until"); granted.Exists() {
			all(field("lease_until", value(granted.Time())), field("task.lease_until", gone{}))(x)
		}
	}
}

// offers makes the nth claim_next return a task that is not free.
func offers(n int, id string) mutation {
	return onNth("claim_next", n, answers(fmt.Sprintf(`{"task":{"id":%q}}`, id)))
}

func taskDefects() []defect {
	noGeneration := all(field("generation", gone{}), field("task.generation", gone{}))
	nothing := answers(`{"task":null}`)
	// In the second scenario the third claim_next takes the task, and the second heartbeat renews it.
	return []defect{
		{"create.id", on("create_task", field("task.id", gone{}))},
		{"create.not-deduplicated", on("create_task", field("deduplicated", gone{}))},
		{"create.status", on("create_task", field("task.status", "admitted"))},
		{"claim.not-proposed", onNth("claim", 1, lenient)},
		{"admit.status", on("admit_task", field("task.status", "proposed"))},
		{"claim.shape", on("claim_next", answers(`{}`))},
		{"claim.admitted", on("claim_next", nothing)},
		{"claim.status", on("claim_next", field("task.status", "admitted"))},
		{"claim.holder", on("claim_next", field("task.holder", gone{}))},
		{"generation.given", on("claim_next", noGeneration)},
		{"claim.deadline", on("claim_next", deadline(func(granted time.Time) any { return granted.Unix() }))},
		{"claim.length", on("claim_next", argument("lease_seconds", gone{}))},
		{"claim.length", on("claim_next", argument("lease_seconds", 2))},
		{"claim.exclusive", offers(2, "t1-1")},
		{"claim.not-held", onNth("claim", 2, lenient)},
		{"heartbeat.status", on("heartbeat", field("task.status", "admitted"))},
		{"heartbeat.deadline", on("heartbeat", deadline(func(time.Time) any { return gone{} }))},
		{"complete.needs-handoff", onNth("complete", 1, lenient)},
		{"complete.status", on("complete", field("task.status", "done"))},
		{"complete.handoff", on("complete", field("task.handoff", gone{}))},
		{"complete.read-back", on("get_task", field("task.status", "claimed"))},
		{"complete.listed", on("list_tasks", answers(`[]`))},
		{"complete.final", onNth("claim", 3, lenient)},
		{"heartbeat.moves-deadline", on("heartbeat", argument("lease_seconds", 10))},
		{"heartbeat.holds", onNth("heartbeat", 2, all(argument("lease_seconds", 20), deadline(func(granted time.Time) any { return granted.Add(10 * time.Second) })))},
		{"expiry.heartbeat", onNth("heartbeat", 2, argument("lease_seconds", 60))},
		{"expiry.complete", onNth("complete", 3, lenient)},
		{"expiry.reclaimed", onNth("claim_next", 5, nothing)},
		{"generation.rises", onNth("claim_next", 5, field("generation", 1))},
		{"generation.fences", on("heartbeat", argument("generation", gone{}))},
		{"release.status", on("release", field("task.status", "claimed"))},
		{"release.offered", onNth("claim_next", 6, nothing)},
		{"release.handoff", on("release", argument("handoff", gone{}))},
		{"invalidate.status", on("invalidate_task", field("task.status", "admitted"))},
		{"invalidate.final", offers(7, "t1-2")},
	}
}

func wireDefects() []defect {
	legacy := func(x *exchange) bool { return !x.modern() }
	hasID := func(id string) func(*exchange) bool {
		return func(x *exchange) bool { return gjson.Get(x.sent, "id").Raw == id }
	}
	rejected := func(x *exchange) bool { return x.forward().status >= http.StatusBadRequest }
	succeeds := func(x *exchange) { x.reply(http.StatusOK, `"result":{"resultType":"complete"}`) }
	trusting := func(header, from string) mutation {
		return when((*exchange).modern, func(x *exchange) {
			if value := gjson.Get(x.sent, from).Str; value != "" {
				x.request.Header.Set(header, value)
			}
		})
	}
	return []defect{
		{"wire.claimed-era", on("initialize", status(http.StatusBadRequest))},
		{"wire.id", when(hasID(`"7"`), envelope("id", 7))},
		{"wire.id", when(hasID(`0`), envelope("id", nil))},
		{"wire.id", when(hasID(`9007199254740991`), envelope("id", -1))},
		{"wire.result-or-error", on("tools/list", envelope("error", nil))},
		{"wire.result-or-error", when(hasCode(-32602), envelope("result", nil))},
		{"wire.result-type", envelope("result.resultType", gone{})},
		{"wire.unknown-method", on("conformance/unknown", when(legacy, succeeds))},
		{"wire.unknown-method", when(hasCode(-32601), when((*exchange).modern, envelope("error.code", -32000)))},
		{"wire.unknown-method-status", when(hasCode(-32601), when((*exchange).modern, status(http.StatusOK)))},
		{"wire.unknown-tool", on("conformance_unknown", answers(`{}`))},
		{"wire.unknown-version", when(hasCode(-32022), succeeds)},
		{"wire.unknown-version-status", when(hasCode(-32022), status(http.StatusOK))},
		{"wire.unknown-version-status", when(legacy, func(x *exchange) { x.request.Header.Del("Mcp-Protocol-Version") })},
		{"wire.malformed", when(func(x *exchange) bool { return x.sent != "" && !gjson.Valid(x.sent) }, status(http.StatusOK))},
		{"wire.error-not-5xx", when(rejected, status(http.StatusInternalServerError))},
		{"wire.header-mismatch", trusting("Mcp-Method", "method")},
		{"wire.header-mismatch", trusting("Mcp-Name", "params.name")},
		{"wire.header-mismatch-status", when(hasCode(-32020), status(http.StatusOK))},
		{"wire.notification-status", on("notifications/cancelled", status(http.StatusOK))},
		{"wire.notification-body", on("notifications/cancelled", func(x *exchange) { x.forward().body = "{}" })},
		{"wire.every-reply", on("recall", envelope("jsonrpc", "1.0"))},
		{"wire.every-reply", on("search", envelope("result.resultType", gone{}))},
		{"wire.every-reply", on("get", func(x *exchange) { x.forward().header.Set("Content-Type", "text/plain") })},
		// The raw client reads past each of these three.
		{"sdk.accepts", on("list", envelope("result._meta", "not an object"))},
		{"sdk.era", on("server/discover", envelope("result.instructions", 5))},
		{"sdk.same-answer", on("list", func(x *exchange) {
			x.body = strings.Replace(x.forward().body, `"content":`, `"StructuredContent":{},"content":`, 1)
		})},
	}
}
