package mcp

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/jsonscan"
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
	deadline jsonscan.Value
	token    string
}

func (l *leaseFields) take(key string, scanner *jsonscan.Scanner) {
	switch key {
	case "lease_until":
		l.deadline = scanner.Value()
	case "generation":
		l.token = scanner.Value().Scalar()
	}
}

// readAnswer takes nothing from a text that is not JSON.
func (v *taskView) readAnswer(text string) {
	scanner := jsonscan.New(text)
	for key := range scanner.Members() {
		switch key {
		case "task":
			v.none = scanner.Peek() == 'n'
			v.readTask(&scanner)
		case "deduplicated":
			v.deduplicated = scanner.Value().Parsed().Bool()
		default:
			v.beside.take(key, &scanner)
		}
	}
	if !scanner.Valid() {
		*v = taskView{}
	}
}

func (v *taskView) readTask(scanner *jsonscan.Scanner) {
	for key := range scanner.Members() {
		switch key {
		case "id":
			v.id = scanner.Value().Scalar()
		case "title":
			v.title = scanner.Text()
		case "spec":
			v.title = cmp.Or(scanner.Value().Parsed().Get("title").Str, v.title)
		case "status":
			v.status = scanner.Text()
		case "holder":
			v.holder = scanner.Text()
		case "domain":
			v.domain = scanner.Text()
		default:
			v.inside.take(key, scanner)
		}
	}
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
	stated := v.beside.deadline
	if stated == "" || stated == jsonscan.Null {
		stated = v.inside.deadline
	}
	if stated == "" {
		return time.Time{}, 0
	}
	deadline, err := time.Parse(time.RFC3339, stated.Text())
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
