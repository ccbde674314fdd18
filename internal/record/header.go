package record

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

// HeaderFor describes a live run's history. The client shows which calls the
// driver offers.
func HeaderFor(profile fabric.Profile, client fabric.Client, origin time.Time, timeout time.Duration) history.Header {
	header := history.Header{
		Guarantees: profile.Guarantees,
		Origin:     origin.UTC().Truncate(time.Microsecond),
		Complete:   len(profile.Items) == 0,
		Tokenless:  !profile.Tokens,
	}
	// A target counts a request's lifetime from when it was sent, and a starved
	// agent may send at any time before its timeout.
	header.Guarantees.RequestLifetime = profile.Guarantees.Lifetime() + timeout
	for op := fabric.OpCreate; op <= fabric.OpGet; op++ {
		usesUpItems := op == fabric.OpCreate || op == fabric.OpClaimNext || op == fabric.OpComplete || op == fabric.OpInvalidate
		if !profile.Offers(client, op) || usesUpItems && len(profile.Items) > 0 {
			header.Lacks = append(header.Lacks, op)
		}
	}
	return header
}
