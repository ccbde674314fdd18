package gate

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/leasesoak/leasesoak/internal/latency"
	"github.com/leasesoak/leasesoak/internal/result"
	"github.com/leasesoak/leasesoak/internal/scenario"
)

// mostSteps bounds a window's memory: a longer one moves several seconds at a time.
const mostSteps = 120

// watch follows one threshold through the run.
type watch struct {
	rule
	progress
	stop bool
	// A window is steps stretches of stride seconds. Without one, steps is zero.
	steps, stride int
	need          uint64
}

// progress is the part of a watch that a checkpoint keeps.
type progress struct {
	Name  string
	Whole stretch
	// Newest is held back from a rate until another second follows. A run's last
	// second may be cut short, and would look like a collapse.
	Newest stretch
	// Exact is kept for a percentile over the whole run, so that the value shown
	// is the one in the table of latency.
	Exact latency.Histogram
	// Recent is the newest window, step by step.
	Recent  []stretch
	Windows windows
}

// windows is the record of the windows that have closed.
type windows struct {
	// Judged had enough samples and Thin did not.
	Judged, Thin uint64
	// Worst is among the judged. Suspect is a thin one that would break the rule
	// even if good samples made up its number.
	Worst, Suspect stretch
}

func newWatch(threshold scenario.Threshold, lease time.Duration) (*watch, error) {
	parsed, err := threshold.Parse()
	if err != nil {
		return nil, err
	}
	w := &watch{rule: rule{parsed, parsed.Time.Of(lease)}, stop: threshold.Stop}
	w.Name, w.need = strings.Join(strings.Fields(threshold.Rule), " "), w.needed()
	if length := threshold.Window.Of(lease); length > 0 {
		seconds := math.Ceil(length.Seconds())
		w.stride = int(math.Ceil(seconds / mostSteps))
		w.steps = int(math.Round(seconds / float64(w.stride)))
		w.Name += " in every " + (time.Duration(w.steps*w.stride) * time.Second).String()
		if w.Measure == scenario.MeasureRate {
			w.need = 1
		}
	}
	return w, nil
}

// windowed is false for a rule that one breach fails: any window would agree with the whole run.
func (w *watch) windowed() bool { return w.steps > 0 && !w.Irreversible() }

func (w *watch) observe(second *latency.Second) {
	next := w.measure(second)
	if w.Measure == scenario.MeasureRate {
		if next, w.Newest = w.Newest, next; next.Seconds == 0 {
			return
		}
	}
	w.extend(&w.Whole, next)
	if !w.windowed() {
		for _, histogram := range w.histograms(second) {
			w.Exact.Merge(histogram)
		}
		return
	}
	if len(w.Recent) == 0 || w.Recent[len(w.Recent)-1].Seconds == w.stride {
		w.Recent = append(slices.Delete(w.Recent, 0, max(len(w.Recent)+1-w.steps, 0)), stretch{})
	}
	newest := &w.Recent[len(w.Recent)-1]
	w.extend(newest, next)
	if len(w.Recent) == w.steps && newest.Seconds == w.stride {
		w.Windows = w.withNewestWindow()
	}
}

func (w *watch) withNewestWindow() windows {
	var window stretch
	for _, step := range w.Recent {
		w.extend(&window, step)
	}
	record := w.Windows
	if window.Samples >= w.need {
		if record.Judged++; record.Judged == 1 || w.worse(window, record.Worst) {
			record.Worst = window
		}
		return record
	}
	record.Thin++
	if w.breaks(stretch{Samples: w.need, Amount: window.Amount}) && window.Amount > record.Suspect.Amount {
		record.Suspect = window
	}
	return record
}

// lost reports whether the rule has failed, whatever the rest of the run brings.
func (w *watch) lost() bool {
	if w.windowed() {
		return w.Windows.Judged > 0 && w.breaks(w.Windows.Worst)
	}
	return w.Irreversible() && w.breaks(w.Whole)
}

func (w *watch) result() result.Threshold {
	judge := w.judgeWhole
	if w.windowed() {
		judge = w.judgeWindows
	}
	verdict, observed := judge()
	return result.Threshold{Rule: w.Name, Verdict: verdict, Observed: observed, Samples: w.Whole.Samples}
}

func (w *watch) judgeWhole() (result.Verdict, string) {
	if w.Whole.Samples < w.need && !w.lost() {
		return result.Inconclusive, fmt.Sprintf("too few samples: %d of the %d needed", w.Whole.Samples, w.need)
	}
	observed := w.show(w.Whole)
	if w.Measure.Timed() {
		observed = showTime(w.Exact.Percentile(w.Percent), 4)
	}
	if w.breaks(w.Whole) {
		return result.Fail, observed
	}
	return result.Pass, observed
}

func (w *watch) judgeWindows() (result.Verdict, string) {
	record := w.Windows
	if record.Judged+record.Thin == 0 {
		return result.Inconclusive, fmt.Sprintf("the run's %ds did not fill one window", w.Whole.Seconds)
	}
	// The run's last seconds count even if they do not fill a step.
	if w.Recent[len(w.Recent)-1].Seconds < w.stride {
		record = w.withNewestWindow()
	}
	worst := fmt.Sprintf("%s in the worst window, from %s", w.show(record.Worst), record.Worst.At)
	thin := fmt.Sprintf("%d of %d windows had under %d samples", record.Thin, record.Thin+record.Judged, w.need)
	switch {
	case record.Judged > 0 && w.breaks(record.Worst):
		return result.Fail, worst
	case record.Thin > record.Judged:
		return result.Inconclusive, thin + ": lengthen the window"
	case record.Suspect.Samples > 0:
		return result.Inconclusive, fmt.Sprintf("%s in the window from %s, but on %d of the %d samples needed",
			w.show(record.Suspect), record.Suspect.At, record.Suspect.Samples, w.need)
	case record.Thin > 0:
		return result.Pass, worst + "; " + thin
	}
	return result.Pass, worst
}
