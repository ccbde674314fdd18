package phrase

import (
	"strings"

	"github.com/dustin/go-humanize"
)

// Count is a number with its noun: "1 call", "2,000 calls", "3 tries".
func Count[N int | uint64](n N, noun string) string {
	if stem, found := strings.CutSuffix(noun, "ry"); found && n != 1 {
		noun = stem + "ries"
	} else if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
