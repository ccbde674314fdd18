package conform

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

func bodilessWrite(t *trial) {
	words := t.refused("write.needs-body", "an entry without a body", "write", args{"title": "An entry without its text"})
	t.check("write.names-body", strings.Contains(words, "body"), "the refusal does not name the missing body")
}

// writeEntries makes the two entries that the later steps look for.
func writeEntries(t *trial) {
	t.needs(t.domain, "a domain")
	decision := t.write("decision", "Keep one queue "+t.sharedWord, "One queue is enough for now. Marker "+t.sharedWord+".\n")
	handoff := t.write("handoff", "Half of the migration is done "+t.sharedWord, "The schema has moved. Next come the rows "+t.handoffWord+".\n")
	t.check("write.distinct-ids", decision != handoff, "two writes share the id %q", handoff)
	t.keep(&t.decision, decision)
	t.keep(&t.handoff, handoff)
	entry := t.read(decision, "decision", t.sharedWord)
	t.is("get.trust-tier", entry, "trust_tier", "raw")
	t.has("get.author", entry, "author")
}

func (t *trial) write(kind, title, body string) string {
	entry := t.call("write", args{"entry_type": kind, "title": title, "body": body, "domain": t.domain, "classification": "public"})
	t.has("write.id", entry, "id")
	t.is("write.domain", entry, "domain", t.domain)
	t.is("write.classification", entry, "classification", "public")
	return entry.Get("id").String()
}

func (t *trial) read(id, kind, word string) gjson.Result {
	entry := t.call("get", args{"id": id})
	t.is("get.id", entry, "id", id)
	t.is("get.type", entry, "type", kind)
	t.check("get.body", strings.Contains(entry.Get("body").Str, word), "the body is not what was written")
	return entry
}

func (t *trial) needsEntries() { t.needs(t.handoff, "a decision and a handoff") }

// freshT0 checks that a session with no past is told where the last one stopped.
func freshT0(t *trial) {
	t.needsEntries()
	answer := t.answer("t0", args{"domain": t.domain})
	text := answer.text
	t.check("t0.text", text != "" && !answer.payload.IsObject() && !answer.payload.IsArray(), "T0 is not plain text")
	if answer.payload.Type == gjson.String {
		text = answer.payload.Str
	}
	handoff, decision := strings.Index(text, t.handoff), strings.Index(text, t.decision)
	t.check("t0.handoff", handoff >= 0, "T0 does not name the handoff %s", t.handoff)
	t.check("t0.summary", strings.Contains(text, t.handoffWord), "T0 names the handoff without its summary")
	t.check("t0.decision", decision >= 0, "T0 does not name the decision %s", t.decision)
	t.check("t0.order", handoff < decision, "T0 puts the decision before the latest handoff")
	t.check("t0.same-as-resource", t.readT0(t.domain).Str == text, "the T0 resource and the t0 tool disagree")
}

func (t *trial) search(arguments args) gjson.Result {
	arguments["domain"] = t.domain
	return t.call("search", arguments).Get("hits")
}

// findsHandoff checks a search for the word that only the handoff has.
func (t *trial) findsHandoff(check string) gjson.Result {
	hits := t.search(args{"query": t.handoffWord})
	t.check(check, hits.IsArray() && slices.Equal(ids(hits), []string{t.handoff}), "a word that only %s has found %q", t.handoff, ids(hits))
	return hits.Get("0")
}

func search(t *trial) {
	t.needsEntries()
	hit := t.findsHandoff("search.one")
	t.has("search.fields", hit, "title", "summary", "trust_tier", "classification")
	t.is("search.type", hit, "type", "handoff")
	t.check("search.no-body", !hit.Get("body").Exists(), "a hit at summary depth has a body")
	t.check("search.summary", strings.Contains(hit.Get("summary").Str, t.handoffWord), "the summary is not the entry's")

	both := ids(t.search(args{"query": t.sharedWord}))
	t.check("search.both", len(both) == 2 && slices.Contains(both, t.handoff) && slices.Contains(both, t.decision), "a word that both entries have found %q", both)
	limited := ids(t.search(args{"query": t.sharedWord, "limit": 1}))
	t.check("search.limit", len(limited) == 1, "limit 1 gave %d hits", len(limited))
	body := t.search(args{"query": t.handoffWord, "depth": "sections"}).Get("0.body").Str
	t.check("search.sections", strings.Contains(body, t.handoffWord), "a hit at the depth sections lacks its body")
}

func get(t *trial) {
	t.needsEntries()
	t.read(t.handoff, "handoff", t.handoffWord)
	t.refused("get.unknown", "an id that no entry has", "get", args{"id": t.handoff + "-unknown"})
}

func list(t *trial) {
	t.needsEntries()
	handoffs := t.call("list", args{"domain": t.domain, "kind": "handoff"}).Get("entries")
	t.check("list.has-handoff", handoffs.IsArray() && slices.Contains(ids(handoffs), t.handoff), "the list of handoffs lacks %s", t.handoff)
	stranger := slices.ContainsFunc(handoffs.Array(), func(entry gjson.Result) bool { return entry.Get("type").Str != "handoff" })
	t.check("list.kind", !stranger, "the list of handoffs has an entry of another type")
	all := ids(t.call("list", args{"domain": t.domain}).Get("entries"))
	newer := slices.Index(all, t.handoff)
	t.check("list.newest-first", newer >= 0 && newer < slices.Index(all, t.decision), "%s does not come before the older %s", t.handoff, t.decision)
}

func recall(t *trial) {
	t.needsEntries()
	answer := t.call("recall", args{"question": "what comes after the schema " + t.handoffWord, "domain": t.domain})
	by := answer.Get("synthesis.by").Str
	t.check("recall.synthesis", by == "owed" || by == "server", "synthesis.by is %q, not owed or server", by)
	t.check("recall.cites", slices.Contains(texts(answer.Get("citations")), t.handoff), "the citations lack %s", t.handoff)
	if by == "owed" {
		t.check("recall.pack", slices.Contains(ids(answer.Get("pack.pieces")), t.handoff), "the synthesis is owed, and the pack lacks %s", t.handoff)
	}
}
