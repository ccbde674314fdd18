package distil

import (
	"fmt"
	"strings"

	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

// File returns a script as YAML, with its steps in words and the answers of a try that failed.
func File(script *scenario.Scenario, failure *result.Replay) []byte {
	const width, longest = 100, 1000
	opening := []string{"`leasesoak replay` repeats these calls. The comments have the answers of a try that broke " + failure.Broke + ":"}
	for line := range strings.SplitSeq(text.WrapSoft(phrase.ClipTo(failure.Because, longest), width), "\n") {
		opening = append(opening, strings.TrimSpace(line))
	}
	var remarks []string
	for index, step := range failure.Steps {
		remark := fmt.Sprintf("%d. %s", index+1, step.Does)
		if step.Answer != "" {
			remark += " Answer: " + step.Answer
		}
		remarks = append(remarks, phrase.ClipTo(remark, longest))
	}
	return script.ScriptYAML(opening, remarks)
}
