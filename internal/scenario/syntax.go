package scenario

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseYAML returns the first two documents that hold anything.
func parseYAML(data []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); len(roots) < 2; {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil:
			return nil, err
		case !isNull(next.Content[0]):
			roots = append(roots, next.Content[0])
		}
	}
	return roots, nil
}

// pasted matches what comes along with YAML copied from a page.
var pasted = regexp.MustCompile("(?m)^(```)|(?:^ *-?|:)\u00a0")

// diagnose gives the line and the cause of a syntax error.
func diagnose(data []byte, failure error) (int, error) {
	line := lineOfSyntaxError(data, failure)
	if match := pasted.FindSubmatchIndex(data); match != nil {
		switch at := bytes.Count(data[:match[0]], []byte("\n")) + 1; {
		case at > line:
		case match[2] >= 0:
			return at, errors.New("a Markdown fence is not YAML: remove the lines that start with ```")
		default:
			return at, errors.New("a no-break space is not a space in YAML: type a plain one")
		}
	}
	return line, explainSyntax(failure)
}

// lineOfSyntaxError finds the fewest lines that fail in the same way. The
// parser's own number is often that of the enclosing block, or missing.
func lineOfSyntaxError(data []byte, failure error) int {
	var ends []int
	end := 0
	for line := range bytes.Lines(data) {
		end += len(line)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends)-1, func(i int) bool {
		_, err := parseYAML(data[:ends[i]])
		return err != nil && err.Error() == failure.Error()
	})
}

var parserPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

func explainSyntax(err error) error {
	cause := parserPrefix.ReplaceAllString(err.Error(), "")
	switch {
	case strings.HasPrefix(cause, "unknown anchor"):
		// The name is not repeated: it may be a password that starts with a star.
		cause = "an alias with no anchor: quote a text that starts with *"
	case strings.Contains(cause, "exceeded max depth"):
		return errTooDeep
	case strings.Contains(cause, "UTF-8"):
		cause += ": save the file as UTF-8"
	case strings.Contains(cause, "cannot start any token"), strings.Contains(cause, "tab character"):
		cause += ": indent with spaces, not tabs, and quote a text that starts with @, % or `"
	case strings.Contains(cause, "mapping values"):
		cause += `: check the indentation, put a space after each key's colon, and quote a text that holds ": "`
	case strings.HasPrefix(cause, "did not find expected"):
		cause += ": check the indentation, quotes and brackets, and quote a ${NAME} within [ ] or { }"
	}
	return errors.New("not valid YAML: " + cause)
}
