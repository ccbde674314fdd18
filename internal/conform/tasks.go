package conform

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// clockSlack is how far the server's clock may be from ours.
const clockSlack = 5 * time.Second

// job is a task that a scenario made, and the latest lease on it.
type job struct {
	*trial
	id string
	// open is the server's word for an admitted task.
	open       string
	generation gjson.Result
	deadline   time.Time
}

// completion takes a task from proposal to completion under one lease.
func completion(t *trial) {
	if t.LeaseSeconds < 10 {
		t.note("a lease of %d s is below the surface's floor of 10 s: a server that holds the floor fails here", t.LeaseSeconds)
	}
	j := t.propose("Move the rows", 5)
	defer j.invalidateLeftover()
	t.refused("claim.not-proposed", "a task that was not admitted", "claim", j.with(args{"lease_seconds": t.LeaseSeconds}))
	j.admit()
	j.claimNext("claim.admitted")
	j.nothingToClaim("claim.exclusive", "its lease holds")
	t.refused("claim.not-held", "a task whose lease holds", "claim", j.with(args{"lease_seconds": t.LeaseSeconds}))
	j.heartbeat(1)
	t.refused("complete.needs-handoff", "a handoff that does not exist", "complete", j.asHolder(args{"handoff": t.handoff + "-unknown"}))

	done := t.call("complete", j.asHolder(args{"handoff": t.handoff}))
	t.heldUntil = time.Time{}
	completed := map[string]string{"admitted": "completed", "open": "done"}[j.open]
	t.is("complete.status", done, "task.status", completed)
	t.is("complete.handoff", done, "task.handoff", t.handoff)
	t.keep(&t.task, j.id)
	t.keep(&t.completed, completed)
	t.readsCompleted("complete.read-back", "complete.listed")
	t.refused("complete.final", "a completed task", "claim", j.with(args{"lease_seconds": t.LeaseSeconds}))
}

// expiry renews a lease past its first end, lets it lapse, and takes the task
// through reclaim, release and invalidation. Each check is half a lease or more
// from the nearest end of a lease.
func expiry(t *trial) {
	j := t.propose("Left behind", 0)
	defer j.invalidateLeftover()
	j.admit()
	j.claimNext("claim.admitted")
	first, lease := j.deadline, t.lease()
	t.sleepUntil(time.Now().Add(lease / 2))
	sent := time.Now()
	j.heartbeat(3)
	answered := time.Now()
	t.check("heartbeat.moves-deadline", j.deadline.Sub(first) >= 2*lease, "three more leases moved lease_until by %s", j.deadline.Sub(first))
	t.sleepUntil(sent.Add(lease * 5 / 2))
	j.nothingToClaim("heartbeat.holds", "its renewed lease holds")

	t.heldUntil = time.Time{}
	t.sleepUntil(answered.Add(4 * lease))
	t.refused("expiry.heartbeat", "a lease that has lapsed", "heartbeat", j.asHolder(args{"lease_seconds": t.LeaseSeconds}))
	t.refused("expiry.complete", "a lease that has lapsed", "complete", j.asHolder(args{"handoff": t.handoff}))
	j.reclaim()
	j.giveBack()
}

func (j *job) reclaim() {
	stale, before := j.asHolder(args{"lease_seconds": j.LeaseSeconds}), j.generation
	j.claimNext("expiry.reclaimed")
	if j.dialect == "v2" {
		j.check("generation.rises", j.generation.Uint() > before.Uint(), "the generation went from %s to %s", before, j.generation)
		j.refused("generation.fences", "the generation of an earlier lease", "heartbeat", stale)
	}
}

func (j *job) giveBack() {
	j.is("release.status", j.release(args{"handoff": j.handoff}), "task.status", j.open)
	j.is("release.handoff", j.claimNext("release.offered"), "task.handoff", j.handoff)
	j.release(args{})
	invalidated := j.call("invalidate_task", j.with(args{"reason": "obsolete: a conformance check"}))
	j.is("invalidate.status", invalidated, "task.status", "invalidated")
	j.nothingToClaim("invalidate.final", "it is invalidated")
}

func (t *trial) lease() time.Duration { return time.Duration(t.LeaseSeconds) * time.Second }

func (t *trial) propose(title string, priority int) *job {
	t.needsEntries()
	t.needs(t.dialect, "the list of tools")
	answer := t.call("create_task", args{"title": title + " " + t.handoffWord, "body": "Made by a conformance check.", "domain": t.domain, "priority": priority})
	t.has("create.id", answer, "task.id")
	t.check("create.not-deduplicated", answer.Get("deduplicated").Type == gjson.False, "deduplicated is not false for a new task")
	t.is("create.status", answer, "task.status", "proposed")
	return &job{trial: t, id: answer.Get("task.id").String()}
}

