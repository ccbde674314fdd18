package report

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/leasesoak/leasesoak/internal/check"
	"github.com/leasesoak/leasesoak/internal/dev/testenv"
	"github.com/leasesoak/leasesoak/internal/result"
)

// week is a seven-day run with more of everything than a page shows.
func week(t testing.TB) *result.Result {
	r := example(t)
	point, w := r.Timeline[0], r.Witnesses[0]
	r.Timeline, point.Seconds = nil, 7*24*3600.0/1000
	for i := range 1000 {
		point.At, point.P99 = float64(i)*point.Seconds, float64(3+i%17)
		r.Timeline = append(r.Timeline, point)
	}
	w.Calls = slices.Repeat(w.Calls, 100)
	r.Witnesses = slices.Repeat([]check.Witness{w}, 500)
	r.Incidents = slices.Repeat(r.Incidents, 10_000)
	r.Errors = slices.Repeat([]result.Counted{{Text: strings.Repeat("<", 10_000), Count: 1}}, 1000)
	return r
}

func TestAWeeksPageIsUnder5MB(t *testing.T) {
	size := len(render(t, HTML, week(t)))
	if t.Logf("%d bytes", size); size >= 5e6 {
		t.Fail()
	}
}

func TestALeaseIsDrawnOnlyAsLongAsItMustHaveLasted(t *testing.T) {
	grant := check.WitnessCall{Op: "claim", Outcome: "ok", Start: 1, End: 1.5, Lease: 10}
	for next, want := range map[check.WitnessCall]float64{
		{Op: "get", Outcome: "ok", Start: 3}:            11,
		{Op: "heartbeat", Outcome: "refused", Start: 3}: 11,
		{Op: "release", Outcome: "unknown", Start: 3}:   3,
		{Op: "complete", Outcome: "ok", Start: 20}:      11,
	} {
		if got := leaseEnd(grant, []check.WitnessCall{next}); got != want {
			t.Errorf("before %+v it ends at %v, want %v", next, got, want)
		}
	}
}

func startChromium(t *testing.T) context.Context {
	program := testenv.Program(t, "apt-get install chromium", "chromium", "chromium-browser", "google-chrome")
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1200, 900), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	return ctx
}

// open shows a result's page, and fails on anything in the console or any further request.
func open(ctx context.Context, t *testing.T, r *result.Result) {
	t.Helper()
	page := render(t, HTML, r)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/" {
			t.Errorf("the page asked for %s", request.URL)
		}
		_, _ = io.WriteString(w, page)
	}))
	t.Cleanup(server.Close)
	messages := chromedp.Console(ctx)
	if err := chromedp.Do(ctx, chromedp.Navigate(server.URL)); err != nil {
		t.Fatal(err)
	}
	evaluate[bool](ctx, t, `!console.log("loaded")`)
	for message, err := range messages {
		if err != nil {
			t.Fatal(err)
		}
		if message.Text == "loaded" {
			break
		}
		t.Errorf("in the console: %s", message)
	}
}

func evaluate[T any](ctx context.Context, t *testing.T, script string) T {
	t.Helper()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](script))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestThePageInChromium(t *testing.T) {
	ctx := startChromium(t)
	const elements = `[...new Set([...document.querySelectorAll("*")].flatMap(e => [e.tagName, ...e.getAttributeNames()]))].sort().join()`
	open(ctx, t, example(t))
	usual := evaluate[string](ctx, t, elements)

	t.Run("shows the verdict first, and draws", func(t *testing.T) {
		for _, claim := range []string{
			`document.querySelector("h1").innerText == "FAIL"`,
			`document.querySelector("header li").getBoundingClientRect().bottom < 300`,
			`document.querySelector("rect.impossible").getBoundingClientRect().width > 100`,
			`document.querySelectorAll("path.line").length == 12`,
			`[...document.querySelectorAll("path.line")].every(line => line.getTotalLength() > 500 && getComputedStyle(line).stroke != "none")`,
		} {
			if !evaluate[bool](ctx, t, claim) {
				t.Errorf("not so: %s", claim)
			}
		}
	})

	t.Run("is light or dark, and prints light", func(t *testing.T) {
		const white = "rgb(255, 255, 255)"
		for _, c := range []struct {
			media, scheme string
			white         bool
		}{{"screen", "dark", false}, {"print", "dark", true}, {"screen", "light", true}} {
			if _, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Media: c.media, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: c.scheme}},
			}); err != nil {
				t.Fatal(err)
			}
			if got := evaluate[string](ctx, t, `getComputedStyle(document.body).backgroundColor`); got == white != c.white {
				t.Errorf("%+v has the background %s", c, got)
			}
		}
		if pdf, err := chromedp.Run(ctx, chromedp.PrintToPDF()); err != nil || !bytes.HasPrefix(pdf, []byte("%PDF")) {
			t.Errorf("printing: %v", err)
		}
	})

	t.Run("keeps hostile text as text", func(t *testing.T) {
		open(ctx, t, hostile(t))
		if got := evaluate[string](ctx, t, elements); got != usual {
			t.Errorf("its elements and attributes are %s, and usually %s", got, usual)
		}
		if got := evaluate[string](ctx, t, `document.querySelector("header li").textContent`); !strings.HasPrefix(got, Plain(hostileText)) {
			t.Errorf("the first reason reads %q", got)
		}
		if evaluate[bool](ctx, t, `document.documentElement.scrollWidth > innerWidth`) {
			t.Error("the page is wider than the window")
		}
	})

	t.Run("opens a week", func(t *testing.T) {
		open(ctx, t, week(t))
		if !evaluate[bool](ctx, t, `[...document.querySelectorAll("svg text")].some(label => label.textContent == "6d")`) {
			t.Error("no time axis reaches the sixth day")
		}
	})
}
