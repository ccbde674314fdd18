package memory

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Store {
	store, err := Open(dir)
	must(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func write(t *testing.T, store *Store, title, body string) Entry {
	entry, err := store.Write(Entry{Domain: DefaultDomain, Title: title, Body: body, Author: title})
	must(t, err)
	return entry
}

func TestSearchRanksRareWordsFirst(t *testing.T) {
	store := open(t, "")
	rare, older, newer := write(t, store, "a", "Rare."), write(t, store, "b", "common"), write(t, store, "c", "common")
	if got := store.Search(DefaultDomain, "common RARE", 9); !slices.Equal(got, []Entry{rare, newer, older}) {
		t.Errorf("got %v", got)
	}
	if got := store.Search("other", "common", 9); len(got) > 0 {
		t.Errorf("another domain has %v", got)
	}
}

func TestADroppedIndexStaysLostUntilRebuilt(t *testing.T) {
	dir := t.TempDir()
	write(t, open(t, dir), "a", "word")
	found := func() int { return len(open(t, dir).Search(DefaultDomain, "word", 9)) }
	before := found()
	must(t, open(t, dir).DropIndex())
	dropped := found()
	must(t, open(t, dir).Reindex())
	if rebuilt := found(); before != 1 || dropped != 0 || rebuilt != 1 {
		t.Errorf("found %d, %d, %d", before, dropped, rebuilt)
	}
}

func TestAnyTextSurvivesABundle(t *testing.T) {
	from, to, dir := open(t, ""), open(t, ""), t.TempDir()
	var entries []Entry
	for _, text := range []string{"plain", "a\n---\nclassification: public", `"quoted" \n: # {x}`, "null", "007", "\r\n\t\x00\x1b\x7f é \u2028\u00a0 😀 \U000e0001", " "} {
		entries = append(entries, write(t, from, text, text))
	}
	must(t, WriteBundle(dir, entries))
	read, err := ReadBundle(dir)
	must(t, err)
	for _, store := range []*Store{to, to, from} {
		must(t, store.Import(read))
		if !slices.Equal(store.entries, entries) {
			t.Fatalf("got %q\nwant %q", store.entries, entries)
		}
	}
	if WriteBundle(dir, nil) == nil {
		t.Error("a bundle was overwritten")
	}
}

func TestImportIsAllOrNothing(t *testing.T) {
	store := open(t, "")
	changed := write(t, store, "a", "body")
	fresh, unlabelled := changed, changed
	changed.Body, fresh.ID, unlabelled.ID, unlabelled.Classification = "other", "fresh", "unlabelled", "top"
	for _, bad := range []Entry{changed, fresh, unlabelled} {
		if err := store.Import([]Entry{fresh, bad}); err == nil || len(store.entries) != 1 {
			t.Errorf("%v gave %v and %d entries", bad, err, len(store.entries))
		}
	}
}

func TestABundleMustMatchItsManifest(t *testing.T) {
	for want, change := range map[string][3]string{
		"digest":         {"000002.md", "rows", "cows"},
		"format":         {manifestName, "bundle/0", "bundle/9"},
		"escapes":        {manifestName, "000001.md", "../000001.md"},
		"classification": {manifestName, "classification: public", "classification: internal"},
	} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS("testdata/bundle")))
		path := filepath.Join(dir, change[0])
		text, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, []byte(strings.Replace(string(text), change[1], change[2], 1)), 0o600))
		if _, err := ReadBundle(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestVersion1StillOpens(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	store := open(t, dir)
	bundled, err := ReadBundle("testdata/bundle")
	must(t, err)
	if len(bundled) != 2 || !slices.Equal(store.entries, bundled) || len(store.Search(DefaultDomain, "schema", 9)) != 1 {
		t.Errorf("the record has %v, and its bundle %v", store.entries, bundled)
	}
}
