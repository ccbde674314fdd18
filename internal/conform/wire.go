package conform

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

const (
	metaVersion     = "io.modelcontextprotocol/protocolVersion"
	everyReplyCheck = "wire.every-reply"
)

// wireScenarios returns one era's wire step. Each scenario has a session of its
// own, since a bad message may end one.
func wireScenarios(modern bool) []scenario {
	var version string
	in := func(play func(*trial)) func(*trial) {
		return func(t *trial) {
			if t.needs(version, "a handshake in this era"); t.stopped {
				return
			}
			_, err := t.connect(version, (*mcpwire.Session).Begin)
			if t.check("handshake.completes", err == nil, "%v", err); !t.stopped {
				play(t)
			}
		}
	}
	return []scenario{
		{"era", func(t *trial) { t.keep(&version, t.claimedVersion(modern)) }},
		{"ids", in(echoedIDs)},
		{"unknown-method", in(unknownMethod)},
		{"unknown-tool", in(unknownTool)},
		{"unknown-version", in(unknownVersion)},
		{"malformed", in(malformed)},
		{"header-mismatch", in(headerMismatch)},
		{"notification", in(notification)},
		{"sdk", in(sdkView)},
		{"every-reply", everyReply(modern)},
	}
}

// claimedVersion returns the version to check in an era, and skips the step
// where the server has said that it does not speak the era.
func (t *trial) claimedVersion(modern bool) string {
	t.needs(t.version, "a handshake")
	switch {
	case modern == (t.version == mcpwire.Modern):
		return t.version
	case t.pinned != "":
		t.skip("--protocol pins the other era")
	case modern:
		t.skip("the server does not offer this era")
	}
	reply, err := t.connect(mcpwire.Legacy, (*mcpwire.Session).Begin)
	_, inWords := errors.AsType[*mcpwire.RPCError](err)
	rejected := err != nil && (inWords && errorCode(reply) != mcpwire.CodeInternal || reply.Status/100 == 4)
	if listed := slices.ContainsFunc(t.offered, func(version string) bool { return version < mcpwire.Modern }); rejected && !listed {
		t.skip("the server does not offer this era")
	}
	if t.check("wire.claimed-era", err == nil, "the server neither speaks the legacy era nor disowns it: %v", err); t.stopped {
		return ""
	}
	return t.session.Version()
}

func (t *trial) modern() bool { return t.session.Version() == mcpwire.Modern }

func (t *trial) overHTTP() bool { return len(t.Target.URLs) > 0 }

// message returns a correct request, for a scenario to spoil.
func (t *trial) message(id, method, name string, params args) mcpwire.Raw {
	if t.modern() && params["_meta"] == nil {
		params["_meta"] = metaFor(mcpwire.Modern)
	}
	body := args{"jsonrpc": "2.0", "method": method, "params": params}
	if id != "" {
		body["id"] = json.RawMessage(id)
	}
	return mcpwire.Raw{Header: t.session.Headers(method, name), Body: body.String()}
}

func metaFor(version string) args {
	return args{metaVersion: version, "io.modelcontextprotocol/clientCapabilities": args{}}
}

func (t *trial) send(raw mcpwire.Raw) mcpwire.Reply {
	request := raw.Body
	for _, name := range []string{"Mcp-Name", "Mcp-Method", "Mcp-Protocol-Version"} {
		if value := raw.Header.Get(name); value != "" && t.overHTTP() {
			request = fmt.Sprintf("%s: %s; %s", name, value, request)
		}
	}
	reply, err := t.exchange(request, func(ctx context.Context) (mcpwire.Reply, error) { return t.session.Send(ctx, raw) })
	t.check("call.answered", err == nil, "%v", err)
	return reply
}

// sendMistake sends a client's mistake, which must not come back as a server failure.
func (t *trial) sendMistake(raw mcpwire.Raw) mcpwire.Reply {
	reply := t.send(raw)
	t.check("wire.error-not-5xx", reply.Status < http.StatusInternalServerError,
		"a client's mistake got HTTP %d, which invites a retry: a proxy may be rewriting errors", reply.Status)
	if gjson.Get(reply.Message, "jsonrpc").Exists() {
		t.resultOrError(reply)
	}
	return reply
}

func (t *trial) resultOrError(reply mcpwire.Reply) {
	message := gjson.Parse(reply.Message)
	t.check("wire.result-or-error", message.Get("result").Exists() != message.Get("error").Exists(), "a reply needs exactly one of result and error")
}

func errorCode(reply mcpwire.Reply) int { return int(gjson.Get(reply.Message, "error.code").Int()) }

// rejects checks an error's code and, over HTTP, its status.
func (t *trial) rejects(check string, reply mcpwire.Reply, code, status int) {
	t.check(check, errorCode(reply) == code, "the reply is not error %d", code)
	if t.overHTTP() {
		t.check(check+"-status", reply.Status == status, "error %d came with HTTP %d, not %d", code, reply.Status, status)
	}
}

