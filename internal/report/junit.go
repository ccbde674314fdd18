package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/result"
)

type junitTotals struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr"`
	Time     string `xml:"time,attr,omitempty"`
}

type junitFile struct {
	XMLName xml.Name `xml:"testsuites"`
	junitTotals
	Suite junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitTotals
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Detail  string `xml:",chardata"`
}

// JUnit writes a test case for the verdict, each invariant and each threshold.
// What is inconclusive or unfinished is an error, since CI shows a skip as green.
func JUnit(w io.Writer, r *result.Result) error {
	suite := junitSuite{junitTotals: junitTotals{Name: "leasesoak"}, Cases: []junitCase{verdictCase(r)}}
	if r.Run != nil {
		suite.Name += " " + clip(r.Run.Scenario)
	}
	if r.Load != nil {
		suite.Time = fmt.Sprintf("%.3f", r.Load.Seconds)
	}
	for _, invariant := range r.Invariants {
		suite.Cases = append(suite.Cases, invariantCase(invariant, r.Witnesses))
	}
	for _, threshold := range r.Thresholds {
		suite.Cases = append(suite.Cases, judgedCase("leasesoak.thresholds", threshold.Rule, threshold.Verdict, threshold.Observed))
	}
	for _, c := range suite.Cases {
		suite.Tests++
		switch {
		case c.Failure != nil:
			suite.Failures++
		case c.Error != nil:
			suite.Errors++
		case c.Skipped != nil:
			suite.Skipped++
		}
	}
	body, err := xml.MarshalIndent(junitFile{junitTotals: suite.junitTotals, Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, body)
	return err
}

func judgedCase(class, name string, verdict result.Verdict, why string) junitCase {
	c := junitCase{Class: class, Name: clip(name)}
	switch verdict {
	case result.Pass:
		c.Output = clip(why)
	case result.Fail:
		c.Failure = &junitMessage{Message: clip(why)}
	case result.Inconclusive:
		c.Error = &junitMessage{Message: "inconclusive: " + clip(why)}
	}
	return c
}

func verdictCase(r *result.Result) junitCase {
	if unfinished(r) && r.Verdict != result.Fail {
		return judgedCase("leasesoak", "verdict", result.Inconclusive, "the run has not finished")
	}
	return judgedCase("leasesoak", "verdict", r.Verdict, strings.Join(r.Reasons, "; "))
}

func invariantCase(invariant check.Invariant, witnesses []check.Witness) junitCase {
	c := junitCase{Class: "leasesoak.invariants", Name: clip(invariant.Name)}
	switch {
	case invariant.Violations > 0:
		var proof terminal
		for _, w := range witnesses {
			if w.Invariant == invariant.Name {
				proof.section(witness(w, brief), "")
			}
		}
		c.Failure = &junitMessage{counted(invariant.Violations, "violation"), proof.String()}
	case invariant.Checked == 0:
		c.Skipped = &junitMessage{Message: clip(invariantState(invariant).Text)}
	default:
		c.Output = fmt.Sprintf("tested %s; %s undecided", counted(invariant.Checked, "time"), count(invariant.Undecided))
	}
	return c
}
