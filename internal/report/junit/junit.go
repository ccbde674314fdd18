// Package junit writes test cases as JUnit XML, with only what the schema of
// Jenkins's xunit plugin allows. It does not know what was tested.
package junit

import (
	"encoding/xml"
	"fmt"
	"io"
)

// Case is one test. It has passed unless Failure, Error or Skipped is set.
type Case struct {
	Class   string   `xml:"classname,attr"`
	Name    string   `xml:"name,attr"`
	Time    Seconds  `xml:"time,attr,omitempty"`
	Failure *Message `xml:"failure"`
	Error   *Message `xml:"error"`
	Skipped *Message `xml:"skipped"`
	Output  string   `xml:"system-out,omitempty"`
}

// Message says why a case did not pass.
type Message struct {
	Message string `xml:"message,attr"`
	Detail  string `xml:",chardata"`
}

// Seconds is a length of time.
type Seconds float64

// MarshalText writes no exponent, which some readers refuse.
func (s Seconds) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%.3f", float64(s)), nil }

type totals struct {
	Name     string  `xml:"name,attr"`
	Tests    int     `xml:"tests,attr"`
	Failures int     `xml:"failures,attr"`
	Errors   int     `xml:"errors,attr"`
	Time     Seconds `xml:"time,attr,omitempty"`
}

type suite struct {
	totals
	Skipped int    `xml:"skipped,attr"`
	Cases   []Case `xml:"testcase"`
}

type file struct {
	XMLName xml.Name `xml:"testsuites"`
	totals
	Suite suite `xml:"testsuite"`
}

// Write writes the cases as one suite.
func Write(w io.Writer, name string, took Seconds, cases []Case) error {
	sum := suite{totals: totals{Name: name, Tests: len(cases), Time: took}, Cases: cases}
	for _, c := range cases {
		switch {
		case c.Failure != nil:
			sum.Failures++
		case c.Error != nil:
			sum.Errors++
		case c.Skipped != nil:
			sum.Skipped++
		}
	}
	body, err := xml.MarshalIndent(file{totals: sum.totals, Suite: sum}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, body)
	return err
}
