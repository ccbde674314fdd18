package conform

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/internal/wire/mcpwire"
)

const t0Prefix = "memory://t0/"

// surface is the tools that the steps call, with the arguments that each
// requires, sorted.
var surface = map[string][]string{
	"write": {"body"}, "get": {"id"}, "list": nil, "search": {"query"}, "recall": {"question"}, "t0": nil,
	"create_task": {"body", "title"}, "admit_task": {"id"}, "invalidate_task": {"id", "reason"},
	"claim_next": nil, "claim": {"id"}, "heartbeat": {"id"}, "complete": {"handoff", "id"}, "release": {"id"},
	"get_task": {"id"}, "list_tasks": nil,
}

// handshake finds the era, and checks that the server introduces itself.
func handshake(t *trial) {
	reply, err := t.connect(t.pinned, (*mcpwire.Session).Negotiate)
	t.check("handshake.completes", err == nil, "%v", err)
	if t.stopped {
		return
	}
	t.version, t.offered = t.session.Version(), texts(reply.Result.Get("supportedVersions"))
	info := reply.Result.Get("serverInfo")
	if !info.Exists() {
		info = reply.Result.Get("_meta").Get(gjson.Escape("io.modelcontextprotocol/serverInfo"))
	}
	t.server = strings.TrimSpace(info.Get("name").Str + " " + info.Get("version").Str)
	t.check("handshake.names-server", info.Get("name").Str != "", "the server gives no serverInfo.name")
	for _, capability := range []string{"tools", "resources"} {
		t.check("handshake.capabilities", reply.Result.Get("capabilities."+capability).IsObject(), "the server does not declare %s", capability)
	}
	t.note("server %s, protocol %s", t.server, t.version)
}

// toolList checks that each tool asks no more and no less than the surface does.
func toolList(t *trial) {
	tools := map[string]gjson.Result{}
	for _, tool := range t.listAll("tools/list", "tools") {
		tools[tool.Get("name").Str] = tool
		t.mirrors.Add(tool)
	}
	fenced := tools["heartbeat"].Get("inputSchema.properties.generation").Exists()
	if fenced {
		t.keep(&t.dialect, "v2")
	} else {
		t.keep(&t.dialect, "v1")
	}
	for _, name := range slices.Sorted(maps.Keys(surface)) {
		tool := tools[name]
		t.check("tools.listed", tool.Exists(), "tools/list lacks %s", name)
		required := slices.Sorted(slices.Values(texts(tool.Get("inputSchema.required"))))
		if fenced && slices.Contains([]string{"heartbeat", "complete", "release"}, name) {
			required = slices.DeleteFunc(required, func(argument string) bool { return argument == "generation" })
		}
		t.check("tools.required", slices.Equal(required, surface[name]), "%s requires %q, and the surface %q", name, required, surface[name])
		t.check("tools.described", tool.Get("description").Str != "", "%s has no description", name)
	}
	for _, name := range []string{"fan_out", "task_tree", "retry_task"} {
		if !tools[name].Exists() {
			t.note("%s is not listed; no step calls it", name)
		}
	}
}

// t0Resource picks the domain, whose T0 must be listed and readable.
func t0Resource(t *trial) {
	var domains []string
	for _, resource := range t.listAll("resources/list", "resources") {
		if domain, isT0 := strings.CutPrefix(resource.Get("uri").Str, t0Prefix); isT0 && domain != "" {
			domains = append(domains, domain)
		}
	}
	listed := slices.ContainsFunc(domains, func(domain string) bool { return t.Domain == "" || domain == t.Domain })
	t.check("t0.listed", listed, "resources/list lacks %s%s", t0Prefix, cmp.Or(t.Domain, "<domain>"))
	domain := cmp.Or(t.Domain, cmp.Or(domains...))
	t.check("t0.readable", t.readT0(domain).Type == gjson.String, "the T0 resource has no text")
	t.keep(&t.domain, domain)
	t.note("domain %s, dialect %s", domain, t.dialect)
}

func (t *trial) readT0(domain string) gjson.Result {
	return t.request("resources/read", t0Prefix+domain, args{"uri": t0Prefix + domain}).Get("contents.0.text")
}

func texts(list gjson.Result) []string {
	var found []string
	for _, item := range list.Array() {
		found = append(found, item.String())
	}
	return found
}
