package conform

import (
	"bytes"
	"fmt"

	"github.com/leasesoak/leasesoak/internal/report/junit"
)

// JUnit returns a test case for each step. A blocked step is an error, since CI
// shows a skip as green.
func (r *Report) JUnit() ([]byte, error) {
	var cases []junit.Case
	for _, step := range r.Steps {
		c := junit.Case{
			Class: "leasesoak.conform", Name: fmt.Sprintf("%d %s", step.Number, step.Name),
			Time: junit.Seconds(step.Seconds),
		}
		switch step.Status {
		case Failed:
			c.Failure = &junit.Message{Message: step.Failures[0].Check + ": " + step.Failures[0].Message, Detail: step.String()}
		case Blocked:
			c.Error = &junit.Message{Message: step.Reason}
		case Skipped:
			c.Skipped = &junit.Message{Message: step.Reason}
		case Passed:
		}
		cases = append(cases, c)
	}
	var text bytes.Buffer
	err := junit.Write(&text, "leasesoak conform", 0, cases)
	return text.Bytes(), err
}
