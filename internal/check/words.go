package check

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/check/model"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

// inSeconds is Duration.Seconds without its second rounding, which would put
// 1.5616240000000001 in a witness.
func inSeconds(d time.Duration) float64 { return float64(d) / float64(time.Second) }

var seconds = phrase.Seconds

func optionsInWords(o history.Options) string {
	words := []string{
		unless(o.Delay != 0, "delay "+seconds(o.Delay)), unless(o.Group != "", "group "+o.Group), unless(o.Unique != "", "unique "+o.Unique),
		unless(o.Priority != 0, "priority "+strconv.Itoa(o.Priority)), unless(o.Max != 0, "max "+strconv.Itoa(o.Max)), unless(o.Wait != 0, "wait "+seconds(o.Wait)),
	}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), ", ")
}

func describe(may model.Statuses) string {
	var names []string
	if may.Has(fabric.StatusMissing) {
		names = append(names, "not yet created")
	}
	for status := range fabric.Status(fabric.StatusCount) {
		if may.Has(status) && status != fabric.StatusMissing {
			names = append(names, status.String())
		}
	}
	return strings.Join(names, " or ")
}

// nameOf spells an agent as the task's records do.
func (t *task) nameOf(agent history.AgentID) string {
	for _, entry := range t.log.Entries() {
		if r := &entry.Record; r.Agent == agent && agent != 0 {
			return r.AgentName()
		}
	}
	if agent == 0 || t.ownName != "" {
		return "another agent"
	}
	return agent.String()
}
