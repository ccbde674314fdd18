package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/spelling"
)

const linesVersion = 1

var headerKeys = []string{"leasesoak_history", "guarantees", "origin", "complete", "offers", "lacks", "tokenless"}

// laterGuarantees came after the first files, which may use these words for their own ends.
var laterGuarantees = append([]string{"attempts", "attempts_count", "backoff", "max_backoff", "duplicates", "clock"}, fabric.LibraryKeys()...)

// Header is what is known before the first record.
type Header struct {
	Guarantees fabric.Guarantees
	// Origin is the instant that times count from; zero if they are bare numbers.
	Origin time.Time
	// Complete says that every create was recorded, gaps aside.
	Complete bool
	// Offers lists the calls that the driver has. Nil stands for the basic nine.
	Offers []fabric.Op
	// Features are those that the calls use.
	Features fabric.Features
	// Tokenless says that the driver is known to have no fencing tokens.
	Tokenless bool
	// Library is set where the records are the executions of a job library's handler.
	Library Library
}

// Library describes a job library's consumers. In its history a claim_next starts an
// execution, and the complete, fail or release with the same agent and request ends it.
type Library struct {
	// Slots is how many executions a consumer can have at once.
	Slots int
	Lease time.Duration
	// StatesIdle says that other jobs are left out, as in a witness, and that an empty
	// claim_next stands for each stretch in which they left slots idle.
	StatesIdle bool
}

// IsLibrary reports whether the history is that of a job library or a lock.
func (h *Header) IsLibrary() bool { return h.Library.Slots > 0 }

type storedLibrary struct {
	Slots      json.Number `json:"slots"`
	Lease      json.Number `json:"lease"`
	StatesIdle bool        `json:"states_idle,omitempty"`
}

func (l Library) stored() storedLibrary {
	if l == (Library{}) {
		return storedLibrary{}
	}
	return storedLibrary{json.Number(strconv.Itoa(l.Slots)), json.Number(appendSeconds(nil, l.Lease)), l.StatesIdle}
}

func (s storedLibrary) library() (Library, error) {
	slots, badSlots := wholeNumber(s.Slots.String(), 1, math.MaxInt32)
	lease, _, badLease := parseSeconds(s.Lease.String())
	if s != (storedLibrary{}) && (badSlots != nil || badLease != nil || lease < time.Millisecond || lease > maxSpan) {
		return Library{}, errors.New(`"leasesoak_library" needs "slots", which is 1 or more, and "lease", in seconds`)
	}
	return Library{slots, lease, s.StatesIdle}, nil
}

// basicOps are the calls of a history that does not list its own. A call that is
// added later does not join them, or old histories would seem to offer it.
var basicOps = []fabric.Op{
	fabric.OpCreate, fabric.OpAdmit, fabric.OpClaim, fabric.OpClaimNext, fabric.OpHeartbeat,
	fabric.OpComplete, fabric.OpRelease, fabric.OpInvalidate, fabric.OpGet,
}

// Has reports whether the driver offers a kind of call.
func (h *Header) Has(op fabric.Op) bool { return slices.Contains(h.offered(), op) }

func (h *Header) offered() []fabric.Op {
	if h.Offers == nil {
		return basicOps
	}
	return h.Offers
}

func offersWithout(offers, lacks []fabric.Op) []fabric.Op {
	if len(lacks) == 0 {
		return offers
	}
	if offers == nil {
		offers = basicOps
	}
	return slices.DeleteFunc(slices.Clone(offers), func(op fabric.Op) bool { return slices.Contains(lacks, op) })
}

// storedHeader is a [Header] in JSON, as in the first line of a file.
type storedHeader struct {
	Version    json.Number       `json:"leasesoak_history"`
	Guarantees fabric.Guarantees `json:"guarantees"`
	Origin     storedDate        `json:"origin,omitzero"`
	Complete   bool              `json:"complete,omitempty"`
	Offers     []fabric.Op       `json:"offers,omitzero"`
	// Lacks names the basic calls that are not offered, which is shorter to write by hand.
	Lacks     []fabric.Op `json:"lacks,omitempty"`
	Tokenless bool        `json:"tokenless,omitempty"`
	// Features is raw, since an older file may have a key of its own by that name.
	Features json.RawMessage `json:"features,omitempty"`
	Library  storedLibrary   `json:"leasesoak_library,omitzero"`
}

// storedDate is read in every form that the date of a call may have.
type storedDate struct{ time.Time }

func (d *storedDate) UnmarshalJSON(data []byte) (err error) {
	if value := gjson.ParseBytes(data); value.Type != gjson.Null {
		if d.Time, err = readDate(value.Str); err != nil {
			return errors.New(`"origin" is not ` + dateForm)
		}
	}
	return nil
}

// MarshalJSON writes the first line of a history file.
func (h Header) MarshalJSON() ([]byte, error) {
	var features json.RawMessage
	if h.Features != 0 {
		features, _ = h.Features.MarshalJSON() // A list of names always encodes.
	}
	return json.Marshal(storedHeader{
		Version: json.Number(strconv.Itoa(linesVersion)), Guarantees: h.Guarantees, Origin: storedDate{h.Origin.UTC()}, Complete: h.Complete,
		Offers: h.Offers, Lacks: slices.DeleteFunc(slices.Clone(basicOps), h.Has), Tokenless: h.Tokenless, Features: features,
		Library: h.Library.stored(),
	})
}

// UnmarshalJSON reads a header.
func (h *Header) UnmarshalJSON(data []byte) error {
	var s storedHeader
	err := json.Unmarshal(data, &s)
	*h = Header{Guarantees: s.Guarantees, Origin: s.Origin.UTC(), Complete: s.Complete, Offers: offersWithout(s.Offers, s.Lacks), Tokenless: s.Tokenless}
	if err == nil {
		h.Library, err = s.Library.library()
	}
	// A file's lines show its features too, so nothing is lost if these are not ours.
	_ = h.Features.UnmarshalJSON(s.Features)
	return err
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
	var h Header
	if err := json.Unmarshal([]byte(text), &h); err != nil {
		if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
			return fmt.Errorf("header: %q cannot be a JSON %s", wrong.Field, wrong.Value)
		}
		return fmt.Errorf("header: %w", err)
	}
	p.opening = text
	p.header, p.times = h, timeline{origin: h.Origin, declared: !h.Origin.IsZero()}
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
		p.noOptions = p.noOptions || lower == "features" && object[key].IsArray() && len(object[key].Array()) == 0
		if slices.Contains(laterGuarantees, lower) {
			p.misplaced = key
			continue
		}
		// Files that are older than the keys holders and offers may use such words for their own ends.
		if _, misplaced := guarantees[lower]; misplaced && (lower != "holders" || strings.EqualFold(object[key].Str, "shared")) {
			return fmt.Errorf(`header: %q belongs inside "guarantees"`, key)
		}
		if known := spelling.Misspelt(key, headerKeys); known != "" && known != "offers" {
			return fmt.Errorf("header: unknown key %q: did you mean %q?", key, known)
		}
	}
	return nil
}
