package junit

import (
	"bytes"
	"encoding/xml"
	"slices"
	"strings"
	"testing"
)

// Jenkins's xunit plugin refuses a file with an attribute that its junit-10.xsd does not list.
func TestOnlyAttributesThatJenkinsKnowsAreWritten(t *testing.T) {
	allowed := map[string]string{
		"testsuites": "name time tests failures errors",
		"testsuite":  "name time tests failures errors skipped",
		"testcase":   "name time classname",
		"failure":    "message", "error": "message", "skipped": "message",
	}
	why := &Message{Message: "why", Detail: "detail"}
	var text bytes.Buffer
	if err := Write(&text, "suite", 3600, []Case{{Name: "a", Time: 1, Output: "fine"}, {Failure: why}, {Error: why}, {Skipped: why}}); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(text.String(), `tests="4" failures="1" errors="1" time="3600.000" skipped="1"`) {
		t.Errorf("the suite's totals are wrong in\n%s", &text)
	}
	decoder := xml.NewDecoder(&text)
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		element, _ := token.(xml.StartElement)
		for _, attribute := range element.Attr {
			if !slices.Contains(strings.Fields(allowed[element.Name.Local]), attribute.Name.Local) {
				t.Errorf("%s has the attribute %s", element.Name.Local, attribute.Name.Local)
			}
		}
	}
}
