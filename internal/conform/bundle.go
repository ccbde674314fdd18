package conform

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	bundleFormat = "durable-memory/bundle/0"
	maxFileBytes = 64 << 20
)

// labels are the classifications, least secret first.
var labels = []string{"public", "internal", "restricted"}

type manifest struct {
	Format       string          `yaml:"format"`
	Domain       string          `yaml:"domain"`
	ExportedAt   string          `yaml:"exported_at"`
	ExportedBy   string          `yaml:"exported_by"`
	MaxLabel     string          `yaml:"max_label"`
	HighestLabel string          `yaml:"highest_label"`
	Entries      []manifestEntry `yaml:"entries"`
	Promotions   *promotions     `yaml:"promotions"`
}

type manifestEntry struct {
	ID             string `yaml:"id"`
	Path           string `yaml:"path"`
	Digest         string `yaml:"digest"`
	Classification string `yaml:"classification"`
}

type promotions struct {
	Path    string      `yaml:"path"`
	Digest  string      `yaml:"digest"`
	Records []promotion `yaml:"records"`
}

type promotion struct {
	Entry          string `json:"entry"`
	Classification string `json:"classification"`
}

// bundleCheck is one bundle being checked.
type bundleCheck struct {
	*trial
	manifest
	dir string
	// files has each entry's file name by its id.
	files   map[string]string
	highest int
}

// checkBundle returns the name of the handoff's file.
func (t *trial) checkBundle(dir string) string {
	b := &bundleCheck{trial: t, dir: dir, files: map[string]string{}}
	m := &b.manifest
	text, err := readRegular(filepath.Join(dir, "manifest.yaml"))
	if err == nil {
		err = yaml.Unmarshal(text, m)
	}
	t.check("manifest.readable", err == nil, "manifest.yaml: %v", err)
	t.check("manifest.format", m.Format == bundleFormat, "the format is %q, not %s", m.Format, bundleFormat)
	t.check("manifest.domain", m.Domain == t.domain, "the domain is %q, not %q: the operator acts on the server's default domain", m.Domain, t.domain)
	t.check("manifest.origin", m.ExportedAt != "" && m.ExportedBy != "", "exported_at or exported_by is missing")
	t.check("manifest.max-label", slices.Contains(labels, m.MaxLabel), "max_label is %q", m.MaxLabel)
	for _, entry := range m.Entries {
		b.checkEntry(entry)
	}
	if m.Promotions != nil {
		b.checkPromotions()
	}
	t.check("manifest.highest-label", m.HighestLabel == labels[b.highest], "highest_label is %q, and the highest listed is %s", m.HighestLabel, labels[b.highest])
	t.check("bundle.complete", b.files[t.handoff] != "" && b.files[t.decision] != "", "the bundle lacks an entry that this run wrote")
	t.note("a bundle of %d entries, at most %s", len(m.Entries), m.HighestLabel)
	return b.files[t.handoff]
}

func (b *bundleCheck) checkEntry(entry manifestEntry) {
	b.check("manifest.ids", entry.ID != "" && b.files[entry.ID] == "", "the id %q is empty or listed twice", entry.ID)
	b.files[entry.ID] = entry.Path
	text := b.checkFile(entry.Path, entry.Digest)
	b.checkLabel(entry.ID, entry.Classification)
	var stated struct {
		Classification string `yaml:"classification"`
	}
	front, _, closed := strings.Cut(text, "\n---")
	readable := closed && strings.HasPrefix(front, "---") && yaml.Unmarshal([]byte(front), &stated) == nil
	b.check("bundle.front-matter", readable && stated.Classification == entry.Classification,
		"the front matter of %s does not say classification: %s", entry.Path, entry.Classification)
	if entry.ID == b.handoff {
		b.check("bundle.body", strings.Contains(text, b.handoffWord), "%s lacks the body that was written", entry.Path)
	}
}

func (b *bundleCheck) checkPromotions() {
	listed := b.Promotions
	var stored []promotion
	err := json.Unmarshal([]byte(b.checkFile(listed.Path, listed.Digest)), &stored)
	b.check("promotions.match", err == nil && slices.Equal(stored, listed.Records), "%s is not a JSON list of the records that the manifest gives", listed.Path)
	for _, record := range listed.Records {
		b.check("promotions.entry", b.files[record.Entry] != "", "a promotion is about %q, which the manifest does not list", record.Entry)
		b.checkLabel(record.Entry, record.Classification)
	}
}

func (b *bundleCheck) checkLabel(id, label string) {
	rank := slices.Index(labels, label)
	b.check("manifest.within-label", rank >= 0 && rank <= slices.Index(labels, b.MaxLabel), "%s is %q, which max_label %s does not allow", id, label, b.MaxLabel)
	b.highest = max(b.highest, rank)
}

// checkFile returns a listed file's text. It opens nothing outside the bundle.
func (b *bundleCheck) checkFile(name, digest string) string {
	b.check("manifest.plain-path", name != "" && name[0] != '.' && !strings.ContainsAny(name, `/\`), "the path %q is not a plain file name", name)
	if b.stopped {
		return ""
	}
	text, err := readRegular(filepath.Join(b.dir, name))
	b.check("bundle.file", err == nil, "%v", err)
	b.check("bundle.digest", fmt.Sprintf("%x", sha256.Sum256(text)) == digest, "the digest of %s is not its SHA-256", name)
	return string(text)
}

func readRegular(path string) ([]byte, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", info.Name(), maxFileBytes>>20)
	}
	return os.ReadFile(path)
}
