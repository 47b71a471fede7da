package table

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

const (
	delimiters = ",;\t| "
	// The header is among a file's first records and bytes. Titles and comments may come before it.
	headRecords, headBytes = 50, 1 << 20
	checkEvery             = 1 << 16
)

func (t *Table) readCSV(ctx context.Context, path string, pick Picker) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	defer file.Close()
	var source io.Reader = file
	if strings.HasSuffix(strings.ToLower(path), ".gz") {
		if source, err = gzip.NewReader(file); err != nil {
			return fmt.Errorf("cannot be read: %w", err)
		}
	}
	text := bufio.NewReaderSize(transform.NewReader(source, unicode.BOMOverride(unicode.UTF8.NewDecoder())), headBytes)
	head, _ := text.Peek(headBytes) // Reading the rows reports any failure.
	if source = text; !bytes.Contains(head, []byte("\n")) {
		head, source = bytes.ReplaceAll(head, []byte("\r"), []byte("\n")), transform.NewReader(text, oldMacLines)
	}
	h, err := findHeader(head, pick)
	if err != nil {
		return err
	}
	t.Unit, t.columns = "line", h.columns
	return t.readRows(ctx, newReader(source, h.delimiter), h)
}

var oldMacLines = runes.Map(func(r rune) rune {
	if r == '\r' {
		return '\n'
	}
	return r
})

func newReader(text io.Reader, delimiter rune) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = delimiter, -1, delimiter != '\t'
	return r
}

type header struct {
	delimiter rune
	// above counts the records before it.
	above   int
	names   []string
	columns []*Column
}

// findHeader returns the first record that pick accepts, with any delimiter. If there is
// none, it returns what pick says of the likeliest: the first of those with the most names.
func findHeader(head []byte, pick Picker) (header, error) {
	refusal, most := errors.New("is empty"), 0
	for _, delimiter := range delimiters {
		r := newReader(bytes.NewReader(head), delimiter)
		for above := range headRecords {
			names, err := r.Read()
			if names = cleanHeader(names); err != nil || len(names) == 0 {
				continue
			}
			columns, err := pick(names)
			if err == nil {
				return header{delimiter, above, names, columns}, nil
			} else if len(names) > most && (delimiter != ' ' || most < 2) {
				refusal, most = err, len(names)
			}
		}
	}
	return header{}, refusal
}

// cleanHeader also drops the mark that numpy.savetxt puts before a header.
func cleanHeader(names []string) []string {
	if names = trim(names); len(names) > 0 {
		names[0] = strings.TrimPrefix(names[0], "# ")
	}
	return names
}

// trim removes the spaces around cells, and the empty cells at the end.
func trim(cells []string) []string {
	for i, cell := range cells {
		cells[i] = strings.Trim(strings.TrimSpace(cell), "\ufeff\x1a")
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

func (t *Table) readRows(ctx context.Context, r *csv.Reader, h header) error {
	for range h.above + 1 {
		_, _ = r.Read() // A title need not be well formed.
	}
	var marks decimalMarks
	for r.ReuseRecord = true; ; {
		record, err := r.Read()
		if errors.Is(err, io.EOF) {
			return marks.check()
		} else if err != nil {
			return fmt.Errorf("cannot be read as CSV: %w", err)
		}
		line, _ := r.FieldPos(0)
		cells := trim(record)
		if len(cells) == 0 || slices.Equal(cells, h.names) { // Files that were joined repeat the header.
			continue
		} else if len(cells) > len(h.names) || len(record) < len(h.names) {
			return fmt.Errorf("has %d cells in line %d, but %d names in its header; give every row a cell for each, and put quotes around a cell that holds %q",
				len(record), line, len(h.names), h.delimiter)
		}
		for i, c := range t.columns {
			if c != nil && c.KeepText {
				c.addCell(record[i])
			} else if c != nil {
				c.addCell(marks.withPoint(record[i], line))
			}
		}
		if t.Lines = append(t.Lines, int32(line)); len(t.Lines)%checkEvery == 0 {
			if err := t.checkRoom(ctx, max(line, len(t.Lines))); err != nil {
				return err
			}
		}
	}
}

// decimalMarks finds out whether a file's commas are decimal marks. It keeps the first cell of each kind, with its line.
type decimalMarks struct {
	comma, point string
	// certain means that some comma cannot be one that groups thousands.
	certain bool
}

var (
	commaNumber   = regexp.MustCompile(`^[-+−]?\d*,\d+([eE][-+]?\d+)?$`)
	groupedNumber = regexp.MustCompile(`^[-+−]?[1-9]\d{0,2},\d{3}$`)
)

// withPoint returns a cell with a point in place of a decimal comma.
func (m *decimalMarks) withPoint(cell string, line int) string {
	if strings.Contains(cell, ",") && commaNumber.MatchString(cell) {
		if m.certain = m.certain || !groupedNumber.MatchString(cell); m.comma == "" {
			m.comma = fmt.Sprintf("%q in line %d", cell, line)
		}
		return strings.Replace(cell, ",", ".", 1)
	}
	if m.point == "" && strings.Contains(cell, ".") {
		if _, ok := parseNumber(cell); ok {
			m.point = fmt.Sprintf("%q in line %d", cell, line)
		}
	}
	return cell
}

func (m *decimalMarks) check() error {
	const fix = "save the numbers with one kind of decimal mark, and no separator of thousands"
	if m.comma != "" && m.point != "" {
		return fmt.Errorf("has both %s and %s; %s", m.comma, m.point, fix)
	} else if m.comma != "" && !m.certain {
		return fmt.Errorf("has %s, whose comma may be a decimal mark or may group thousands; %s", m.comma, fix)
	}
	return nil
}
