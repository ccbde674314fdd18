package sqlqueue

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// learnedInsertIDs is set in a profile if a task's id is the one that its INSERT was given.
// That is only likely where claim_next hides its columns.
const (
	learnedInsertIDs = "insert_ids"
	certain, likely  = "certain", "likely"
)

var literalLimitPattern = regexp.MustCompile(`(?i)\blimit\s+([2-9]|[1-9]\d+)\b`)

// Profile has the server parse every statement, so that a mistake stops the run
// before it starts, and says what the SQL offers. With ownTable, the SQL is the driver's own.
func (q *Queue) Profile(ctx context.Context, conn Conn, run fabric.Run, ownTable bool) (fabric.Profile, error) {
	shapes, err := q.describe(ctx, conn)
	if err != nil {
		return fabric.Profile{}, err
	}
	granted := shapes["claim_next"]
	profile := fabric.Profile{
		Lease: driverkit.RoundUp(run.Lease, time.Millisecond), Tokens: granted.has("token") || granted.hidden && q.presentsTokens(),
		Features: shapes["create"].features | granted.features, FixedBatch: q.options.Batch, Lacks: q.Outline().Lacks,
	}
	if profile.FixedBatch > 0 {
		profile.Features |= fabric.FeatureBatch
	}
	switch {
	case !q.dialect.Traits().InsertIDs:
	case granted.has("key") && granted.columns["id"] == KindInteger:
		profile.Learned = map[string]string{learnedInsertIDs: certain}
	case granted.hidden:
		profile.Learned = map[string]string{learnedInsertIDs: likely}
	}
	tolerance := driverkit.Tolerance(time.Millisecond, profile.Lease)
	if ownTable {
		profile.Guarantees.Tolerance = tolerance
		return profile, nil
	}
	var note string
	profile.Guarantees, note = driverkit.UserGuarantees(tolerance)
	profile.Notes = []string{note}
	profile.Guarantees.Admission = q.calls[fabric.OpAdmit] != nil
	profile.Guarantees.OpaqueTokens = profile.Tokens && granted.columns["token"] != KindInteger
	if len(q.options.Reaper) > 0 {
		every, slack := reaperTiming(q.options, run.Lease)
		profile.Guarantees.ExpirySlack = slack
		profile.Notes = append(profile.Notes, fmt.Sprintf("leasesoak ran your reaper every %v in each cohort.", every))
	}
	if len(q.options.Setup)+len(q.options.Cleanup) == 0 {
		profile.Notes = append(profile.Notes, "There was no setup and no cleanup, so the run's rows stay in your tables.")
	}
	// Only the user knows whether their worker reads every row, or leaks all but the first.
	for _, each := range q.calls[fabric.OpClaimNext].statements {
		if limit := literalLimitPattern.FindStringSubmatch(each.SQL); limit != nil && !profile.Features.Has(fabric.FeatureBatch) {
			profile.Notes = append(profile.Notes, fmt.Sprintf("claim_next has LIMIT %s, but agents took only its first row. If your workers take them all, set target.options.batch to %[1]s.", limit[1]))
			break
		}
	}
	return profile, nil
}

// Outline implements [fabric.Outliner]. Only the server can tell whether a parameter
// is hidden by a column of its name, so Profile may have fewer features.
func (q *Queue) Outline() (outline fabric.Profile) {
	for op := range fabric.Ops() {
		if q.calls[op] == nil {
			outline.Lacks = append(outline.Lacks, op)
			continue
		}
		for _, parameter := range q.calls[op].parameters() {
			outline.Features |= featureParameters[parameter]
		}
	}
	if q.options.Batch > 0 {
		outline.Features |= fabric.FeatureBatch
	}
	return outline
}

func (q *Queue) presentsTokens() bool {
	return slices.Contains(q.calls[fabric.OpComplete].parameters(), "token")
}