// echoedIDs uses the ids that get mangled: falsy, near the limit of a float,
// digits in a string, and text that needs escapes.
func echoedIDs(t *trial) {
	for _, id := range []string{`0`, `9007199254740991`, `"7"`, `"é \"<id>\""`} {
		reply := t.send(t.message(id, "tools/list", "", args{}))
		got, want := gjson.Get(reply.Message, "id"), gjson.Parse(id)
		same := got.Raw == want.Raw || want.Type == gjson.String && got.Type == gjson.String && got.Str == want.Str
		t.check("wire.id", same, "the id %s came back as %s", id, got.Raw)
		t.resultOrError(reply)
		if t.modern() {
			t.is("wire.result-type", gjson.Parse(reply.Message), "result.resultType", "complete")
		}
	}
}

func unknownMethod(t *trial) {
	reply := t.sendMistake(t.message(`1`, "conformance/unknown", "", args{}))
	if t.modern() {
		t.rejects("wire.unknown-method", reply, mcpwire.CodeNoMethod, http.StatusNotFound)
		return
	}
	// The legacy transport may turn a message down with a status alone.
	t.check("wire.unknown-method", errorCode(reply) == mcpwire.CodeNoMethod || reply.Status/100 == 4, "the reply is neither error %d nor HTTP 4xx", mcpwire.CodeNoMethod)
}

func unknownTool(t *trial) {
	const name = "conformance_unknown"
	reply := t.sendMistake(t.message(`1`, "tools/call", name, args{"name": name, "arguments": args{}}))
	refused := errorCode(reply) == mcpwire.CodeInvalidParams || gjson.Get(reply.Message, "result.isError").Bool()
	t.check("wire.unknown-tool", refused, "the reply is neither error %d nor a tool error", mcpwire.CodeInvalidParams)
}

func unknownVersion(t *trial) {
	const future, past, firstWithHeader = "2999-01-01", "1999-01-01", "2025-06-18"
	switch {
	case t.modern():
		raw := t.message(`1`, "tools/list", "", args{"_meta": metaFor(future)})
		raw.Header.Set("Mcp-Protocol-Version", future)
		t.rejects("wire.unknown-version", t.sendMistake(raw), mcpwire.CodeVersion, http.StatusBadRequest)
	case t.overHTTP() && t.session.Version() >= firstWithHeader:
		raw := t.message(`1`, "tools/list", "", args{})
		raw.Header.Set("Mcp-Protocol-Version", past)
		status := t.sendMistake(raw).Status
		t.check("wire.unknown-version-status", status == http.StatusBadRequest, "an unknown protocol version got HTTP %d, not 400", status)
	}
}

// malformed is for HTTP only, as a server on stdio may hang up instead.
func malformed(t *trial) {
	if !t.overHTTP() {
		return
	}
	raw := t.message(`1`, "tools/list", "", args{})
	raw.Body = raw.Body[:len(raw.Body)/2]
	reply := t.sendMistake(raw)
	t.check("wire.malformed", reply.Status/100 == 4 || errorCode(reply) == mcpwire.CodeParse, "half a message got neither HTTP 4xx nor error %d", mcpwire.CodeParse)
}

// headerMismatch matters because gateways authorise by the headers, and servers
// act on the body.
func headerMismatch(t *trial) {
	if !t.modern() || !t.overHTTP() {
		return
	}
	for _, spoil := range []func(http.Header){
		func(h http.Header) { h.Set("Mcp-Method", "tools/list") },
		func(h http.Header) { h.Set("Mcp-Name", "t0") },
		func(h http.Header) { h.Del("Mcp-Method") },
		func(h http.Header) { h.Del("Mcp-Name") },
	} {
		raw := t.message(`1`, "tools/call", "list", args{"name": "list", "arguments": args{}})
		spoil(raw.Header)
		t.rejects("wire.header-mismatch", t.sendMistake(raw), mcpwire.CodeHeaderMismatch, http.StatusBadRequest)
	}
}

func notification(t *trial) {
	if !t.overHTTP() {
		return
	}
	reply := t.sendMistake(t.message("", "notifications/cancelled", "", args{"requestId": "never-sent"}))
	if t.modern() && reply.Status/100 == 4 {
		// That era needs no notification over HTTP, so a server may take none.
		t.note("the server turns notifications down with HTTP %d", reply.Status)
		return
	}
	t.check("wire.notification-status", reply.Status == http.StatusAccepted, "a notification got HTTP %d, not 202", reply.Status)
	t.check("wire.notification-body", reply.Body == "", "the answer to a notification has a body")
}

// everyReply reports on all the replies of an era, in whichever step they came.
func everyReply(modern bool) func(*trial) {
	return func(t *trial) {
		t.step.count(everyReplyCheck, t.replies[modern])
		t.step.Failures = append(t.step.Failures, t.faults[modern]...)
	}
}
