package conform

import (
	"encoding/xml"
	"fmt"
)

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class      string        `xml:"classname,attr"`
	Name       string        `xml:"name,attr"`
	Assertions int           `xml:"assertions,attr"`
	Time       string        `xml:"time,attr"`
	Failure    *junitMessage `xml:"failure"`
	Error      *junitMessage `xml:"error"`
	Skipped    *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Detail  string `xml:",chardata"`
}

// JUnit returns a test case for each step. A blocked step is an error, since CI
// shows a skip as green.
func (r *Report) JUnit() ([]byte, error) {
	suite := junitSuite{Name: "leasesoak conform", Tests: len(r.Steps)}
	for _, step := range r.Steps {
		c := junitCase{
			Class: "leasesoak.conform", Name: fmt.Sprintf("%d %s", step.Number, step.Name),
			Assertions: step.Checks, Time: fmt.Sprintf("%.3f", step.Seconds),
		}
		switch step.Status {
		case Failed:
			suite.Failures++
			c.Failure = &junitMessage{step.Failures[0].Check + ": " + step.Failures[0].Message, step.String()}
		case Blocked:
			suite.Errors++
			c.Error = &junitMessage{Message: step.Reason}
		case Skipped:
			suite.Skipped++
			c.Skipped = &junitMessage{Message: step.Reason}
		case Passed:
		}
		suite.Cases = append(suite.Cases, c)
	}
	body, err := xml.MarshalIndent(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, body), err
}
