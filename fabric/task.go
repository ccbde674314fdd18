package fabric

import (
	"strconv"
	"strings"
)

// Task is a task as both sides name it.
type Task struct {
	// ID is the target's name for the task.
	ID string
	// Key is zero for a task that leasesoak did not create.
	Key Key
}

// Key is leasesoak's name for a task. A driver stores its text with the task
// and reads it back on a claim, so that a task is recognised even if the answer
// to its create was lost.
type Key struct {
	Run    string
	Number uint64
}

const keyPrefix = "leasesoak-"

// String returns the key as letters, digits and hyphens.
func (k Key) String() string {
	var digits [20]byte
	return keyPrefix + k.Run + "-" + string(strconv.AppendUint(digits[:0], k.Number, 10))
}

// ParseKey reads the text of a key. Any other text gives the zero Key.
func ParseKey(text string) Key {
	rest, prefixed := strings.CutPrefix(text, keyPrefix)
	run, digits, _ := strings.Cut(rest, "-")
	number, err := strconv.ParseUint(digits, 10, 64)
	if !prefixed || run == "" || err != nil {
		return Key{}
	}
	return Key{Run: run, Number: number}
}
