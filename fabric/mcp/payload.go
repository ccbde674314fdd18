package mcp

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasesoak/leasesoak/fabric"
)

// taskView is a tool's answer about one task, in either dialect. Its strings
// point into the reply, so what outlives the call is cloned.
type taskView struct {
	// none says that the answer is {"task": null}.
	none                              bool
	id, title, status, holder, domain string
	// The deadline and the token may come inside the task, which a server may
	// have read again after the change, or beside it.
	inside, beside leaseFields
	deduplicated   bool
}

type leaseFields struct {
	deadline gjson.Result
	token    string
}

func (l *leaseFields) take(key string, value *gjson.Result) {
	switch key {
	case "lease_until":
		l.deadline = *value
	case "generation":
		l.token = scalar(value)
	}
}

// scalar returns a string or a number as text.
func scalar(value *gjson.Result) string {
	if value.Type == gjson.Number {
		return value.Raw
	}
	return value.Str
}

func (v *taskView) readAnswer(payload gjson.Result) {
	payload.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "task":
			v.none = value.Type == gjson.Null
			v.readTask(value)
		case "deduplicated":
			v.deduplicated = value.Bool()
		default:
			v.beside.take(key.Str, &value)
		}
		return true
	})
}

func (v *taskView) readTask(task gjson.Result) {
	task.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "id":
			v.id = scalar(&value)
		case "title":
			v.title = value.Str
		case "spec":
			if title := value.Get("title").Str; title != "" {
				v.title = title
			}
		case "status":
			v.status = value.Str
		case "holder":
			v.holder = value.Str
		case "domain":
			v.domain = value.Str
		default:
			v.inside.take(key.Str, &value)
		}
		return true
	})
}

// task reads our key from the first word of the title.
func (v *taskView) task() fabric.Task {
	word, _, _ := strings.Cut(v.title, " ")
	key := fabric.ParseKey(word)
	key.Run = strings.Clone(key.Run)
	return fabric.Task{ID: strings.Clone(v.id), Key: key}
}

// state is zero for a word, such as blocked, that the contract has no state for.
func (v *taskView) state() fabric.Status {
	switch strings.ToLower(v.status) {
	case "proposed":
		return fabric.StatusProposed
	case "admitted", "open":
		return fabric.StatusOpen
	case "claimed":
		return fabric.StatusClaimed
	case "completed", "done":
		return fabric.StatusCompleted
	case "invalidated":
		return fabric.StatusInvalidated
	}
	return 0
}

func (v *taskView) token() string { return cmp.Or(v.beside.token, v.inside.token) }

func (v *taskView) finished() bool {
	return v.state() == fabric.StatusCompleted || v.state() == fabric.StatusInvalidated
}

// deadline returns the lease's end, and the coarsest unit that it could have been rounded to.
func (v *taskView) deadline() (time.Time, time.Duration) {
	stated := &v.beside.deadline
	if stated.Type == gjson.Null {
		stated = &v.inside.deadline
	}
	if stated.Type != gjson.String {
		return time.Time{}, 0
	}
	deadline, err := time.Parse(time.RFC3339, stated.Str)
	if err != nil {
		return time.Time{}, 0
	}
	step := time.Second
	for step > time.Microsecond && deadline.Nanosecond()%int(step) != 0 {
		step /= 1000
	}
	return deadline, step
}

func isDecimal(token string) bool {
	_, err := strconv.ParseUint(token, 10, 64)
	return err == nil && (token == "0" || token[0] != '0')
}
