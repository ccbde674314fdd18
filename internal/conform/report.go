package conform

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/leasesoak/leasesoak/internal/result"
)

const reportFormat = 1

// Status is how a step ended.
type Status string

// The ends of a step. Only the first two let a run pass.
const (
	Passed Status = "passed"
	// Skipped steps were left out by the user's choice, or do not apply.
	Skipped Status = "skipped"
	// Blocked steps could not run to their end.
	Blocked Status = "blocked"
	Failed  Status = "failed"
)

// Report is a run's result. Its text is printable and has no credentials.
type Report struct {
	Format  int            `json:"format"`
	Verdict result.Verdict `json:"verdict"`
	Server  string         `json:"server,omitempty"`
	// Protocol is the version in which steps 1 to 7 ran.
	Protocol string `json:"protocol,omitempty"`
	Dialect  string `json:"dialect,omitempty"`
	Domain   string `json:"domain,omitempty"`
	Checks   int    `json:"checks"`
	Steps    []Step `json:"steps"`
}

// Step is one step's result.
type Step struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	Title  string `json:"title"`
	Status Status `json:"status"`
	Checks int    `json:"checks"`
	// ByCheck splits Checks by the name of the check.
	ByCheck  map[string]int `json:"by_check,omitempty"`
	Seconds  float64        `json:"seconds"`
	Reason   string         `json:"reason,omitempty"`
	Notes    []string       `json:"notes,omitempty"`
	Failures []Failure      `json:"failures,omitempty"`
}

// Failure is a check that did not hold.
type Failure struct {
	Scenario string    `json:"scenario"`
	Check    string    `json:"check"`
	Message  string    `json:"message"`
	Evidence *Evidence `json:"evidence,omitempty"`
}

// Evidence is the last exchange before a failure.
type Evidence struct {
	Request    string `json:"request"`
	HTTPStatus int    `json:"http_status,omitempty"`
	Reply      string `json:"reply"`
}

func (s *Step) count(check string, times int) {
	if times > 0 {
		s.Checks += times
		s.ByCheck[check] += times
	}
}

func (s *Step) decide(blocked, skipped string) {
	switch {
	case len(s.Failures) > 0:
		s.Status, s.Reason = Failed, blocked
	case blocked != "":
		s.Status, s.Reason = Blocked, blocked
	case skipped != "":
		s.Status, s.Reason = Skipped, skipped
	case s.Checks == 0:
		s.Status, s.Reason = Blocked, "it checked nothing"
	default:
		s.Status = Passed
	}
}

func (r *Report) add(step Step) {
	r.Steps = append(r.Steps, step)
	r.Checks += step.Checks
	if step.Status != Passed && step.Status != Skipped {
		r.Verdict = result.Fail
	}
}

// String returns the step as lines for a terminal.
func (s Step) String() string {
	lines := []string{fmt.Sprintf("%d. %s", s.Number, s.Title)}
	lines = append(lines, s.Notes...)
	for _, failure := range s.Failures {
		lines = append(lines, "FAIL "+failure.String())
	}
	status := fmt.Sprintf("%s, %d checks", s.Status, s.Checks)
	if s.Reason != "" {
		status += ": " + s.Reason
	}
	return strings.ReplaceAll(strings.Join(append(lines, status), "\n"), "\n", "\n   ")
}

func (f Failure) String() string {
	text := f.Check + ": " + f.Message
	if e := f.Evidence; e != nil {
		text += "\n  sent " + e.Request + "\n  got  "
		if e.HTTPStatus != 0 {
			text += fmt.Sprintf("HTTP %d ", e.HTTPStatus)
		}
		text += e.Reply
	}
	return text
}

// Summary returns the closing line.
func (r *Report) Summary() string {
	numbers := map[Status][]string{}
	for _, step := range r.Steps {
		numbers[step.Status] = append(numbers[step.Status], strconv.Itoa(step.Number))
	}
	line := fmt.Sprintf("%s: %d of %d steps passed, %d checks", r.Verdict, len(numbers[Passed]), len(r.Steps), r.Checks)
	for _, status := range []Status{Skipped, Blocked, Failed} {
		if len(numbers[status]) > 0 {
			line += fmt.Sprintf("; %s: %s", status, strings.Join(numbers[status], ", "))
		}
	}
	return line
}
