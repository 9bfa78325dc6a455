package main

import (
	"fmt"
	"slices"
	"strings"
)

// A table is written as Markdown, without the rows in which nothing was measured.
type table struct {
	titles []string
	rows   []string
}

func newTable(titles ...string) *table { return &table{titles: titles} }

func (t *table) add(label string, figures ...series) {
	cells := make([]string, len(figures))
	for i, figure := range figures {
		cells[i] = figure.String()
	}
	t.addText(label, cells...)
}

func (t *table) addText(label string, cells ...string) {
	if slices.ContainsFunc(cells, func(cell string) bool { return cell != unmeasured && cell != "" }) {
		t.rows = append(t.rows, row(append([]string{label}, cells...)))
	}
}

func row(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// section returns a heading with its tables, or nothing if all are empty.
func section(heading string, tables ...*table) string {
	var text strings.Builder
	for _, t := range tables {
		if len(t.rows) > 0 {
			fmt.Fprint(&text, "\n", row(t.titles), row(slices.Repeat([]string{"---"}, len(t.titles))), strings.Join(t.rows, ""))
		}
	}
	if text.Len() == 0 {
		return ""
	}
	return fmt.Sprintf("\n## %s\n%s", heading, &text)
}
