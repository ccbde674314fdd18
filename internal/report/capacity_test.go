package report

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/leasesoak/leasesoak/internal/result"
)

// searched is a search of the reference server that met its goal.
func searched(t *testing.T) *result.Result {
	stored, err := os.Open("testdata/capacity1/result.json")
	if err != nil {
		t.Fatal(err)
	}
	defer stored.Close()
	decoder, r := json.NewDecoder(stored), new(result.Result)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(r); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestAGoalsAnswerComesFirst(t *testing.T) {
	r := searched(t)
	for verdict, answer := range map[result.Verdict]string{result.Pass: "YES", result.Fail: "NO", result.Inconclusive: "INCONCLUSIVE"} {
		r.Verdict = verdict
		heading, _, _ := strings.Cut(render(t, Markdown, r), "\n")
		if !strings.HasPrefix(render(t, plainText, r), answer+"  ") || !strings.HasSuffix(heading, ": "+answer) || !strings.Contains(render(t, HTML, r), "<h1>"+answer+"</h1>") {
			t.Errorf("a %v does not open with %s", verdict, answer)
		}
	}
}

func TestOnlyAGoodFitIsDrawnAndForecast(t *testing.T) {
	const legend, forecast = "</i>Universal Scalability Law", "forecasts a peak of 27 tasks a second"
	r := searched(t)
	if page := render(t, HTML, r); strings.Contains(page, legend) || !strings.Contains(page, "nothing is forecast") {
		t.Error("a poor fit is shown as a good one")
	}
	r.Capacity.Fit.Good, r.Capacity.Fit.Peak = true, &result.Peak{Load: 120, TasksPerSecond: 27}
	if page := render(t, HTML, r); !strings.Contains(page, legend) || !strings.Contains(page, forecast) || strings.Contains(page, "NaN") {
		t.Error("a good fit is not shown")
	}
}

func TestAStepsDetailStaysText(t *testing.T) {
	r := searched(t)
	r.Capacity.Steps[2].Detail = hostileText
	for name, write := range formats {
		if got := render(t, write, r); strings.Contains(got, "\x1b") || name != "text" && strings.Contains(got, "><script>") {
			t.Errorf("%s passes it on", name)
		}
	}
}
