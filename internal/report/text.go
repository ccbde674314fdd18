package report

import (
	"io"
	"strings"
	"unicode/utf8"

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
	for _, line := range wrap(clip(text), textWidth-len(indent)) {
		t.WriteString(lead + t.paint(line, tone) + "\n")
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
	widths := fitColumns(tab, textWidth-len(indent))
	headings := make([]cell, len(tab.Columns))
	for i, heading := range tab.Columns {
		headings[i] = cell{heading.Name, faint}
	}
	for _, row := range append([][]cell{headings}, tab.Rows...) {
		t.row(row, tab.Columns, widths, indent)
	}
}

func (t *terminal) row(row []cell, columns []column, widths []int, indent string) {
	wrapped, height := make([][]string, len(row)), 0
	for i, c := range row {
		wrapped[i] = wrap(clip(c.Text), widths[i])
		height = max(height, len(wrapped[i]))
	}
	for line := range height {
		pieces := make([]string, len(row))
		for i, c := range row {
			var text string
			if line < len(wrapped[i]) {
				text = wrapped[i][line]
			}
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(text))
			pieces[i] = t.paint(text, c.Tone) + padding
			if columns[i].Numeric {
				pieces[i] = padding + t.paint(text, c.Tone)
			}
		}
		t.WriteString(strings.TrimRight(indent+strings.Join(pieces, gutter), " ") + "\n")
	}
}

// fitColumns narrows the widest columns of words until the table fits.
func fitColumns(tab *table, room int) []int {
	widths := make([]int, len(tab.Columns))
	excess := len(gutter)*(len(widths)-1) - room
	for i, heading := range tab.Columns {
		widths[i] = len(heading.Name)
		for _, row := range tab.Rows {
			widths[i] = max(widths[i], utf8.RuneCountInString(clip(row[i].Text)))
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

// wrap breaks text at spaces, and inside a word that is longer than a line.
func wrap(text string, width int) []string {
	var lines []string
	rest := []rune(text)
	for len(rest) > width {
		cut := width
		for cut > 0 && rest[cut] != ' ' {
			cut--
		}
		if cut == 0 {
			lines, rest = append(lines, string(rest[:width])), rest[width:]
		} else {
			lines, rest = append(lines, string(rest[:cut])), rest[cut+1:]
		}
	}
	return append(lines, string(rest))
}
