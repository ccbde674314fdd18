package report

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

func invariantState(invariant check.Invariant) cell {
	switch {
	case invariant.Violations > 0:
		return cell{"VIOLATED", bad}
	case invariant.UntestedPart != "":
		return cell{"held, but " + invariant.UntestedPart, doubtful}
	case invariant.Checked > 0:
		return cell{"held", good}
	case invariant.NotApplicable != "":
		return cell{"not applicable: " + invariant.NotApplicable, faint}
	}
	return cell{"not tested", doubtful}
}

func invariants(r *result.Result, d depth) section {
	// A replay aims at one bug, and says nothing of the rules at large.
	if r.Calls == 0 || r.Replay != nil {
		return section{}
	}
	var rows [][]cell
	for _, invariant := range r.Invariants {
		promise := cell{Tone: faint}
		if d == full {
			promise.Text = check.Promise(invariant.Name)
		}
		rows = append(rows, []cell{
			say(invariant.Name), promise, say(count(invariant.Checked)), say(count(invariant.Undecided)),
			alarm(invariant.Violations), invariantState(invariant),
		})
	}
	s := section{Title: "Invariants", Table: newTable([]column{
		words("invariant"), words("promise"), numbers("tested"), numbers("undecided"), numbers("violations"), words("result"),
	}, rows)}
	if r.ViolatingTasks > 0 {
		s.Remarks = append(s.Remarks, fmt.Sprintf("%s of %s had a violation.", count(r.ViolatingTasks), phrase.Count(r.Tasks, "task")))
	}
	if r.Voided > 0 {
		s.Remarks = append(s.Remarks, fmt.Sprintf("Withdrawn because a call was reported late: %s.", phrase.Count(r.Voided, "finding")))
	}
	return s
}

// alarm is a count that should be zero.
func alarm(n uint64) cell {
	if n > 0 {
		return cell{count(n), bad}
	}
	return say("0")
}

func hazards(r *result.Result, _ depth) section {
	var rows [][]cell
	for _, hazard := range r.Hazards {
		if hazard.Count > 0 {
			rows = append(rows, []cell{say(hazard.Name), {count(hazard.Count), doubtful}, say(hazard.Explanation)})
		}
	}
	return section{Title: "Hazards", Table: newTable([]column{words("hazard"), numbers("seen"), words("meaning")}, rows)}
}

func thresholds(r *result.Result, _ depth) section {
	var rows [][]cell
	for _, t := range r.Thresholds {
		rows = append(rows, []cell{say(t.Rule), {t.Verdict.String(), verdictTone(t.Verdict)}, say(count(t.Samples)), say(t.Observed)})
	}
	return section{Title: "Thresholds", Table: newTable([]column{words("rule"), words("result"), numbers("samples"), words("observed")}, rows)}
}

// sharedGuarantees are those that both plain leases and job libraries have.
var sharedGuarantees = []string{"attempts", "attempts_count", "backoff", "max_backoff", "clock", "duplicates", "offer_within", "tokens", "tolerance"}

func assumptions(r *result.Result, d depth) section {
	if r.Calls == 0 {
		return section{}
	}
	if d == brief {
		// A pass on leasesoak's own table must not be taken for a pass on the user's.
		return section{Title: "Assumptions", Notes: r.Assumptions}
	}
	values := r.Guarantees.Values()
	var rows [][]cell
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if ofLibrary := slices.Contains(fabric.LibraryKeys(), key); ofLibrary == (r.Library != nil) || slices.Contains(sharedGuarantees, key) {
			rows = append(rows, []cell{say(key), say(values[key])})
		}
	}
	return section{Title: "Assumptions", Notes: r.Assumptions, Table: newTable([]column{words("guarantee"), words("judged as")}, rows)}
}

func evidence(r *result.Result, d depth) section {
	s := section{Title: "Evidence"}
	if settling := r.Settling; settling != nil && (d == full || settling.Unaccounted > 0) {
		s.Notes = append(s.Notes, fmt.Sprintf("Settling took %s: %s drained, %s read back, %s unaccounted for.",
			span(settling.Seconds), phrase.Count(settling.Drained, "task"), count(settling.ReadBack), count(settling.Unaccounted)))
		if settling.Undecided > 0 {
			s.Notes = append(s.Notes, fmt.Sprintf("Of those, %s are undecided: a call may have finished them, or a violation names them.", count(settling.Undecided)))
		}
	}
	if stored := r.History; stored != nil && d == full {
		s.Notes = append(s.Notes, fmt.Sprintf("The history takes %s and has the digest %s.", humanize.Bytes(uint64(stored.Bytes)), stored.Digest))
	}
	if r.History != nil && r.History.DroppedCalls > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("Judged, then dropped to keep the history under its cap: %s.", phrase.Count(r.History.DroppedCalls, "call")))
	}
	if run := r.Run; run != nil && run.Cohorts > 0 && d == full {
		s.Notes = append(s.Notes, fmt.Sprintf("Run %s started at %s with seed %d, in %s on %s, under leasesoak %s. Clock error was at most %s.",
			run.ID, run.Started.UTC().Format("2006-01-02 15:04:05 MST"), run.Seed, phrase.Count(run.Cohorts, "cohort"),
			phrase.Count(run.Workers, "worker"), run.Version, millis(run.ClockError)))
	}
	if r.Run != nil && len(r.Run.Command) > 0 {
		s.Remarks, s.Command = []string{"To repeat the run:"}, phrase.ShellLine(r.Run.Command...)
	}
	return s
}
