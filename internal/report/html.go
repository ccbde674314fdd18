package report

import (
	"embed"
	"html/template"
	"io"
	"math"

	"github.com/leasesoak/leasesoak/internal/result"
)

//go:embed page.html page.css
var pageFiles embed.FS

var pageTemplate = template.Must(template.New("page.html").Funcs(template.FuncMap{
	"clip":        clip,
	"plain":       Plain,
	"figureWidth": func() int { return figureWidth },
	"round":       func(value float64) float64 { return math.Round(10*value) / 10 },
}).ParseFS(pageFiles, "*"))

type page struct {
	document
	Tiles []tile
}

// tile is one of the figures under the verdict.
type tile struct {
	Value cell
	Name  string
}

// HTML writes the whole report as one page that needs no network and no script.
func HTML(w io.Writer, r *result.Result) error {
	return pageTemplate.Execute(w, page{describe(r, full), tiles(r)})
}

func tiles(r *result.Result) []tile {
	var violations uint64
	for _, invariant := range r.Invariants {
		violations += invariant.Violations
	}
	shown := []tile{{alarm(violations), "violations"}, {say(count(r.Calls)), "calls judged"}}
	if r.Capacity != nil {
		return append(capacityTiles(r.Capacity), shown...)
	}
	if r.Load != nil {
		shown = append(shown, tile{say(amount(r.Load.CompletedPerSecond) + "/s"), "tasks completed"}, tile{say(amount(100*r.Load.ErrorRate) + "%"), "errors"})
	}
	if claims, made := r.Latency["claim_next"]; made {
		shown = append(shown, tile{say(millis(claims.P99)), "claim_next p99"})
	}
	return shown
}
