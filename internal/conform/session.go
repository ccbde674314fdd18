package conform

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

// client is who every session says it is.
var client = fabric.Agent{Name: "conformance"}

// args is a JSON object.
type args map[string]any

func (a args) String() string {
	encoded, _ := json.Marshal(a) // Strings, numbers and objects always encode.
	return string(encoded)
}

// connect opens a session in a version, or finds the era for the empty one. The
// trial is blocked if the server cannot be reached.
func (t *trial) connect(version string, begin func(*mcpwire.Session, context.Context, string) (mcpwire.Reply, error)) (mcpwire.Reply, error) {
	if t.hangUp(); t.stopped {
		return mcpwire.Reply{}, nil
	}
	ctx, cancel := context.WithTimeout(t.ctx, t.Timeout)
	defer cancel()
	var err error
	if t.session, err = t.dialer.Connect(ctx, client); err != nil {
		t.block("%v", err)
		return mcpwire.Reply{}, nil
	}
	t.session.Inspect, t.session.Mirrors = true, t.mirrors
	reply, err := begin(t.session, ctx, version)
	unheard := reply.Status == 0 && reply.Body == ""
	if errors.Is(err, fabric.ErrUnauthorized) || unheard && errors.Is(err, fabric.ErrFailed) {
		t.block("%v", err)
	}
	if err == nil {
		t.observe("the handshake", reply)
	} else if !unheard {
		t.last = &Evidence{"the handshake", reply.Status, reply.Body}
	}
	return reply, err
}

// open reports whether there is a session, starting a fresh one if need be.
func (t *trial) open() bool {
	if t.needs(t.version, "a handshake"); t.session == nil {
		_, err := t.connect(t.version, (*mcpwire.Session).Begin)
		t.check("handshake.completes", err == nil, "%v", err)
	}
	return !t.stopped
}

func (t *trial) hangUp() {
	if t.session != nil {
		t.session.Close()
		t.session = nil
	}
}

// exchange makes one request on the session, within the timeout.
func (t *trial) exchange(request string, send func(context.Context) (mcpwire.Reply, error)) (mcpwire.Reply, error) {
	if !t.open() {
		return mcpwire.Reply{}, nil
	}
	ctx, cancel := context.WithTimeout(t.ctx, t.Timeout)
	defer cancel()
	reply, err := send(ctx)
	t.observe(request, reply)
	return reply, err
}

// observe keeps a reply as evidence, and its first breach of each rule of the
// wire for the wire step of its era.
func (t *trial) observe(request string, reply mcpwire.Reply) {
	t.last = &Evidence{request, reply.Status, reply.Body}
	modern := t.session.Version() == mcpwire.Modern
	if reply.Body != "" && reply.Request != 0 {
		t.replies[modern]++
	}
	if reply.Fault == "" {
		return
	}
	if !slices.ContainsFunc(t.faults[modern], func(f Failure) bool { return f.Message == reply.Fault }) {
		t.faults[modern] = append(t.faults[modern], t.failure(everyReplyCheck, reply.Fault))
	}
}

func (t *trial) tryRequest(method, name string, params args) (mcpwire.Reply, error) {
	return t.exchange(method+" "+params.String(), func(ctx context.Context) (mcpwire.Reply, error) {
		return t.session.Request(ctx, method, name, params.String())
	})
}

// request returns the result of a method that must succeed.
func (t *trial) request(method, name string, params args) gjson.Result {
	reply, err := t.tryRequest(method, name, params)
	t.check("call.answered", err == nil, "%s: %v", method, err)
	return reply.Result
}

// listAll follows a list's cursor, for a bounded number of pages.
func (t *trial) listAll(method, field string) []gjson.Result {
	const maxPages = 100
	var items []gjson.Result
	params := args{}
	for range maxPages {
		page := t.request(method, "", params)
		items = append(items, page.Get(field).Array()...)
		if params["cursor"] = page.Get("nextCursor").Str; params["cursor"] == "" {
			return items
		}
	}
	t.block("%s has more than %d pages", method, maxPages)
	return items
}

// toolAnswer is a tool's answer or its refusal.
type toolAnswer struct {
	payload gjson.Result
	text    string
	refused bool
}

// try calls a tool that may refuse. A server failure is no refusal.
func (t *trial) try(tool string, arguments args) toolAnswer {
	reply, err := t.exchange(tool+" "+arguments.String(), func(ctx context.Context) (mcpwire.Reply, error) {
		return t.session.CallTool(ctx, tool, []byte(arguments.String()))
	})
	answer := toolAnswer{reply.Tool.Payload(), reply.Text(), reply.Tool.IsError}
	if failure, is := errors.AsType[*mcpwire.RPCError](err); is && failure.Code == mcpwire.CodeInvalidParams {
		answer, err = toolAnswer{text: failure.Message, refused: true}, nil
	}
	t.check("call.answered", err == nil, "%s: %v", tool, err)
	if answer.refused && strings.HasPrefix(answer.text, "not allowed: ") {
		t.block("%s was turned down by a quota or a permission: %s", tool, answer.text)
	}
	return answer
}

func (t *trial) answer(tool string, arguments args) toolAnswer {
	answer := t.try(tool, arguments)
	t.check("call.accepted", !answer.refused, "%s was refused: %s", tool, answer.text)
	return answer
}

// call returns the JSON answer of a tool that must accept the call.
func (t *trial) call(tool string, arguments args) gjson.Result {
	return t.answer(tool, arguments).payload
}

// refused checks that a tool turns a call down, and returns its words.
func (t *trial) refused(check, what, tool string, arguments args) string {
	answer := t.try(tool, arguments)
	t.check(check, answer.refused, "%s accepted %s", tool, what)
	return answer.text
}

// is checks that a field of an answer has a value.
func (t *trial) is(check string, answer gjson.Result, field, want string) {
	got := answer.Get(field).String()
	t.check(check, got == want, "%s is %q, not %q", field, got, want)
}

// has checks that fields of an answer are not empty.
func (t *trial) has(check string, answer gjson.Result, fields ...string) {
	for _, field := range fields {
		t.check(check, answer.Get(field).String() != "", "%s is missing or empty", field)
	}
}

// ids returns the id of each object in a list.
func ids(list gjson.Result) []string {
	var found []string
	for _, item := range list.Array() {
		found = append(found, item.Get("id").String())
	}
	return found
}
