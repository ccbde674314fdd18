package faults

import (
	"fmt"
	"os"
	"regexp"
)

var reference = regexp.MustCompile(`\$\{\w+\}`)

// expand replaces each ${NAME} with its value in the environment.
func expand(text string) (expanded string, err error) {
	expanded = reference.ReplaceAllStringFunc(text, func(match string) string {
		value, set := os.LookupEnv(match[2 : len(match)-1])
		if !set {
			err = fmt.Errorf("%s is not set in the environment", match)
		}
		return value
	})
	return expanded, err
}
