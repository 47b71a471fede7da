package table

import (
	"bufio"
	"bytes"
	"cmp"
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

	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

const (
	delimiters = ",;\t| "
	// The header is among a file's first records and bytes. Titles and comments may come before it.
	headRecords, headBytes = 50, 1 << 20
	// A batch of this many cells stays in the cache while its columns are parsed.
	batchCells = 1 << 15
	checkEvery = 1 << 16 // rows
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
	text := bufio.NewReaderSize(source, headBytes)
	if first, _ := text.Peek(1); len(first) > 0 && first[0] >= 0xEF { // Each byte order mark begins so.
		text = bufio.NewReaderSize(transform.NewReader(text, unicode.BOMOverride(transform.Nop)), headBytes)
	}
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
			shown := slices.Clone(names)
			for i, name := range names {
				shown[i] = validUTF8(name)
			}
			columns, err := pick(shown)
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
		if cell != "" && (!isGraphicASCII(cell[0]) || !isGraphicASCII(cell[len(cell)-1])) {
			cells[i] = strings.Trim(strings.TrimSpace(cell), "\ufeff\x1a")
		}
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

func isGraphicASCII(b byte) bool { return ' ' < b && b <= '~' }

// readRows splits a batch of records into cells while the columns parse the batch before.
func (t *Table) readRows(ctx context.Context, r *csv.Reader, h header) (err error) {
	for range h.above + 1 {
		_, _ = r.Read() // A title need not be well formed.
	}
	r.ReuseRecord = true
	var parsing errgroup.Group
	var cells, spare []string
	marks, nextCheck := make([]decimalMarks, len(t.columns)), checkEvery
	for ; ; cells, spare = spare, cells {
		first := len(t.Lines)
		cells, err = t.readBatch(r, h, cells[:0])
		if _ = parsing.Wait(); err != nil {
			return err
		} else if len(cells) == 0 {
			return checkMarks(marks)
		}
		if len(t.Lines) >= nextCheck {
			if err := t.checkRoom(ctx, max(int(t.Lines[first]), len(t.Lines))); err != nil {
				return err
			}
			nextCheck += checkEvery
		}
		batch, lines := cells, t.Lines[first:]
		parsing.Go(func() error {
			return t.eachColumn(func(i int, c *Column) error {
				c.reserve(len(lines))
				for row, line := range lines {
					cell := batch[row*len(h.names)+i]
					if !c.KeepText {
						cell = marks[i].withPoint(cell, line)
					}
					c.addCell(cell)
				}
				return nil
			})
		})
	}
}

// readBatch appends the cells of some more rows, and their lines to the table's. It adds none at the end of the file.
func (t *Table) readBatch(r *csv.Reader, h header, batch []string) ([]string, error) {
	for len(batch) < batchCells {
		record, err := r.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("cannot be read as CSV: %w", err)
		}
		line, _ := r.FieldPos(0)
		cells := trim(record)
		if len(cells) == 0 || slices.Equal(cells, h.names) { // Files that were joined repeat the header.
			continue
		} else if len(cells) > len(h.names) || len(record) < len(h.names) {
			return nil, fmt.Errorf("has %d cells in line %d, but %d names in its header; give every row a cell for each, and put quotes around a cell that holds %q",
				len(record), line, len(h.names), h.delimiter)
		}
		batch, t.Lines = append(batch, record[:len(h.names)]...), append(t.Lines, int32(line))
	}
	return batch, nil
}

// decimalMarks finds out whether a column's commas are decimal marks. It keeps the first cell of each kind.
type decimalMarks struct {
	comma, point example
	// certain means that some comma cannot be one that groups thousands.
	certain bool
}

// example is a cell and its line, which is 0 if there is no such cell.
type example struct {
	cell string
	line int32
}

func (e example) String() string { return fmt.Sprintf("%q in line %d", e.cell, e.line) }

func earlier(a, b example) example {
	if a.line == 0 || b.line != 0 && b.line < a.line {
		return b
	}
	return a
}

var (
	commaNumber   = regexp.MustCompile(`^[-+−]?\d*,\d+([eE][-+]?\d+)?$`)
	groupedNumber = regexp.MustCompile(`^[-+−]?[1-9]\d{0,2},\d{3}$`)
)

// withPoint returns a cell with a point in place of a decimal comma.
func (m *decimalMarks) withPoint(cell string, line int32) string {
	if strings.IndexByte(cell, ',') >= 0 && cell[0] != '[' && commaNumber.MatchString(cell) {
		m.comma, m.certain = cmp.Or(m.comma, example{cell, line}), m.certain || !groupedNumber.MatchString(cell)
		return strings.Replace(cell, ",", ".", 1)
	}
	if m.point.line == 0 && strings.IndexByte(cell, '.') >= 0 {
		if _, ok := parseNumber(cell); ok {
			m.point = example{cell, line}
		}
	}
	return cell
}

// checkMarks refuses a file whose columns together leave the meaning of a comma open.
func checkMarks(columns []decimalMarks) error {
	const fix = "save the numbers with one kind of decimal mark, and no separator of thousands"
	var m decimalMarks
	for _, c := range columns {
		m = decimalMarks{earlier(m.comma, c.comma), earlier(m.point, c.point), m.certain || c.certain}
	}
	if m.comma.line > 0 && m.point.line > 0 {
		return fmt.Errorf("has both %s and %s; %s", m.comma, m.point, fix)
	} else if m.comma.line > 0 && !m.certain {
		return fmt.Errorf("has %s, whose comma may be a decimal mark or may group thousands; %s", m.comma, fix)
	}
	return nil
}
