package report

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/leasesoak/leasesoak/internal/result"
)

// Markdown writes the summary for a pull request.
func Markdown(w io.Writer, r *result.Result) error { return describe(r, brief).markdown(w) }

type markdown struct{ strings.Builder }

func (d document) markdown(w io.Writer) error {
	var m markdown
	fmt.Fprintf(&m, "## %s leasesoak: %s\n\n", map[tone]string{good: "✅", bad: "❌", doubtful: "⚠️"}[d.Verdict.Tone], d.Verdict.Text)
	for _, reason := range d.Reasons {
		fmt.Fprintf(&m, "- %s\n", literal(reason))
	}
	m.paragraph(d.Subject)
	for _, s := range d.Sections {
		m.section(s, "###")
	}
	_, err := io.WriteString(w, m.String())
	return err
}

func (m *markdown) paragraph(text string) { fmt.Fprintf(m, "\n%s\n", literal(text)) }

func (m *markdown) section(s section, heading string) {
	fmt.Fprintf(m, "\n%s %s\n", heading, literal(s.Title))
	for _, note := range s.Notes {
		m.paragraph(note)
	}
	if s.Table != nil {
		m.table(s.Table)
	}
	for _, remark := range s.Remarks {
		m.paragraph(remark)
	}
	if s.Command != "" {
		// No text can close an indented block, as it could a fence.
		fmt.Fprintf(m, "\n    %s\n", Plain(s.Command))
	}
	for _, part := range s.Parts {
		m.section(part, heading+"#")
	}
}

func (m *markdown) table(t *table) {
	var headings, rules string
	for _, heading := range t.Columns {
		headings += " " + heading.Name + " |"
		rules += map[bool]string{true: "--:|", false: "---|"}[heading.Numeric]
	}
	fmt.Fprintf(m, "\n|%s\n|%s\n", headings, rules)
	for _, row := range t.Rows {
		for _, c := range row {
			text := literal(c.Text)
			if c.Tone == bad {
				text = "**" + text + "**"
			}
			fmt.Fprintf(m, "| %s ", text)
		}
		m.WriteString("|\n")
	}
}

var (
	markup = regexp.MustCompile("[\\\\`*\\[\\]<>|~&#$]|\\b_+|_+\\b|^[-+]")
	// A forge links addresses, people and issues even when they are escaped, but
	// not across a word joiner.
	unlinked = strings.NewReplacer("://", ":\u2060//", "www.", "www\u2060.", "@", "@\u2060", "#", "#\u2060")
)

// literal makes text show as it is.
func literal(text string) string {
	return unlinked.Replace(markup.ReplaceAllStringFunc(strings.TrimSpace(clip(text)), func(marks string) string {
		return `\` + strings.Join(strings.Split(marks, ""), `\`)
	}))
}
