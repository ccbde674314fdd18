// Package report shows a result as text, Markdown, JUnit XML or one HTML page.
// It reads nothing but the result, and decides no verdict.
package report

import "github.com/leasesoak/leasesoak/internal/result"

// section is one titled part of a report, in a form that every format can show.
// All its texts are raw: each format makes them harmless in its own way.
type section struct {
	Title string
	Notes []string
	// Figures appear on the page alone.
	Figures []figure
	Table   *table
	// Remarks follow the table.
	Remarks []string
	// Command is a line to copy, so it is never wrapped.
	Command string
	Parts   []section
	// Folded parts show only their title on the page, until they are opened.
	Folded bool
}

type table struct {
	Columns []column
	Rows    [][]cell
}

type column struct {
	Name    string
	Numeric bool
}

type cell struct {
	Text string
	Tone tone
}

// tone is whether a text is good or bad news. Its values are the page's classes.
type tone string

const (
	good     tone = "good"
	bad      tone = "bad"
	doubtful tone = "doubtful"
	faint    tone = "faint"
)

// depth is how much a report says.
type depth bool

const (
	brief depth = false
	full  depth = true
)

// sections lists a report's parts in order. A new part needs one function here;
// it returns the zero section when the result has nothing for it.
func sections(r *result.Result, d depth) []section {
	var present []section
	for _, build := range []func(*result.Result, depth) section{
		capacity, invariants, hazards, jobs, thresholds, witnesses, script, reproducer, hunt, latencies, overTimeSection, trends,
		incidents, answers, wireFaults, assumptions, evidence,
	} {
		if s := build(r, d); !s.empty() {
			present = append(present, s)
		}
	}
	return present
}

func (s section) empty() bool {
	return len(s.Notes)+len(s.Figures)+len(s.Remarks)+len(s.Parts) == 0 && s.Table == nil && s.Command == ""
}

// newTable returns nil when there are no rows. It drops the columns in which
// every cell is blank.
func newTable(columns []column, rows [][]cell) *table {
	if len(rows) == 0 {
		return nil
	}
	t := &table{Rows: make([][]cell, len(rows))}
	for i, heading := range columns {
		used := false
		for _, row := range rows {
			used = used || row[i].Text != ""
		}
		if !used {
			continue
		}
		t.Columns = append(t.Columns, heading)
		for j, row := range rows {
			t.Rows[j] = append(t.Rows[j], row[i])
		}
	}
	return t
}

func words(name string) column   { return column{Name: name} }
func numbers(name string) column { return column{Name: name, Numeric: true} }
func say(text string) cell       { return cell{Text: text} }

func verdictTone(v result.Verdict) tone {
	return [...]tone{result.Inconclusive: doubtful, result.Pass: good, result.Fail: bad}[v]
}