func (j *job) with(arguments args) args {
	arguments["id"] = j.id
	return arguments
}

func (j *job) asHolder(arguments args) args {
	if j.dialect == "v2" && j.generation.Exists() {
		arguments["generation"] = json.RawMessage(j.generation.Raw)
	}
	return j.with(arguments)
}

// admit learns the status words, since a server may have v2's tokens with v1's words.
func (j *job) admit() {
	j.open = j.call("admit_task", j.with(args{})).Get("task.status").Str
	j.check("admit.status", j.open == "admitted" || j.open == "open" && j.dialect == "v2", "admit_task left it %q", j.open)
}

// poll calls claim_next. Anyone else's task is given back, and blocks the scenario.
func (j *job) poll() gjson.Result {
	answer := j.call("claim_next", args{"domain": j.domain, "lease_seconds": j.LeaseSeconds})
	j.check("claim.shape", answer.Get("task").Exists(), "claim_next answered without task, which is null when there is none")
	if id := answer.Get("task.id").String(); id != "" && id != j.id {
		other := job{trial: j.trial, id: id, generation: leaseField(answer, "generation")}
		j.try("release", other.asHolder(args{}))
		j.block("claim_next returned task %s, not %s: use a domain with no other admitted task", id, j.id)
	}
	return answer
}

func (j *job) nothingToClaim(check, because string) {
	j.check(check, j.poll().Get("task").Type == gjson.Null, "claim_next returned the task although %s", because)
}

func (j *job) claimNext(check string) gjson.Result {
	sent := time.Now()
	answer := j.poll()
	j.check(check, answer.Get("task.id").String() == j.id, "claim_next did not return the free task %s", j.id)
	j.is("claim.status", answer, "task.status", "claimed")
	j.has("claim.holder", answer, "task.holder")
	if j.generation = leaseField(answer, "generation"); j.dialect == "v2" {
		j.check("generation.given", j.generation.Type == gjson.Number, "heartbeat takes a generation, and the claim gave none")
	}
	j.readDeadline("claim.deadline", answer)
	earliest, latest := sent.Add(max(j.lease()-clockSlack, -time.Second)), time.Now().Add(j.lease()+clockSlack)
	j.check("claim.length", j.deadline.After(earliest) && j.deadline.Before(latest),
		"lease_until is %.0f s ahead for a lease of %d s: the length was changed, or the clocks differ", j.deadline.Sub(sent).Seconds(), j.LeaseSeconds)
	j.heldUntil = sent.Add(j.lease())
	return answer
}

func (j *job) heartbeat(leases int) {
	sent := time.Now()
	answer := j.call("heartbeat", j.asHolder(args{"lease_seconds": leases * j.LeaseSeconds}))
	j.heldUntil = sent.Add(time.Duration(leases) * j.lease())
	j.is("heartbeat.status", answer, "task.status", "claimed")
	j.readDeadline("heartbeat.deadline", answer)
}

func (j *job) release(arguments args) gjson.Result {
	answer := j.call("release", j.asHolder(arguments))
	j.heldUntil = time.Time{}
	return answer
}

func (j *job) readDeadline(check string, answer gjson.Result) {
	text := leaseField(answer, "lease_until").String()
	var err error
	j.deadline, err = time.Parse(time.RFC3339, text)
	j.check(check, err == nil, "lease_until %q is not an RFC 3339 time", text)
}

// leaseField reads what is either beside the task or inside it.
func leaseField(answer gjson.Result, name string) gjson.Result {
	if beside := answer.Get(name); beside.Type != gjson.Null {
		return beside
	}
	return answer.Get("task." + name)
}

// readsCompleted checks that the task of the completion scenario reads so, alone and in a list.
func (t *trial) readsCompleted(getCheck, listCheck string) {
	answer := t.try("get_task", args{"id": t.task})
	t.is(getCheck, answer.payload, "task.status", t.completed)
	tasks := t.call("list_tasks", args{"domain": t.domain, "status": t.completed})
	if !tasks.IsArray() {
		tasks = tasks.Get("tasks")
	}
	t.check(listCheck, slices.Contains(ids(tasks), t.task), "the %s tasks lack %s", t.completed, t.task)
}

// invalidateLeftover invalidates the task of a scenario that stopped early, so that it is
// not offered to the next scenario or the next run.
func (j *job) invalidateLeftover() {
	if !j.stopped || j.id == "" || j.session == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(j.ctx), min(j.Timeout, 2*time.Second))
	defer cancel()
	// A refusal means that it is finished, and a failure has been reported already.
	_, _ = j.session.CallTool(ctx, "invalidate_task", []byte(j.with(args{"reason": "obsolete: a conformance check that stopped"}).String()))
}
