// Package report writes the results of studies for a terminal, as Markdown and as files.
// Text that comes from users stays text in each form.
package report

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
)

// Table is a header row followed by rows of cells. A column whose header is "" is left out.
type Table [][]any

// If returns text if it is shown, and "" otherwise.
func If(shown bool, text string) string {
	if shown {
		return text
	}
	return ""
}

func (t Table) cells(format func(any) string) [][]string {
	rows := make([][]string, len(t))
	for i, row := range t {
		for column, value := range row {
			if t[0][column] != "" {
				rows[i] = append(rows[i], format(value))
			}
		}
	}
	return rows
}

// Printable replaces control characters, which could break a line or steer a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// Count returns a number with its noun, as in "1 run" and "2 runs".
func Count(n int, noun string) string { return fmt.Sprint(n, " ", noun, If(n != 1, "s")) }

// Notes are the remarks that go with a result.
type Notes []string

// Add appends a formatted note.
func (n *Notes) Add(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

// Page is a document, for a terminal or as Markdown.
type Page struct {
	Markdown bool
	blocks   []string
}

func (p *Page) String() string { return strings.Join(p.blocks, "\n") }

var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|~&$#@:]")

func (p *Page) escape(value any) string {
	text := Printable(fmt.Sprint(value))
	if !p.Markdown {
		return text
	}
	// A colon before a space can start neither a link nor an emoji.
	return strings.NewReplacer("www.", `www\.`, `\: `, ": ").Replace(markup.ReplaceAllString(text, `\$0`))
}

// add appends a block of lines, each with a prefix. It drops empty lines.
func (p *Page) add(prefix string, lines ...string) {
	var block strings.Builder
	for _, line := range lines {
		block.WriteString(If(line != "", prefix+p.escape(line)+"\n"))
	}
	if block.Len() > 0 {
		p.blocks = append(p.blocks, block.String())
	}
}

// Heading starts a section at a level from 1.
func (p *Page) Heading(level int, text string) {
	p.add(If(p.Markdown, strings.Repeat("#", level)+" "), text)
}

// Text adds a paragraph.
func (p *Page) Text(lines ...string) { p.add("", lines...) }

// Notes adds a list of notes.
func (p *Page) Notes(notes []string) { p.add(cmp.Or(If(p.Markdown, "- "), "note: "), notes...) }

// Image links to a picture. A terminal leaves it out.
func (p *Page) Image(description, file string) {
	if p.Markdown {
		p.blocks = append(p.blocks, fmt.Sprintf("![%s](%s)\n", description, file))
	}
}

// Table adds a table, unless it has only its header.
func (p *Page) Table(t Table) {
	if len(t) < 2 {
		return
	}
	var block strings.Builder
	if rows := t.cells(p.escape); p.Markdown {
		for _, row := range slices.Insert(rows, 1, slices.Repeat([]string{"---"}, len(rows[0]))) {
			fmt.Fprintf(&block, "| %s |\n", strings.Join(row, " | "))
		}
	} else {
		columns := tabwriter.NewWriter(&block, 0, 0, 3, ' ', 0)
		for _, row := range rows {
			fmt.Fprintln(columns, strings.Join(row, "\t"))
		}
		_ = columns.Flush() // A strings.Builder never fails.
	}
	p.blocks = append(p.blocks, block.String())
}

// Folder writes the files of a report. It does nothing after its first error.
type Folder struct {
	Dir string
	// Files lists the paths that were written.
	Files []string
	Err   error
}

func (f *Folder) save(name string, write func(path string) error) {
	if f.Err != nil {
		return
	}
	path := filepath.Join(f.Dir, name)
	if f.Err = write(path); f.Err == nil {
		f.Files = append(f.Files, path)
	}
}

// Text writes a text file.
func (f *Folder) Text(name, text string) {
	f.save(name, func(path string) error { return atomicfile.WriteBytes(path, []byte(text)) })
}

// Chart writes a chart as stem.png and stem.pdf.
func (f *Folder) Chart(stem string, chart interface{ Save(path string) error }) {
	f.save(stem+".png", chart.Save)
	f.save(stem+".pdf", chart.Save)
}

// CSV writes a table. A nil *float64 is an empty cell.
func (f *Folder) CSV(name string, t Table) {
	f.save(name, func(path string) error {
		return atomicfile.Write(path, func(w io.Writer) error { return csv.NewWriter(w).WriteAll(t.cells(csvCell)) })
	})
}

// csvCell puts an apostrophe before text that a spreadsheet would take for a formula.
func csvCell(value any) string {
	switch value := value.(type) {
	case string:
		value = Printable(value)
		return If(strings.IndexAny(strings.TrimSpace(value), "=+-@") == 0, "'") + value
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
