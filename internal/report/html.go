package report

import (
	_ "embed" // for the page's template and style
	"html/template"
	"io"

	"github.com/leasesoak/leasesoak/internal/result"
)

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{"clip": clip}).Parse(pageSource))

type page struct {
	Verdict  cell
	Reasons  []string
	Sections []section
}

// HTML writes the whole report as one page that needs no network and no script.
func HTML(w io.Writer, r *result.Result) error {
	return pageTemplate.Execute(w, page{headline(r), r.Reasons, sections(r, full)})
}
