package mcp

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/leasesoak/leasesoak/fabric"
)

// A tool says no, and says that it broke, in the same way: only its words differ.
// Taking a failure for a refusal would blame the fabric for turning a holder
// down, while the reverse only leaves a call undecided, so the lists lean that way.
var (
	failureWords = []string{
		"internal", "panic", "traceback", "exception", "unexpected", "server error", "error executing tool",
		"database", "sql", "deadlock", "serializ", "transaction", "no such table", "storage", "backend", "upstream",
		"i/o", "io error", "os error", "errno", "disk", "no space", "out of memory", "too many open files",
		"timeout", "timed out", "context deadline", "context cancel", "connection", "broken pipe",
		"unavailable", "overloaded", "shutting down", "try again", "temporar",
	}
	throttleWords = []string{"rate limit", "too many requests", "quota"}
	misuseWords   = []string{
		"unknown tool", `validating "arguments"`, "invalid argument", "validation error",
		"unauthorized", "unauthenticated", "permission denied",
	}
	missingWords = []string{"not found", "no such task", "unknown task", "no task", "does not exist"}
	// otherNouns are what else a server may fail to find.
	otherNouns = []string{"tool", "method", "session", "domain", "file", "table", "relation"}
)

// errNoSuchTask is a refusal because the server does not know the task.
var errNoSuchTask = fmt.Errorf("%w: the task is not found", fabric.ErrRefused)

// sortWords decides what a tool's error proves. It goes by the words as they
// came, since making them safe to show may blank the ones that matter.
func (c *client) sortWords(tool, words string) error {
	// Some frameworks put this before every error, refusals included.
	if _, rest, found := strings.Cut(words, "Error executing tool "+tool+": "); found {
		words = rest
	}
	// The run's random id, in a domain or a key, could spell one of the phrases.
	lower := strings.Join(slices.DeleteFunc(strings.Fields(strings.ToLower(words)), func(word string) bool {
		return strings.Contains(word, "leasesoak-")
	}), " ")
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(lower, phrase) })
	}
	if words = c.session.Quote(words); !c.probing {
		words = generalize(words)
	}
	switch {
	case strings.HasPrefix(lower, "not allowed: "):
		return fmt.Errorf("%w: %s", fabric.ErrFailed, words)
	case words == "":
		return errors.New("the tool failed without a word")
	case says(failureWords...):
		return fmt.Errorf("the server failed: %s", words)
	case says(throttleWords...):
		return fmt.Errorf("%w: %s", fabric.ErrThrottled, words)
	case says(misuseWords...), says("tool " + tool + " not found"), says("not allowed: "), tool == toolComplete && says("handoff", "entry"):
		return fmt.Errorf("%w: %s", fabric.ErrFailed, words)
	case tool == toolGet && says(missingWords...) && !says(otherNouns...):
		return errNoSuchTask
	case !c.probing && (tool == toolCreate || tool == toolClaimNext || tool == toolGet || tool == toolList):
		// No task's state is a reason to refuse these.
		return fmt.Errorf("the server failed: %s", words)
	}
	return fmt.Errorf("%w: %s", fabric.ErrRefused, words)
}

// generalize blanks the ids, names and times in a server's words, so that a
// run's errors have few distinct texts.
func generalize(words string) string {
	var general strings.Builder
	for word := range strings.FieldsSeq(words) {
		if general.Len() > 0 {
			general.WriteByte(' ')
		}
		if strings.ContainsAny(word, "0123456789") {
			word = "#"
		}
		general.WriteString(word)
	}
	return general.String()
}
