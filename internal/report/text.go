package report

import (
	"io"
	"strings"

	prettytable "github.com/jedib0t/go-pretty/v6/table"
	prettytext "github.com/jedib0t/go-pretty/v6/text"

	"github.com/leasesoak/leasesoak/internal/result"
)

const (
	textWidth = 100
	gutter    = "  "
	// narrowest is the least width that a column is wrapped to.
	narrowest = 12
)

const strong tone = "strong"

var escapes = map[tone]string{good: "32", bad: "1;31", doubtful: "33", faint: "2", strong: "1"}

// Text writes the closing summary, at most 100 columns wide but for the command
// that repeats the run.
func Text(w io.Writer, r *result.Result, color bool) error {
	return describe(r, brief).text(w, color)
}

func (d document) text(w io.Writer, color bool) error {
	t := &terminal{color: color}
	t.verdict(d)
	for _, s := range d.Sections {
		t.WriteByte('\n')
		t.section(s, "")
	}
	_, err := io.WriteString(w, t.String())
	return err
}

type terminal struct {
	strings.Builder
	color bool
}

func (t *terminal) paint(text string, tone tone) string {
	if !t.color || tone == "" || text == "" {
		return text
	}
	return "\x1b[" + escapes[tone] + "m" + text + "\x1b[0m"
}

func (t *terminal) verdict(d document) {
	lead := t.paint(d.Verdict.Text, d.Verdict.Tone) + gutter
	indent := strings.Repeat(" ", len(d.Verdict.Text)) + gutter
	for _, reason := range d.Reasons {
		t.prose(reason, "", lead, indent)
		lead = indent
	}
	t.prose(d.Subject, faint, lead, indent)
}

// prose wraps text, with lead before its first line and indent before the rest.
func (t *terminal) prose(text string, tone tone, lead, indent string) {
	for line := range strings.SplitSeq(prettytext.WrapSoft(clip(text), textWidth-len(indent)), "\n") {
		t.WriteString(lead + t.paint(strings.TrimRight(line, " "), tone) + "\n")
		lead = indent
	}
}

func (t *terminal) section(s section, indent string) {
	t.prose(s.Title, strong, indent, indent)
	indent += gutter
	for _, note := range s.Notes {
		t.prose(note, "", indent, indent)
	}
	if s.Table != nil {
		t.table(s.Table, indent)
	}
	for _, remark := range s.Remarks {
		t.prose(remark, faint, indent, indent)
	}
	if s.Command != "" {
		t.WriteString(indent + Plain(s.Command) + "\n")
	}
	for i, part := range s.Parts {
		if i > 0 {
			t.WriteByte('\n')
		}
		t.section(part, indent)
	}
}

func (t *terminal) table(tab *table, indent string) {
	writer := prettytable.NewWriter()
	writer.SetStyle(prettytable.Style{
		Box: prettytable.BoxStyle{MiddleVertical: gutter}, Options: prettytable.Options{SeparateColumns: true},
	})
	widths := fitColumns(tab, textWidth-len(indent))
	var headings []cell
	var configs []prettytable.ColumnConfig
	for i, heading := range tab.Columns {
		headings = append(headings, cell{heading.Name, faint})
		configs = append(configs, prettytable.ColumnConfig{Number: i + 1, WidthMax: widths[i], WidthMaxEnforcer: prettytext.WrapSoft})
		if heading.Numeric {
			configs[i].Align = prettytext.AlignRight
		}
	}
	writer.SetColumnConfigs(configs)
	for _, cells := range append([][]cell{headings}, tab.Rows...) {
		var row prettytable.Row
		for _, c := range cells {
			row = append(row, t.paint(clip(c.Text), c.Tone))
		}
		writer.AppendRow(row)
	}
	for line := range strings.SplitSeq(writer.Render(), "\n") {
		t.WriteString(strings.TrimRight(indent+line, " ") + "\n")
	}
}

// fitColumns narrows the widest columns of words until the table fits.
func fitColumns(tab *table, room int) []int {
	widths := make([]int, len(tab.Columns))
	excess := len(gutter)*(len(widths)-1) - room
	for i, heading := range tab.Columns {
		widths[i] = len(heading.Name)
		for _, row := range tab.Rows {
			widths[i] = max(widths[i], prettytext.StringWidth(clip(row[i].Text)))
		}
		excess += widths[i]
	}
	for ; excess > 0; excess-- {
		widest := -1
		for i, width := range widths {
			if !tab.Columns[i].Numeric && width > narrowest && (widest < 0 || width > widths[widest]) {
				widest = i
			}
		}
		if widest < 0 {
			break
		}
		widths[widest]--
	}
	return widths
}
