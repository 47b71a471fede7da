// Package tables writes rows of cells for a terminal, Markdown and spreadsheets.
// The first row is the header. Users' text stays text in each.
package tables

import (
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
)

// Printable keeps a name on its line, and from steering a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|~&$#@:]")

// Escape returns Markdown that shows text as it is.
func Escape(text string) string {
	return strings.ReplaceAll(markup.ReplaceAllString(Printable(text), `\$0`), "www.", `www\.`)
}

// Text aligns the columns for a terminal.
func Text(rows [][]string) string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(columns, strings.Join(spell(row, Printable), "\t"))
	}
	_ = columns.Flush() // a strings.Builder never fails
	return out.String()
}

// Markdown returns the rows as a table.
func Markdown(rows [][]string) string {
	var out strings.Builder
	for _, row := range slices.Concat(rows[:1], [][]string{slices.Repeat([]string{"---"}, len(rows[0]))}, rows[1:]) {
		fmt.Fprintf(&out, "| %s |\n", strings.Join(spell(row, Escape), " | "))
	}
	return out.String()
}

// SaveCSV writes as many cells of each row as the header has. A nil *float64 is an empty cell.
func SaveCSV(path string, rows [][]any) error {
	cells := make([][]string, len(rows))
	for i, row := range rows {
		cells[i] = spell(row[:len(rows[0])], csvCell)
	}
	return atomicfile.Write(path, func(w io.Writer) error { return csv.NewWriter(w).WriteAll(cells) })
}

// csvCell puts an apostrophe before text that a spreadsheet would take for a formula.
func csvCell(value any) string {
	switch value := value.(type) {
	case string:
		if value = Printable(value); strings.IndexAny(strings.TrimSpace(value), "=+-@") == 0 {
			return "'" + value
		}
		return value
	case *float64:
		if value == nil {
			return ""
		}
		return csvCell(*value)
	case float64:
		return fmt.Sprintf("%.10g", value)
	}
	return fmt.Sprint(value)
}

func spell[T any](row []T, cell func(T) string) []string {
	cells := make([]string, len(row))
	for i, value := range row {
		cells[i] = cell(value)
	}
	return cells
}
