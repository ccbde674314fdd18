package memory

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const (
	bundleFormat = "durable-memory/bundle/0"
	manifestName = "manifest.yaml"
)

type manifest struct {
	Format       string         `yaml:"format"`
	Domain       string         `yaml:"domain"`
	ExportedAt   string         `yaml:"exported_at"`
	ExportedBy   string         `yaml:"exported_by"`
	MaxLabel     string         `yaml:"max_label"`
	HighestLabel string         `yaml:"highest_label"`
	Entries      []manifestLine `yaml:"entries"`
}

type manifestLine struct {
	ID             string `yaml:"id"`
	Path           string `yaml:"path"`
	Digest         string `yaml:"digest"`
	Classification string `yaml:"classification"`
}

func digest(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }

// WriteBundle writes the default domain's entries into a new or empty folder:
// a Markdown file for each, and a manifest of their digests.
func WriteBundle(dir string, entries []Entry) error {
	if present, _ := os.ReadDir(dir); len(present) > 0 {
		return fmt.Errorf("%s is not empty", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	m := manifest{
		Format: bundleFormat, Domain: DefaultDomain, MaxLabel: labels[len(labels)-1],
		ExportedAt: time.Now().UTC().Format(time.RFC3339), ExportedBy: "leasesoak-reference",
	}
	highest := 0
	for i, entry := range entries {
		text := entry.markdown()
		line := manifestLine{entry.ID, fmt.Sprintf("%06d.md", i+1), digest(text), entry.Classification}
		if err := os.WriteFile(filepath.Join(dir, line.Path), text, 0o600); err != nil {
			return err
		}
		m.Entries = append(m.Entries, line)
		highest = max(highest, slices.Index(labels, entry.Classification))
	}
	m.HighestLabel = labels[highest]
	text, err := yaml.Marshal(m)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, manifestName), text, 0o600)
}

// markdown quotes each free text onto one line, where it cannot end the front
// matter. Go's escapes are all YAML's too.
func (e Entry) markdown() []byte {
	return fmt.Appendf(nil, "---\nid: %q\ntype: %q\ntitle: %q\ndomain: %q\nclassification: %s\ntrust_tier: %q\nauthor: %q\ncreated: %s\n---\n%s",
		e.ID, e.Type, e.Title, e.Domain, e.Classification, e.TrustTier, e.Author, e.Created.Format(time.RFC3339Nano), e.Body)
}

// ReadBundle returns a bundle's entries, or an error if any one of them is not
// what the manifest says.
func ReadBundle(dir string) ([]Entry, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	bundle := bundleReader{root: root, left: maxStoredBytes}
	text, err := bundle.read(manifestName)
	if err != nil {
		return nil, err
	}
	var m manifest
	if err := yaml.Unmarshal(text, &m); err != nil {
		return nil, fmt.Errorf("%s: %w", manifestName, err)
	}
	if m.Format != bundleFormat {
		return nil, fmt.Errorf("%s: the format is %.80q, not %s", manifestName, m.Format, bundleFormat)
	}
	entries := make([]Entry, len(m.Entries))
	for i, line := range m.Entries {
		if entries[i], err = bundle.entry(line); err != nil {
			return nil, fmt.Errorf("%.80q: %w", line.Path, err)
		}
	}
	return entries, nil
}

// bundleReader reads no more than a store can hold, and nothing outside the bundle.
type bundleReader struct {
	root *os.Root
	left int64
}

func (b *bundleReader) read(name string) ([]byte, error) {
	file, err := b.root.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, b.left+1))
	if b.left -= int64(len(text)); b.left < 0 {
		return nil, fmt.Errorf("the bundle is larger than %d MiB", maxStoredBytes>>20)
	}
	return text, err
}

func (b *bundleReader) entry(line manifestLine) (Entry, error) {
	text, err := b.read(line.Path)
	if err != nil {
		return Entry{}, err
	}
	if digest(text) != line.Digest {
		return Entry{}, errors.New("the file does not match its digest")
	}
	front, body, closed := strings.Cut(string(text), "\n---\n")
	if !closed {
		return Entry{}, errors.New("the file has no front matter")
	}
	var entry Entry
	if err := yaml.Unmarshal([]byte(front), &entry); err != nil {
		return Entry{}, err
	}
	if entry.ID != line.ID || entry.Classification != line.Classification {
		return Entry{}, errors.New("the file's id or classification is not the manifest's")
	}
	entry.Body = body
	return entry, nil
}
