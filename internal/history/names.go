package history

import (
	"fmt"
	"hash/fnv"
	"strconv"
)

var eventNames = []string{"", "restart", "fault", "disconnect", "work", "gap", "settle", "kill", "crash", "term", "pause", "starve", "clock"}

// String returns the name that histories use.
func (e Event) String() string {
	if int(e) >= len(eventNames) {
		return fmt.Sprintf("invalid(%d)", uint8(e))
	}
	return eventNames[e]
}

// AgentName returns the agent as the history's author spelled it, or "" for none.
func (r *Record) AgentName() string {
	if r.Names != nil && r.Names.Agent != "" {
		return r.Names.Agent
	}
	return nameOf(r.Agent)
}

// TaskName returns the task as the history's author spelled it, or "" for none.
func (r *Record) TaskName() string {
	if r.Names != nil && r.Names.Task != "" {
		return r.Names.Task
	}
	return nameOf(r.Task)
}

// HolderName returns the holder as the history's author spelled it, or "" for none.
func (r *Record) HolderName() string {
	if r.Names != nil && r.Names.Holder != "" {
		return r.Names.Holder
	}
	return nameOf(r.Holder)
}

// TokenText returns the token as the history's author spelled it, or "" for none.
func (r *Record) TokenText() string {
	switch {
	case !r.HasToken:
		return ""
	case r.Names != nil && r.Names.Token != "":
		return r.Names.Token
	}
	return strconv.FormatUint(r.Token, 10)
}

func nameOf[ID interface {
	~uint64
	fmt.Stringer
}](id ID) string {
	if id == 0 {
		return ""
	}
	return id.String()
}

// hashToken stands for an opaque token, which is only ever compared with the
// few others of its task.
func hashToken(text string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	return hash.Sum64()
}
