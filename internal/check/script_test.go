package check_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
)

var scriptEvents = map[string]history.Event{
	"restart": history.Restart, "fault": history.Fault, "gap": history.Gap, "disconnect": history.Disconnect, "work": history.Work, "clock": history.Clock,
}

// script reads a history in shorthand. Records are parted by semicolons, and
// each is "START-END [AGENT] OP [OUTCOME] [key=value]...". The task is 1, the
// outcome ok and the lease 2 s unless given. "new" is a create at 0-0.1, and
// "polls FROM-TO" an empty claim_next each half second.
func script(t *testing.T, promises, text string) (history.Header, []history.Record) {
	t.Helper()
	var header history.Header
	for promise := range strings.FieldsSeq(promises) {
		switch key, value, _ := strings.Cut(promise, "="); key {
		case "complete":
			header.Complete = true
		case "tokenless":
			header.Tokenless = true
		case "lacks":
			var op fabric.Op
			must(t, op.UnmarshalText([]byte(value)))
			header.Offers = slices.DeleteFunc(slices.Collect(fabric.Ops()), func(other fabric.Op) bool { return other == op || !header.Has(other) })
		default:
			must(t, header.Guarantees.Set(key, value))
		}
	}
	var records []history.Record
	for line := range strings.SplitSeq(text, ";") {
		switch words := strings.Fields(line); words[0] {
		case "new":
			records = append(records, scriptRecord(t, strings.Fields("0-0.1 m create")))
		case "polls":
			for at, end := scriptSpan(t, words[1]); at <= end; at += time.Second / 2 {
				records = append(records, scriptRecord(t, strings.Fields(fmt.Sprintf("%g-%g p claim_next empty", at.Seconds(), at.Seconds()+0.01))))
			}
		default:
			records = append(records, scriptRecord(t, words))
		}
	}
	for _, r := range records {
		if header.Features |= r.Asked().Features(); r.Op == fabric.OpFail && !header.Has(r.Op) {
			header.Offers = slices.DeleteFunc(slices.Collect(fabric.Ops()), func(op fabric.Op) bool { return op != r.Op && !header.Has(op) })
		}
	}
	slices.SortStableFunc(records, func(a, b history.Record) int { return cmp.Compare(a.Start, b.Start) })
	return header, records
}

func scriptRecord(t *testing.T, words []string) history.Record {
	r := history.Record{Task: 1, Outcome: fabric.OK}
	r.Start, r.End = scriptSpan(t, words[0])
	for _, word := range words[1:] {
		switch key, value, _ := strings.Cut(word, "="); {
		case len(word) == 1:
			r.Agent = history.AgentID(word[0])
		case scriptEvents[word] != history.NoEvent:
			r.Event = scriptEvents[word]
		case r.Op.UnmarshalText([]byte(word)) == nil:
			if r.Op == fabric.OpClaim || r.Op == fabric.OpClaimNext || r.Op == fabric.OpHeartbeat {
				r.Lease = 2 * time.Second
			}
		case r.Outcome.UnmarshalText([]byte(word)) == nil, r.Status.UnmarshalText([]byte(word)) == nil:
		default:
			scriptField(t, &r, key, value)
		}
	}
	if r.Op == fabric.OpClaimNext && r.Outcome != fabric.OK || r.Event != history.NoEvent && r.Event != history.Work {
		r.Task = 0
	}
	return r
}

func scriptField(t *testing.T, r *history.Record, key, value string) {
	number, _ := strconv.ParseUint(value, 10, 64)
	o := r.Asked()
	defer func() { r.Options = o.OrNil() }()
	switch key {
	case "delay":
		o.Delay = scriptTime(t, value)
	case "by":
		r.By = scriptTime(t, value)
	case "wait":
		o.Wait = scriptTime(t, value)
	case "group":
		o.Group = value
	case "unique":
		o.Unique = value
	case "priority":
		o.Priority = int(number)
	case "max":
		o.Max = int(number)
	case "task":
		r.Task = history.TaskID(number)
	case "token":
		r.Token, r.HasToken = number, true
	case "holder":
		r.Holder = history.AgentID(value[0])
	case "lease":
		r.Lease = scriptTime(t, value)
	case "deadline":
		r.Deadline, r.DeadlineStep = scriptTime(t, value), time.Second
	case "replica":
		r.Replica = value
	default:
		t.Fatalf("unknown word %q", key)
	}
}

func scriptSpan(t *testing.T, text string) (start, end time.Duration) {
	from, to, _ := strings.Cut(text, "-")
	return scriptTime(t, from), scriptTime(t, cmp.Or(to, from))
}

func scriptTime(t *testing.T, text string) time.Duration {
	d, err := time.ParseDuration(text + "s")
	must(t, err)
	return d
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
