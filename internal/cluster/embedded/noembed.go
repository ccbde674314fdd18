//go:build noembed

package embedded

import "errors"

// HasTemporal says whether this build holds the Temporal server.
const HasTemporal = false

// Temporal always fails, since this build leaves the server out.
func Temporal(_, _, _ string, _ func(message string)) (string, error) {
	return "", errors.New("this build has no embedded Temporal")
}
