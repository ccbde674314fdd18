package record

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

// Execution records the start or the end of an execution of a job library's handler,
// as a call that takes no time. An answer to the handler needs the permit, and is not
// to be given if that is gone for good. The rest has happened with or without one.
func (r *Recorder) Execution(entry history.Record) (recorded bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	earliest, latest := r.now()
	answers := entry.Op == fabric.OpComplete || entry.Op == fabric.OpFail
	for answers && (r.revoked || latest >= r.permit || len(r.batch.Records) >= maxPending) {
		if r.revoked {
			return false
		}
		r.changed.Wait()
		earliest, latest = r.now()
	}
	if entry.Outcome != fabric.OK {
		entry.Answer = phrase.Clip(r.config.Redact(entry.Answer))
		r.noteError(entry.Answer)
	}
	r.add(entry, earliest, latest)
	r.batch.ClockError = max(r.batch.ClockError, (latest-earliest)/2)
	if tally := r.tallyAt(latest); tally != nil {
		tally.Calls[entry.Op].Outcomes[entry.Outcome]++
	}
	return true
}

// Trouble counts an error that is no call's.
func (r *Recorder) Trouble(text string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.noteError(r.config.Redact(text))
}

func (r *Recorder) noteError(text string) {
	r.batch.LastError = text
	r.batch.Errors.Add(phrase.Mask(text), 1)
}

// Hold keeps the watermark where it is now, until the next Hold or Release, so that
// an event which is noticed later can still start here.
func (r *Recorder) Hold() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.held, _ = r.now()
}

// Release ends a Hold.
func (r *Recorder) Release() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.held = Forever
}

// backoffAllowance is what a library that declares no max_backoff gets beyond a backoff that doubles.
const backoffAllowance = 30 * time.Second

// LibraryHeader returns the header of a job library's history that starts now. Slots
// is how many executions all its consumers can have at once.
func LibraryHeader(profile fabric.Profile, mix agents.Mix, slots int, timeout time.Duration) history.Header {
	header := newHeader(profile, timeout)
	header.Offers = []fabric.Op{fabric.OpClaimNext, fabric.OpComplete, fabric.OpRelease}
	header.Library = history.Library{Slots: 1, Lease: profile.Lease}
	if len(profile.Items) > 0 {
		return header
	}
	header.Library.Slots = (slots + profile.Consumers - 1) / profile.Consumers
	header.Offers = slices.Insert(header.Offers, 0, fabric.OpCreate)
	for _, use := range mix.Uses() {
		if *use.Amount != 0 {
			header.Features |= use.Feature & profile.Features
		}
	}
	// Without a declared limit, a library that never retries could not be told from one that loses jobs.
	if g := &header.Guarantees; (mix.Fail != 0 || mix.Poison != 0) && g.Attempts > 0 {
		header.Offers = append(header.Offers, fabric.OpFail)
		doubled := min(float64(g.Backoff)*math.Pow(2, float64(min(g.Attempts, 32))), float64(24*time.Hour))
		if g.MaxBackoff = cmp.Or(g.MaxBackoff, backoffAllowance+time.Duration(doubled)); g.Attempts == 1 {
			g.Backoff, g.MaxBackoff = 0, time.Nanosecond
		}
	}
	return header
}
