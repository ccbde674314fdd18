package check

import (
	"strconv"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/internal/history"
)

// explain puts a call that fits no state into words.
func (c *Checker) explain(t *task, k *call, broken kind) account {
	var found account
	switch broken {
	case exclusive:
		found = c.explainExclusive(t, k)
	case honoured:
		found = c.explainHonoured(t, k)
	case expires:
		found = c.explainExpires(t, k)
	case fenced:
		found = c.explainFenced(t, k)
	case reclaimable:
		found = c.explainReclaimable(t, k)
	case final:
		found = c.explainFinal(t, k)
	case conserved:
		found = c.explainConserved(t, k)
	default:
		found = c.explainTruthful(t, k)
	}
	found.kind = broken
	return found
}

func seconds(d time.Duration) string {
	// Duration.Seconds rounds twice, which can print as 1.5616240000000001.
	return strconv.FormatFloat(float64(d.Round(time.Microsecond).Microseconds())/1e6, 'f', -1, 64) + " s"
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func describe(may phases) string {
	var names []string
	for p, name := range []string{"not yet created", "proposed", "open", "claimed", "completed", "invalidated"} {
		if may.has(phase(p)) {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

// nameOf spells an agent as the task's records do.
func (t *task) nameOf(agent history.AgentID) string {
	for i := range t.Trail.Entries {
		if r := &t.Trail.Entries[i].Record; r.Agent == agent && agent != 0 {
			return r.AgentName()
		}
	}
	if agent == 0 || t.Name != "" {
		return "another agent"
	}
	return agent.String()
}
