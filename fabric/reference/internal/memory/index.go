package memory

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/leasesoak/leasesoak/fabric/reference/internal/journal"
)

// index is the derived state. It has a journal of its own, so that its loss
// lasts across restarts until it is rebuilt.
type index struct {
	idsByWord map[string][]string
	journal   *journal.Journal[terms]
}

// terms is the distinct words of one entry.
type terms struct {
	ID    string   `json:"id"`
	Words []string `json:"words"`
}

func termsOf(entry Entry) terms { return terms{entry.ID, words(entry.Title + " " + entry.Body)} }

func words(text string) []string {
	all := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) })
	slices.Sort(all)
	return slices.Compact(all)
}

func (x *index) open(dir string) (err error) {
	x.idsByWord = map[string][]string{}
	x.journal, err = journal.Open(dir, "index", func(t terms) error {
		x.post(t)
		return nil
	})
	return err
}

func (x *index) post(t terms) {
	for _, word := range t.Words {
		x.idsByWord[word] = append(x.idsByWord[word], t.ID)
	}
}

func (x *index) add(t terms) error {
	x.post(t)
	return x.journal.Append(t)
}

func (x *index) rebuild(entries []Entry) error {
	clear(x.idsByWord)
	all := make([]terms, len(entries))
	for i, entry := range entries {
		all[i] = termsOf(entry)
		x.post(all[i])
	}
	return x.journal.Rewrite(slices.Values(all))
}

// Reindex rebuilds the search index from the record.
func (s *Store) Reindex() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.index.rebuild(s.entries)
}

// DropIndex loses the search index, and nothing of the record.
func (s *Store) DropIndex() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.index.rebuild(nil)
}

// Search returns up to limit of a domain's entries that share a word with the
// query. Rare words count for more, and ties go to the newer entry.
func (s *Store) Search(domain, query string, limit int) []Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	scores := map[int]float64{}
	for _, word := range words(query) {
		ids := s.index.idsByWord[word]
		for _, id := range ids {
			if position, stored := s.byID[id]; stored && s.entries[position].Domain == domain {
				scores[position] += 1 / float64(len(ids))
			}
		}
	}
	ranked := slices.SortedFunc(maps.Keys(scores), func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), b-a) })
	var found []Entry
	for _, position := range ranked[:min(limit, len(ranked))] {
		found = append(found, s.entries[position])
	}
	return found
}
