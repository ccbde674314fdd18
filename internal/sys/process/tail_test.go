package process

import (
	"fmt"
	"strings"
	"testing"
)

func TestATailNeverOpensWithHalfAWord(t *testing.T) {
	var tail Tail
	rest := strings.Repeat("x", tailSize-len("secret "))
	if fmt.Fprint(&tail, "token=long-secret ", rest); tail.String() != rest {
		t.Errorf("it opens with %.20q", tail.String())
	}
}
