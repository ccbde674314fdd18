package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
)

const linesVersion = 1

var headerKeys = []string{"leasesoak_history", "guarantees", "origin", "complete", "lacks", "tokenless"}

// headerLine is a [Header] as the first line of a file.
type headerLine struct {
	Version    json.Number       `json:"leasesoak_history"`
	Guarantees fabric.Guarantees `json:"guarantees"`
	Origin     time.Time         `json:"origin,omitzero"`
	Complete   bool              `json:"complete,omitempty"`
	Lacks      []fabric.Op       `json:"lacks,omitempty"`
	Tokenless  bool              `json:"tokenless,omitempty"`
}

func (p *parser) parseHeader(text, version string) error {
	switch {
	case text == p.opening:
		// Files that were recorded apart may be joined as they are.
		return nil
	case p.opening != "" || p.times.started:
		return errors.New("a header must be the first line, or the same as the first line")
	}
	if number, _, err := parseSeconds(version); err != nil || number != linesVersion*time.Second {
		return fmt.Errorf("the history has format %.20q, and this leasesoak reads %d", version, linesVersion)
	}
	if err := p.checkHeaderKeys(gjson.Parse(text).Map()); err != nil {
		return err
	}
	var h headerLine
	if err := json.Unmarshal([]byte(text), &h); err != nil {
		if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
			return fmt.Errorf("header: %q cannot be a JSON %s", wrong.Field, wrong.Value)
		}
		return fmt.Errorf("header: %w", err)
	}
	p.opening = text
	p.header = Header{Guarantees: h.Guarantees, Complete: h.Complete, Lacks: h.Lacks, Tokenless: h.Tokenless}
	p.times = timeline{origin: h.Origin.UTC(), declared: !h.Origin.IsZero()}
	return nil
}

// checkHeaderKeys lets a user's own keys through, but not a guarantee that is
// misplaced or under a misspelt key: to drop one would raise false alarms.
func (p *parser) checkHeaderKeys(object map[string]gjson.Result) error {
	guarantees := fabric.Guarantees{}.Values()
	for _, key := range slices.Sorted(maps.Keys(object)) {
		lower := strings.ToLower(key)
		if lower == "guarantees" {
			for guarantee := range object[key].Map() {
				p.tokensDeclared = p.tokensDeclared || strings.EqualFold(guarantee, "tokens")
			}
		}
		if _, misplaced := guarantees[lower]; misplaced {
			return fmt.Errorf(`header: %q belongs inside "guarantees"`, key)
		}
		for _, known := range headerKeys {
			if lower != known && len(lower) < 2*len(known) && levenshtein.ComputeDistance(lower, known) <= 2 {
				return fmt.Errorf("header: unknown key %q: did you mean %q?", key, known)
			}
		}
	}
	return nil
}
