// Package memory is the reference server's record of written entries, with a
// search index derived from it. It knows nothing of tasks, leases or MCP.
package memory

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leasesoak/leasesoak/fabric/reference/internal/journal"
)

// DefaultDomain is where a call that names no domain acts.
const DefaultDomain = "default"

const (
	maxStoredBytes = 256 << 20
	entryOverhead  = 512
	summaryRunes   = 200
)

// ErrStorage means that a change may or may not have been stored.
var ErrStorage = errors.New("the journal failed")

// labels are the classifications, least secret first.
var labels = []string{"public", "internal", "restricted"}

// Entry is one thing written. It never changes.
type Entry struct {
	ID             string    `json:"id"`
	Type           string    `json:"type"`
	Title          string    `json:"title"`
	Domain         string    `json:"domain"`
	Classification string    `json:"classification"`
	TrustTier      string    `json:"trust_tier" yaml:"trust_tier"`
	Author         string    `json:"author"`
	Created        time.Time `json:"created"`
	Body           string    `json:"body,omitempty"`
}

// Summary is the start of the body, on one line.
func (e Entry) Summary() string {
	return strings.Join(strings.Fields(fmt.Sprintf("%.*s", summaryRunes, e.Body)), " ")
}

func (e Entry) size() int { return entryOverhead + len(e.Title) + len(e.Body) }

// Store is safe for concurrent use.
type Store struct {
	mu      sync.RWMutex
	entries []Entry // oldest first
	byID    map[string]int
	bytes   int
	record  *journal.Journal[[]Entry]
	index   index
}

// Open loads the store in dir. With no dir it lives in memory only.
func Open(dir string) (*Store, error) {
	s := &Store{byID: map[string]int{}}
	var err error
	s.record, err = journal.Open(dir, "memory", func(entries []Entry) error {
		s.remember(entries)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := s.index.open(dir); err != nil {
		return nil, errors.Join(err, s.record.Close())
	}
	return s, nil
}

// Close closes the journals.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.record.Close(), s.index.journal.Close())
}

func (s *Store) remember(entries []Entry) {
	for _, entry := range entries {
		s.byID[entry.ID] = len(s.entries)
		s.entries = append(s.entries, entry)
		s.bytes += entry.size()
	}
}

// Write stores a new entry, giving it an id and defaults for what it lacks.
func (s *Store) Write(entry Entry) (Entry, error) {
	entry.ID = "e-" + strings.ToLower(rand.Text()[:16])
	entry.Type = cmp.Or(entry.Type, "note")
	entry.Title = cmp.Or(entry.Title, entry.Summary())
	entry.Classification = cmp.Or(entry.Classification, "internal")
	entry.TrustTier, entry.Created = "raw", time.Now().UTC()
	s.mu.Lock()
	defer s.mu.Unlock()
	return entry, s.add([]Entry{entry})
}

// add stores all of the entries or none.
func (s *Store) add(entries []Entry) error {
	total := s.bytes
	for _, entry := range entries {
		if !slices.Contains(labels, entry.Classification) {
			return fmt.Errorf("classification %.40q is not one of %s", entry.Classification, strings.Join(labels, ", "))
		}
		total += entry.size()
	}
	if total > maxStoredBytes {
		return fmt.Errorf("not allowed: the record is full at %d MiB", maxStoredBytes>>20)
	}
	// The index goes first: after a crash in between, a search skips the ids
	// that the record lacks, whereas the other order would hide an entry.
	for _, entry := range entries {
		if err := s.index.add(termsOf(entry)); err != nil {
			return fmt.Errorf("%w: %w", ErrStorage, err)
		}
	}
	if err := s.record.Append(entries); err != nil {
		return fmt.Errorf("%w: %w", ErrStorage, err)
	}
	s.remember(entries)
	return nil
}

// Get reads one entry.
func (s *Store) Get(id string) (Entry, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	position, found := s.byID[id]
	if !found {
		return Entry{}, fmt.Errorf("no entry has the id %.80q", id)
	}
	return s.entries[position], nil
}

// Newest returns up to limit of a domain's entries, newest first. The empty
// kind matches every type.
func (s *Store) Newest(domain, kind string, limit int) []Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var found []Entry
	for _, entry := range slices.Backward(s.entries) {
		if len(found) == limit {
			break
		}
		if entry.Domain == domain && (kind == "" || entry.Type == kind) {
			found = append(found, entry)
		}
	}
	return found
}

// Import adds the entries that the store lacks. If any of them differs from a
// stored entry of the same id, it adds none.
func (s *Store) Import(entries []Entry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var fresh []Entry
	seen := map[string]bool{}
	for _, entry := range entries {
		entry.Created = entry.Created.UTC()
		position, stored := s.byID[entry.ID]
		switch {
		case entry.ID == "" || seen[entry.ID]:
			return fmt.Errorf("the id %.80q is empty or given twice", entry.ID)
		case !stored:
			fresh = append(fresh, entry)
		case s.entries[position] != entry:
			return fmt.Errorf("entry %.80q differs from the stored entry of that id", entry.ID)
		}
		seen[entry.ID] = true
	}
	if len(fresh) == 0 {
		return nil
	}
	return s.add(fresh)
}
