package check

import (
	"cmp"
	"slices"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/history"
	"github.com/leasesoak/leasesoak/internal/sys/phrase"
)

const (
	// maxWordings is how many different answers are counted for each call and outcome.
	maxWordings   = 16
	otherWordings = "(other)"
)

// Answer counts the calls of one kind and outcome that were answered in the same
// words, apart from ids and numbers.
type Answer struct {
	Call    fabric.Op      `json:"call"`
	Outcome fabric.Outcome `json:"outcome"`
	// Text is the first of those answers.
	Text  string `json:"text"`
	Count uint64 `json:"count"`
}

// answers counts what the target said to the calls that were not ok.
type answers struct {
	counted []Answer
	// masked has the masked text of each of counted, once it has been needed.
	masked []string
}

func (a *answers) count(r *history.Record) {
	alike := func(known *Answer) bool { return known.Call == r.Op && known.Outcome == r.Outcome }
	// Most answers repeat to the letter, and need no masking.
	for i := range a.counted {
		if known := &a.counted[i]; alike(known) && known.Text == r.Answer {
			known.Count++
			return
		}
	}
	for _, known := range a.counted[len(a.masked):] {
		a.masked = append(a.masked, phrase.Mask(known.Text))
	}
	masked, text, wordings := phrase.Mask(r.Answer), r.Answer, 0
	for i := range a.counted {
		known := &a.counted[i]
		if !alike(known) {
			continue
		}
		if wordings++; a.masked[i] == masked || wordings > maxWordings {
			known.Count++
			return
		}
	}
	if wordings == maxWordings {
		text = otherWordings
	}
	a.counted = append(a.counted, Answer{r.Op, r.Outcome, text, 1})
}

// commonestFirst lists the answers by call and outcome, and then by count.
func (a *answers) commonestFirst() []Answer {
	return slices.SortedStableFunc(slices.Values(a.counted), func(x, y Answer) int {
		return cmp.Or(cmp.Compare(x.Call, y.Call), cmp.Compare(x.Outcome, y.Outcome), cmp.Compare(y.Count, x.Count))
	})
}
