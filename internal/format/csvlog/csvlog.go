// Package csvlog reads a log of numbers in CSV, such as a run's metrics.csv or a
// Stable-Baselines3 monitor.csv, even after a spreadsheet has saved it or a kill has cut it short.
package csvlog

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadText returns a file as UTF-8. It follows and drops a byte order mark.
func ReadText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return data, err
}

// Table is the content of a log. A log that has only just begun has no header.
type Table struct {
	// Preamble holds the lines above the header.
	Preamble []string
	Header   []string
	// Rows leaves out blank rows. A row may be shorter than the header.
	Rows [][]string

	path     string
	required []string
	lines    []int // the line at which each row begins
}

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// Read reads the log at path. Its header is the first line that names all the required columns.
// A last line with no line end is dropped if it is incomplete, and always if the log is still live.
func Read(path string, live bool, required ...string) (*Table, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	text = []byte(lineEnds.Replace(string(text)))
	if live {
		text = text[:bytes.LastIndexByte(text, '\n')+1]
	}
	t := &Table{path: path, required: required}
	for line := range bytes.Lines(text) {
		names, _ := newReader(line).Read() // A blank line has no names.
		if !slices.ContainsFunc(required, func(name string) bool { return index(names, name) < 0 }) {
			return t, t.parse(text)
		}
		t.Preamble, text = append(t.Preamble, strings.TrimSpace(string(line))), text[len(line):]
	}
	if slices.ContainsFunc(t.Preamble, filled) {
		return nil, fmt.Errorf("%s has no header with the columns %s; it must be comma-separated, as it was written", path, strings.Join(required, ","))
	}
	return t, nil
}

func newReader(text []byte) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.FieldsPerRecord, reader.LazyQuotes = -1, true
	return reader
}

func filled(cell string) bool { return strings.TrimSpace(cell) != "" }

func index(header []string, name string) int {
	if i := slices.Index(header, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(header, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), name) })
}

// parse reads the header and the rows.
func (t *Table) parse(text []byte) error {
	reader := newReader(text)
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", t.path, err)
		}
		line, _ := reader.FieldPos(0)
		line += len(t.Preamble)
		unended := reader.InputOffset() == int64(len(text)) && !bytes.HasSuffix(text, []byte("\n"))
		switch {
		case t.Header == nil:
			t.Header = cells
		case !slices.ContainsFunc(cells, filled), unended && t.isTorn(cells):
		case len(cells) > len(t.Header) && slices.ContainsFunc(cells[len(t.Header):], filled):
			return fmt.Errorf("%s, line %d: it has %d cells, and the header %d; write numbers without commas", t.path, line, len(cells), len(t.Header))
		default:
			t.Rows, t.lines = append(t.Rows, cells), append(t.lines, line)
		}
	}
}

// isTorn reports whether a row ends before the header does, or within a number.
func (t *Table) isTorn(cells []string) bool {
	if len(cells) != len(t.Header) {
		return true
	}
	last := strings.TrimSpace(cells[len(cells)-1])
	_, errNow := strconv.ParseFloat(last, 64)
	_, errLonger := strconv.ParseFloat(last+"0", 64)
	return errNow != nil && errLonger == nil && (last != "" || t.isRequired(t.Header[len(cells)-1]))
}

func (t *Table) isRequired(name string) bool { return index(t.required, strings.TrimSpace(name)) >= 0 }

// Texts returns a column's cell in each row. The cells of an absent column are empty.
func (t *Table) Texts(name string) []string {
	column, texts := index(t.Header, name), make([]string, len(t.Rows))
	for i, cells := range t.Rows {
		if column >= 0 && column < len(cells) {
			texts[i] = strings.TrimSpace(cells[column])
		}
	}
	return texts
}

// Numbers returns a column's number in each row. An empty cell reads as NaN, unless the column is required.
func (t *Table) Numbers(name string) ([]float64, error) { return t.numbers(name, math.Inf(1)) }

// Finite is [Table.Numbers] for a column whose numbers must fit a float32.
func (t *Table) Finite(name string) ([]float64, error) { return t.numbers(name, math.MaxFloat32) }

func (t *Table) numbers(name string, limit float64) ([]float64, error) {
	values, required := make([]float64, len(t.Rows)), t.isRequired(name)
	for i, cell := range t.Texts(name) {
		x, err := strconv.ParseFloat(cell, 64)
		if cell == "" {
			x, err = math.NaN(), nil
		}
		if err != nil || math.Abs(x) > limit || required && math.IsNaN(x) {
			return nil, fmt.Errorf("%s, line %d: %s is %.40q; it must be a plain finite number, such as -1234.5", t.path, t.lines[i], name, cell)
		}
		values[i] = x
	}
	return values, nil
}

// Series returns the numbers of two columns, in the rows that have a y.
func (t *Table) Series(x, y string) (xs, ys []float64, err error) {
	allX, errX := t.Numbers(x)
	allY, errY := t.Numbers(y)
	for i := range min(len(allX), len(allY)) {
		if !math.IsNaN(allY[i]) {
			xs, ys = append(xs, allX[i]), append(ys, allY[i])
		}
	}
	return xs, ys, errors.Join(errX, errY)
}
