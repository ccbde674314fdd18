package history

import (
	"fmt"
	"strconv"
	"strings"
)

// Limits that follow from packing ids into 64 bits.
const (
	MaxCohorts      = 1<<11 - 1
	MaxIncarnations = 1 << 13
	MaxCohortAgents = 1 << 20
	maxSessions     = 1 << 20
	sourceShift     = 40
)

// Source is one incarnation of one cohort. Cohorts count from 1.
type Source struct {
	Cohort, Incarnation int
}

func (s Source) bits() uint64 {
	return uint64(s.Cohort*MaxIncarnations+s.Incarnation) << sourceShift
}

func sourceOf(id uint64) Source {
	packed := int(id >> sourceShift)
	return Source{packed / MaxIncarnations, packed % MaxIncarnations}
}

func (s Source) String() string {
	name := "c" + strconv.Itoa(s.Cohort)
	if s.Incarnation > 0 {
		name += "i" + strconv.Itoa(s.Incarnation)
	}
	return name
}

// TaskID is a task in a history; zero is none. In a run it is the number in the
// task's key, and dense within a source, so sets of them compress well.
type TaskID uint64

// Task returns the id of the source's nth task.
func (s Source) Task(n uint64) TaskID { return TaskID(s.bits() | n) }

// String returns a name such as c1.t42.
func (t TaskID) String() string {
	return sourceOf(uint64(t)).String() + ".t" + strconv.FormatUint(uint64(t)&(1<<sourceShift-1), 10)
}

// AgentID is a holder in a history; zero is none.
type AgentID uint64

// Agent returns the id of one of the source's agents. Session counts how often
// the agent has become a new holder.
func (s Source) Agent(index, session int) AgentID {
	return AgentID(s.bits() | uint64(session%maxSessions*MaxCohortAgents+index))
}

// String returns a name such as c1.a17 or c1i2.a17s3.
func (a AgentID) String() string {
	name := sourceOf(uint64(a)).String() + ".a" + strconv.Itoa(int(a%MaxCohortAgents))
	if session := int(a / MaxCohortAgents % maxSessions); session > 0 {
		name += "s" + strconv.Itoa(session)
	}
	return name
}

// ParseAgent is the inverse of [AgentID.String]. Any other text gives zero.
func ParseAgent(name string) AgentID {
	var source Source
	var index, session int
	cohort, agent, _ := strings.Cut(name, ".")
	// The suffixes are optional, so a short scan is no error: the round trip decides.
	_, _ = fmt.Sscanf(cohort, "c%di%d", &source.Cohort, &source.Incarnation)
	_, _ = fmt.Sscanf(agent, "a%ds%d", &index, &session)
	if id := source.Agent(index, session); id.String() == name {
		return id
	}
	return 0
}
