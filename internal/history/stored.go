package history

import (
	"time"

	"github.com/leasesoak/leasesoak/fabric"
)

// HeaderV1 is a header as checkpoints of version 1 hold it, in gob, which goes by
// these field names. Later ones hold a header's JSON.
type HeaderV1 struct {
	Guarantees GuaranteesV1
	Origin     time.Time
	Complete   bool
	Lacks      []fabric.Op
	Tokenless  bool
}

// Header returns the same header in today's form.
func (h HeaderV1) Header() Header {
	return Header{Guarantees: h.Guarantees.Guarantees(), Origin: h.Origin, Complete: h.Complete, Offers: offersWithout(nil, h.Lacks), Tokenless: h.Tokenless}
}

// GuaranteesV1 are the guarantees of a [HeaderV1].
type GuaranteesV1 struct {
	StaleAccepted, LateAccepted, RenewalExtends, Admission, OpaqueTokens, StaleReads, DisconnectDrops bool
	ExpirySlack, OfferWithin, Tolerance, RequestLifetime                                              time.Duration
	OnRestart                                                                                         fabric.Restart
}

// Guarantees returns the same guarantees in today's form.
func (g GuaranteesV1) Guarantees() fabric.Guarantees {
	return fabric.Guarantees{
		StaleAccepted: g.StaleAccepted, LateAccepted: g.LateAccepted, RenewalExtends: g.RenewalExtends, Admission: g.Admission,
		OpaqueTokens: g.OpaqueTokens, StaleReads: g.StaleReads, DisconnectDrops: g.DisconnectDrops, ExpirySlack: g.ExpirySlack,
		OfferWithin: g.OfferWithin, Tolerance: g.Tolerance, RequestLifetime: g.RequestLifetime, OnRestart: g.OnRestart,
	}
}
