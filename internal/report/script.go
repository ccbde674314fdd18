package report

import (
	"fmt"
	"strconv"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

// script shows the steps of a replay, or of a hunt's script.
func script(r *result.Result, _ depth) section {
	s, replay := section{Title: "Steps"}, r.Replay
	switch h := r.Hunt; {
	case h != nil && h.Script != nil && h.Replay != nil:
		replay = h.Replay
		s.Notes = []string{fmt.Sprintf("%s has %s by %s. They broke %s in %d of %s.", h.Script.File, phrase.Count(h.Script.Calls, "call"),
			phrase.Count(h.Script.Agents, "agent"), replay.Broke, replay.Failed, phrase.Count(replay.Tries, "try"))}
		s.Command = phrase.ShellLine(replay.Command...)
	case h != nil && h.NoScript != "":
		s.Notes = []string{"There is no script of a few calls: " + h.NoScript + "."}
	}
	if replay == nil {
		return s
	}
	var rows [][]cell
	for index, step := range replay.Steps {
		rows = append(rows, []cell{say(strconv.Itoa(index + 1)), say(step.Does), say(step.Answer)})
	}
	s.Table = newTable([]column{numbers("step"), words("what happens"), words("answer")}, rows)
	if replay.Because != "" {
		s.Remarks = append(s.Remarks, replay.Because)
	}
	if r.Replay != nil && replay.Void > 0 {
		s.Remarks = append(s.Remarks, fmt.Sprintf("Not counted, since they did not go as written: %s.", phrase.Count(replay.Void, "try")))
	}
	return s
}
