package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

// deeds says what each call does. TASK and LEASE stand for their words.
var deeds = map[string]string{
	"create": "creates TASK", "admit": "admits TASK", "claim": "claims TASK for LEASE", "claim_next": "claims the next task for LEASE",
	"heartbeat": "renews its lease on TASK", "complete": "completes TASK", "release": "gives TASK back", "fail": "fails TASK",
	"invalidate": "invalidates TASK", "get": "reads TASK", scenario.Disconnect: "drops its connection",
}

var faultDeeds = map[faults.Kind]string{
	faults.Kill: "the server is killed, and started again", faults.Restart: "the server is stopped gracefully, and started again",
	faults.Pause: "the server is paused", faults.Delay: "the network is slowed", faults.LostReply: "replies are lost",
	faults.Reset: "connections are reset", faults.Partition: "the agents are cut off", faults.Isolate: "a node is cut off from its peers",
	faults.KillConnections: "the server ends the connections", faults.LongTransaction: "a transaction is left open", faults.Clock: "the server's clock is moved",
}

// Describe puts a scenario's steps into words, with the answers of one try if it is given.
func Describe(s *scenario.Scenario, lease time.Duration, try *Judged) (steps []result.ScriptStep) {
	for index, step := range s.Steps {
		deed := describeCall(step, lease)
		if step.Fault != "" {
			deed = describeFault(s.Faults, step.Fault, lease)
		}
		text := describeTime(step, index, lease) + deed
		if step.Agent == "" || text != deed {
			text = strings.ToUpper(text[:1]) + text[1:]
		}
		described := result.ScriptStep{Does: text + "."}
		if try != nil {
			described.Answer = describeAnswer(try.Steps[index])
		}
		steps = append(steps, described)
	}
	return steps
}

func length(d time.Duration) string {
	return scenario.Duration(d.Round(10 * time.Microsecond)).String()
}

func describeTime(step scenario.Step, index int, lease time.Duration) string {
	after, since := step.After.Of(lease), cmp.Or(step.Since, index)
	when := length(after)
	if step.Spread > 0 {
		when += " to " + length(after+time.Duration(step.Spread))
	}
	switch timed := after > 0 || step.Spread > 0; {
	case timed && step.Race && after == 0:
		return fmt.Sprintf("within %s of the start of step %d, ", length(time.Duration(step.Spread)), since)
	case timed && step.Race:
		return fmt.Sprintf("%s after step %d began, without waiting for it, ", when, since)
	case timed:
		return fmt.Sprintf("%s after step %d, ", when, since)
	case step.Race:
		return "at the same moment, "
	}
	return ""
}

func describeCall(step scenario.Step, lease time.Duration) string {
	task := "its task"
	if step.Task != "" {
		task = "task " + step.Task
	}
	parts := []string{step.Agent + " " + strings.NewReplacer("TASK", task, "LEASE", length(lease)).Replace(deeds[step.Call])}
	for _, option := range []struct {
		given bool
		words string
	}{
		{step.Delay != scenario.Span{}, "delayed by " + length(step.Delay.Of(lease))}, {step.Group != "", "in group " + step.Group},
		{step.Unique != "", "with the unique value " + step.Unique}, {step.Priority != 0, fmt.Sprint("with priority ", step.Priority)},
		{step.Max > 1, fmt.Sprint("in a batch of up to ", step.Max)}, {step.Wait != scenario.Span{}, "waiting up to " + length(step.Wait.Of(lease))},
	} {
		if option.given {
			parts = append(parts, option.words)
		}
	}
	return strings.Join(parts, ", ")
}

func describeFault(written []scenario.Fault, kind faults.Kind, lease time.Duration) string {
	index := slices.IndexFunc(written, func(f scenario.Fault) bool { return f.Kind == kind })
	if index < 0 {
		return ""
	}
	fault, deed := written[index], cmp.Or(faultDeeds[kind], "the "+string(kind)+" fault strikes")
	if fault.Kind == faults.Clock {
		deed += " by " + fault.By.String()
	}
	if fault.Process != "" {
		deed += " (" + fault.Process + ")"
	}
	if lasts := fault.For.Of(lease); lasts > 0 {
		deed += ", for " + length(lasts)
	}
	return deed
}

// describeAnswer tells of a step's own call, and not of an admit that went with it.
func describeAnswer(records []history.Record) string {
	var parts []string
	for _, r := range records {
		switch {
		case r.Event != history.NoEvent || r.Op != records[0].Op || r.Outcome == fabric.Failed && len(records) > 1:
		case r.Outcome == fabric.Empty:
			parts = append(parts, "nothing to claim")
		case r.Outcome != fabric.OK:
			parts = append(parts, strings.TrimSuffix(r.Outcome.String()+": "+r.Answer, ": "))
		case r.Op.Role() == fabric.RoleGrant:
			parts = append(parts, strings.TrimSuffix("granted task "+r.TaskName()+" with token "+r.TokenText(), " with token "))
		case r.Op.Role() == fabric.RoleRead:
			parts = append(parts, strings.TrimSuffix(r.Status.String()+" by "+r.HolderName(), " by "))
		default:
			parts = append(parts, "ok")
		}
	}
	return strings.Join(parts, "; ")
}
