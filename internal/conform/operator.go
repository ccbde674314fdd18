package conform

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const forgery = "Words that the manifest never saw."

func (t *trial) needsOperator() {
	if t.Operator == nil {
		t.skip("give --operator to run it")
	}
	t.needsEntries()
}

func (t *trial) operate(check string, command Command, args ...string) {
	err := t.administer(command, args...)
	t.check(check, err == nil, "the command failed: %v", err)
}

// exportImport checks the bundle, then that importing it changes nothing, as it
// is and after tampering.
func exportImport(t *trial) {
	if t.needsOperator(); t.stopped {
		return
	}
	work, err := os.MkdirTemp("", "leasesoak-conform-")
	if err != nil {
		t.block("%v", err)
		return
	}
	defer os.RemoveAll(work)
	bundle, forged := filepath.Join(work, "bundle"), filepath.Join(work, "forged")
	t.operate("export.succeeds", t.Operator, "export", bundle)
	handoffFile := t.checkBundle(bundle)

	before := t.latestEntries()
	for range 2 {
		t.operate("import.succeeds", t.Operator, "import", bundle)
	}
	after := t.latestEntries()
	t.check("import.idempotent", slices.Equal(before, after), "importing the record's own export changed its entries from %q to %q", before, after)
	if t.stopped {
		return
	}
	if err := forge(bundle, forged, handoffFile); err != nil {
		t.block("%v", err)
	}
	t.check("import.refuses-tampering", t.administer(t.Operator, "import", forged) != nil, "import accepted an entry that does not match its digest")
	untouched := slices.Equal(before, t.latestEntries()) && !strings.Contains(t.call("get", args{"id": t.handoff}).Get("body").Str, forgery)
	t.check("import.all-or-nothing", untouched, "a bundle that import refused changed the record")
}

func (t *trial) latestEntries() []string {
	return ids(t.call("list", args{"domain": t.domain, "limit": 100}).Get("entries"))
}

// forge copies a bundle and lengthens one of its files.
func forge(bundle, forged, name string) error {
	if err := os.CopyFS(forged, os.DirFS(bundle)); err != nil {
		return err
	}
	path := filepath.Join(forged, name)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, "\n"+forgery+"\n"...), 0o600)
}

// reindex checks that derived state comes back from the record.
func reindex(t *trial) {
	t.needsOperator()
	t.needs(t.task, "a completed task")
	if t.DropIndex == nil {
		t.note("without --drop-index the loss of the index is not shown")
	} else {
		t.operate("drop-index.succeeds", t.DropIndex)
		found := ids(t.search(args{"query": t.handoffWord}))
		t.check("drop-index.loses", !slices.Contains(found, t.handoff), "search still finds the handoff, so the index was not lost")
	}
	t.operate("reindex.succeeds", t.Operator, "reindex")
	t.findsHandoff("reindex.search")
	t.check("reindex.t0", strings.Contains(t.answer("t0", args{"domain": t.domain}).text, t.handoff), "T0 has lost the handoff")
	t.readsCompleted("reindex.task", "reindex.listed")
}
