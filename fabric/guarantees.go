package fabric

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Unbounded is a length of time on which the fabric promises no limit.
const Unbounded = time.Duration(math.MaxInt64)

const defaultRequestLifetime = time.Minute

// Guarantees is what a fabric promises. The zero value is the default,
// which makes every promise but that of a monotonic clock.
type Guarantees struct {
	// StaleAccepted: a past holder's call may be answered ok (stale_holder).
	StaleAccepted bool
	// SharedHolders: the fabric cannot tell holders apart, so anyone may use a
	// lease while it is live (holders).
	SharedHolders bool
	// LateAccepted: a lapsed lease works until the next claim (late_holder).
	LateAccepted bool
	// RenewalExtends: a heartbeat never shortens a lease (renewal).
	RenewalExtends bool
	// Admission: a created task waits for an admit (admission).
	Admission bool
	// OpaqueTokens: tokens have no order (tokens).
	OpaqueTokens bool
	// ExpirySlack is how long past its end a lease may live (expiry_slack).
	ExpirySlack time.Duration
	// OfferWithin is how long a free task may go unoffered while claimers find
	// nothing. Zero is two leases (offer_within).
	OfferWithin time.Duration
	// StaleReads: get and list may lag (reads).
	StaleReads bool
	// Tolerance is the clock error allowed in either direction (tolerance).
	Tolerance time.Duration
	// RequestLifetime is how long after its start an unknown call may take
	// effect. Zero is a minute (request_lifetime).
	RequestLifetime time.Duration
	// DisconnectDrops: a holder's leases may end when it disconnects (on_disconnect).
	DisconnectDrops bool
	// OnRestart is what a restart of the target may do to leases (on_restart).
	OnRestart Restart
	// Attempts is how many a task has before it is dead. Zero is no limit (attempts).
	Attempts int
	// AttemptsCount is what spends an attempt (attempts_count).
	AttemptsCount Counting
	// Backoff is the least that a task waits after a fail (backoff).
	Backoff time.Duration
	// MaxBackoff is the most that it waits. Zero is no limit, so a fabric that
	// retries at once gives a nanosecond (max_backoff).
	MaxBackoff time.Duration
	// Duplicates is when a task may be granted again although it is not free (duplicates).
	Duplicates Duplication
	// MonotonicClock: a step of a wall clock changes no lease or wait (clock).
	MonotonicClock bool
	// Library is what only a job library promises.
	Library LibraryGuarantees
}

// Duplication is when a fabric may grant a task that is held or finished.
type Duplication uint8

// The kinds of duplication.
const (
	DuplicatesNever Duplication = iota
	// DuplicatesAfterFault lets a fault or a restart undo an earlier complete.
	DuplicatesAfterFault
	// DuplicatesAllowed lets a task that was granted once be granted again at any time.
	DuplicatesAllowed
)

// MaxAttempts is the greatest limit that [Guarantees.Attempts] can state.
const MaxAttempts = 10_000

// Counting is what spends one of a task's attempts.
type Counting uint8

// The ways of counting.
const (
	// CountFailures spends one on each fail, and on nothing else.
	CountFailures Counting = iota
	// CountGrants spends one on each grant, however its lease ends.
	CountGrants
	// CountMixed spends one on each fail, and may on a lease that ends in another way.
	CountMixed
)

// LongestBackoff returns the most that a task waits after a fail, or [Unbounded].
func (g Guarantees) LongestBackoff() time.Duration {
	if g.MaxBackoff == 0 {
		return Unbounded
	}
	return max(g.MaxBackoff, g.Backoff)
}

// Restart is what a restart of the target may do to live leases.
type Restart uint8

// The effects of a restart.
const (
	RestartKeeps Restart = iota
	RestartRefills
	RestartDrops
)

// Lifetime returns RequestLifetime, or its default.
func (g Guarantees) Lifetime() time.Duration {
	if g.RequestLifetime == 0 {
		return defaultRequestLifetime
	}
	return g.RequestLifetime
}

// Set changes one guarantee, by the key and value that scenarios and histories use.
func (g *Guarantees) Set(key, value string) error {
	settings := g.settings()
	setting, known := settings[strings.ToLower(key)]
	if !known {
		names := slices.Sorted(maps.Keys(settings))
		if like := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(name, strings.ToLower(key)) }); len(like) > 0 {
			names = like
		}
		return fmt.Errorf("unknown guarantee %.60q: use one of %s", key, strings.Join(names, ", "))
	}
	if err := setting.set(strings.ToLower(strings.TrimSpace(value))); err != nil {
		return fmt.Errorf("guarantee %s: %w", key, err)
	}
	return nil
}

// Values returns every guarantee by its key, in the form that Set reads.
func (g Guarantees) Values() map[string]string {
	values := map[string]string{}
	for key, setting := range g.settings() {
		values[key] = setting.get()
	}
	return values
}

