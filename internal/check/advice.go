package check

import "github.com/leasesoak/leasesoak/fabric"

var hazardExplanations = map[string]string{
	HazardStaleAccepted: "A past holder's call was accepted. It may have ended or renewed the lease of its successor.",
	HazardLateAccepted:  "A holder's call was accepted after its lease had lapsed, when anyone could have claimed the task.",
	HazardWorkTwice:     "An agent went on working past its lease while another had the task, so the work may have been done twice.",
}

var advice = map[string]string{
	"exclusive":   "have agents claim while others hold: use more agents than there are tasks, give the work some time, or raise audit in the mix",
	"honoured":    "have holders finish well within their lease: raise finish in the mix, or lengthen the lease",
	"expires":     "have a holder return after its lease and before anyone claims the task again: raise zombie in the mix, and run for several leases",
	"fenced":      "have a past holder return while its successor holds the task: raise zombie and reclaim in the mix, and give the work some time",
	"reclaimable": "let leases lapse and be claimed again: raise abandon in the mix, and run for several leases",
	"final":       "finish tasks and go on asking for them: raise finish and audit in the mix",
	"conserved":   "create tasks and claim or read them: raise the rate above zero, or raise audit in the mix",
	"monotonic":   "have a task granted twice: raise abandon or release in the mix",
	"truthful":    "read tasks during the run: raise audit in the mix",
}

// Advice says what to change in a scenario to put an invariant to the test.
func Advice(invariant string) string { return advice[invariant] }

// whyUntestable says why no workload can test an invariant on this fabric, if so.
func (c *Checker) whyUntestable(invariant kind) string {
	promised, fixedList := c.promised, c.lacks(fabric.OpCreate)
	for _, excuse := range []struct {
		invariant kind
		applies   bool
		reason    string
	}{
		{expires, promised.LateAccepted, "the fabric accepts a late holder"},
		{expires, promised.StaleAccepted, "the fabric accepts a stale holder"},
		{expires, promised.ExpirySlack == forever, "expiry_slack is unbounded"},
		{fenced, promised.StaleAccepted, "the fabric accepts a stale holder"},
		{reclaimable, promised.OfferWithin == forever && c.lacks(fabric.OpClaim), "offer_within is unbounded and the driver cannot claim by id"},
		{reclaimable, promised.ExpirySlack == forever && c.lacks(fabric.OpRelease), "expiry_slack is unbounded and the driver cannot release"},
		{final, fixedList, "the tasks are a fixed list and are never finished"},
		{conserved, fixedList, "the tasks are a fixed list"},
		{monotonic, c.Header.Tokenless, "the fabric has no fencing tokens"},
		{monotonic, promised.OpaqueTokens, "the fabric's tokens are opaque"},
		{truthful, c.lacks(fabric.OpGet), "the driver cannot read a task"},
		{truthful, promised.StaleReads, "reads may lag"},
	} {
		if excuse.invariant == invariant && excuse.applies {
			return excuse.reason
		}
	}
	return ""
}
