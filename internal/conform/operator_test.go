package conform_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/leasesoak/leasesoak/internal/conform"
)

// bundle is an export that a test spoils. Its first file is the decision, and its second the handoff.
type bundle string

const manifest, decisionFile, handoffFile = "manifest.yaml", "000001.md", "000002.md"

func (b bundle) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(string(b), name))
	return string(text)
}

func (b bundle) write(name, text string) {
	if err := os.WriteFile(filepath.Join(string(b), name), []byte(text), 0o600); err != nil {
		panic(err)
	}
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// rewrite changes a file by a pattern, and keeps its digest in the manifest true.
func rewrite(name, pattern, with string) func(bundle) {
	return func(b bundle) {
		before := b.read(name)
		after := regexp.MustCompile(pattern).ReplaceAllString(before, with)
		b.write(name, after)
		b.write(manifest, strings.ReplaceAll(b.read(manifest), digest(before), digest(after)))
	}
}

func withPromotion(label string, then ...func(bundle)) func(bundle) {
	return func(b bundle) {
		id := regexp.MustCompile(`e-\w+`).FindString(b.read(decisionFile))
		records := fmt.Sprintf(`[{"entry":%q,"classification":%q}]`, id, label)
		b.write("promotions.json", records)
		b.write(manifest, b.read(manifest)+fmt.Sprintf(
			"promotions:\n  path: promotions.json\n  digest: '%s'\n  records:\n  - entry: %s\n    classification: %s\n", digest(records), id, label))
		for _, spoil := range then {
			spoil(b)
		}
	}
}

func exported(spoil func(bundle)) tampering {
	return func(ctx context.Context, honest conform.Command, args []string) error {
		err := honest(ctx, args...)
		if err == nil && args[0] == "export" {
			spoil(bundle(args[1]))
		}
		return err
	}
}

// instead replaces one verb.
func instead(verb string, act tampering) tampering {
	return func(ctx context.Context, honest conform.Command, args []string) error {
		if args[0] == verb {
			return act(ctx, honest, args)
		}
		return honest(ctx, args...)
	}
}

// once gives the server a defect from the time that a verb fails or succeeds.
func once(verb string, failed bool, mutate mutation) setup {
	var begun atomic.Bool
	return setup{
		mutate: when(func(*exchange) bool { return begun.Load() }, mutate),
		tamper: instead(verb, func(ctx context.Context, honest conform.Command, args []string) error {
			err := honest(ctx, args...)
			begun.CompareAndSwap(false, failed == (err != nil))
			return err
		}),
	}
}

type operatorDefect struct {
	check string
	setup setup
}

func operatorDefects() []operatorDefect {
	spoilt := func(spoil func(bundle)) setup { return setup{tamper: exported(spoil)} }
	ends := func(verb string, err error) setup {
		return setup{tamper: instead(verb, func(context.Context, conform.Command, []string) error { return err })}
	}
	broken := errors.New("exit status 1")
	return []operatorDefect{
		{"export.succeeds", ends("export", broken)},
		{"operator.finishes", setup{tamper: instead("export", func(ctx context.Context, _ conform.Command, _ []string) error {
			<-ctx.Done()
			return ctx.Err()
		})}},
		{"manifest.readable", ends("export", nil)},
		{"manifest.format", spoilt(rewrite(manifest, `bundle/0`, "bundle/1"))},
		{"manifest.domain", spoilt(rewrite(manifest, `domain: default`, "domain: other"))},
		{"manifest.origin", spoilt(rewrite(manifest, `exported_by: .*\n`, ""))},
		{"manifest.max-label", spoilt(rewrite(manifest, `max_label: \w+`, "max_label: any"))},
		{"manifest.highest-label", spoilt(rewrite(manifest, `highest_label: \w+`, "highest_label: internal"))},
		{"manifest.highest-label", spoilt(withPromotion("internal"))},
		{"manifest.ids", spoilt(rewrite(manifest, `id: e-\w+`, "id: twice"))},
		{"manifest.plain-path", spoilt(rewrite(manifest, decisionFile, "../bundle/"+decisionFile))},
		{"manifest.within-label", spoilt(rewrite(manifest, `classification: public`, "classification: unheard-of"))},
		{"manifest.within-label", spoilt(withPromotion("internal", rewrite(manifest, `max_label: \w+`, "max_label: public")))},
		{"bundle.file", spoilt(rewrite(manifest, decisionFile, "absent.md"))},
		{"bundle.digest", spoilt(func(b bundle) { b.write(decisionFile, b.read(decisionFile)+"more") })},
		{"bundle.front-matter", spoilt(rewrite(decisionFile, `classification: public`, "classification: restricted"))},
		{"bundle.body", spoilt(rewrite(handoffFile, `The schema.*`, ""))},
		{"bundle.complete", spoilt(rewrite(manifest, `(?s)entries:.*`, "entries: []\n"))},
		{"promotions.match", spoilt(withPromotion("public", rewrite("promotions.json", `.+`, "[]")))},
		{"promotions.entry", spoilt(withPromotion("public", rewrite("promotions.json", `e-\w+`, "stranger"), rewrite(manifest, `entry: e-\w+`, "entry: stranger")))},
		{"import.succeeds", ends("import", broken)},
		{"import.idempotent", once("import", false, on("list", field("entries.0.id", "a copy")))},
		{"import.refuses-tampering", ends("import", nil)},
		{"import.all-or-nothing", once("import", true, on("get", field("body", "Words that the manifest never saw.")))},
		{"drop-index.succeeds", ends("drop-index", broken)},
		{"drop-index.loses", ends("drop-index", nil)},
		{"reindex.succeeds", ends("reindex", broken)},
		{"reindex.search", ends("reindex", nil)},
		{"reindex.t0", once("reindex", false, on("t0", withoutLine("migration")))},
		{"reindex.task", once("reindex", false, on("get_task", argument("id", "forgotten")))},
		{"reindex.listed", once("reindex", false, on("list_tasks", answers(`{"tasks":[]}`)))},
	}
}