// rareKeys mean nothing to most fabrics, so they are written only where they are set.
var rareKeys = append([]string{"attempts", "attempts_count", "backoff", "max_backoff", "duplicates", "clock"}, LibraryKeys()...)

// MarshalJSON writes the object that opens a history file.
func (g Guarantees) MarshalJSON() ([]byte, error) {
	fields := map[string]json.RawMessage{}
	defaults := Guarantees{}.Values()
	for key, value := range g.Values() {
		if value != defaults[key] || !slices.Contains(rareKeys, key) {
			fields[key] = json.RawMessage(strconv.Quote(value))
		}
	}
	fields["admission"] = json.RawMessage(strconv.FormatBool(g.Admission))
	return json.Marshal(fields)
}

// UnmarshalJSON applies the keys that are present.
func (g *Guarantees) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if err := g.Set(key, strings.Trim(string(fields[key]), `"`)); err != nil {
			return err
		}
	}
	return nil
}

type setting struct {
	get func() string
	set func(string) error
}

func (g *Guarantees) settings() map[string]setting {
	return map[string]setting{
		"stale_holder":     either(&g.StaleAccepted, "refused", "accepted"),
		"holders":          either(&g.SharedHolders, "distinct", "shared"),
		"late_holder":      either(&g.LateAccepted, "refused", "accepted"),
		"renewal":          either(&g.RenewalExtends, "reset", "extend"),
		"admission":        either(&g.Admission, "false", "true"),
		"tokens":           either(&g.OpaqueTokens, "increasing", "opaque"),
		"reads":            either(&g.StaleReads, "current", "stale"),
		"on_disconnect":    either(&g.DisconnectDrops, "keeps", "drops"),
		"clock":            either(&g.MonotonicClock, "wall", "monotonic"),
		"expiry_slack":     length(&g.ExpirySlack, "0s", true),
		"offer_within":     length(&g.OfferWithin, "two leases", true),
		"tolerance":        length(&g.Tolerance, "0s", false),
		"request_lifetime": length(&g.RequestLifetime, "60s", false),
		"on_restart":       oneOf(&g.OnRestart, "keeps", "refills", "drops"),
		"attempts":         limit(&g.Attempts),
		"attempts_count":   oneOf(&g.AttemptsCount, "failures", "grants", "mixed"),
		"duplicates":       oneOf(&g.Duplicates, "never", "after_fault", "allowed"),
		"backoff":          length(&g.Backoff, "0s", false),
		"max_backoff":      length(&g.MaxBackoff, "unbounded", true),
		"heartbeats":       either(&g.Library.Renews, "none", "automatic"),
		"recover_within":   g.Library.recovery(),
		"recoveries":       g.Library.survival(),
		"ack_within":       length(&g.Library.AckWithin, "one lease", false),
	}
}

func oneOf[T ~uint8](field *T, names ...string) setting {
	return setting{
		get: func() string { return nameOf(names, *field) },
		set: func(text string) error { return parseName(names, text, field) },
	}
}

// limit is a number of attempts, where zero is spelled "unbounded".
func limit(field *int) setting {
	get := func() string {
		if *field == 0 {
			return "unbounded"
		}
		return strconv.Itoa(*field)
	}
	set := func(text string) error {
		number, err := strconv.ParseFloat(text, 64)
		if text != "unbounded" && (err != nil || number < 1 || number > MaxAttempts || number != math.Trunc(number)) {
			return fmt.Errorf("%q is not a whole number from 1 to %d, or unbounded", text, MaxAttempts)
		}
		*field = int(number)
		return nil
	}
	return setting{get, set}
}

func either(field *bool, off, on string) setting {
	return setting{
		get: func() string {
			if *field {
				return on
			}
			return off
		},
		set: func(text string) error {
			var index uint8
			err := parseName([]string{off, on}, text, &index)
			*field = index == 1
			return err
		},
	}
}

// length is a duration whose zero value is spelled as zeroMeans.
func length(field *time.Duration, zeroMeans string, mayBeUnbounded bool) setting {
	get := func() string {
		switch *field {
		case 0:
			return zeroMeans
		case Unbounded:
			return "unbounded"
		}
		return field.String()
	}
	set := func(text string) error {
		if text == zeroMeans {
			*field = 0
			return nil
		}
		if text == "unbounded" && mayBeUnbounded {
			*field = Unbounded
			return nil
		}
		withUnit := text
		if seconds, err := strconv.ParseFloat(text, 64); err == nil {
			withUnit = strconv.FormatFloat(seconds, 'f', -1, 64) + "s"
		}
		parsed, err := time.ParseDuration(withUnit)
		if err != nil || parsed < 0 {
			return fmt.Errorf("%q is not a length of time such as 500ms or 2s", text)
		}
		if zeroMeans != "0s" {
			// An explicit zero must not turn into the default.
			parsed = max(parsed, time.Nanosecond)
		}
		*field = parsed
		return nil
	}
	return setting{get, set}
}
