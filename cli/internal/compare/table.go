package compare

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

func readText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return data, err
}

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// layout tells which columns of a CSV log to read.
type layout struct {
	// Every row has a number in the required columns. The others may be absent
	// or empty, and then read as NaN.
	required, optional []string
	// flags hold Python's truth values, and read as 1, 0 or, for all else, NaN.
	flags []string
	// live means that a last line with no line end may be cut anywhere.
	live bool
}

// read returns the lines above the header, and each row's numbers in the order of the layout.
func (l layout) read(path string) (preamble []string, rows [][]float64, err error) {
	text, err := readText(path)
	if err != nil {
		return nil, nil, err
	}
	text = []byte(lineEnds.Replace(string(text)))
	ended := bytes.HasSuffix(text, []byte("\n"))
	if l.live {
		text, ended = text[:bytes.LastIndexByte(text, '\n')+1], true
	}
	for line := range bytes.Lines(text) {
		if l.isHeader(string(line)) {
			break
		}
		preamble, text = append(preamble, strings.TrimSpace(string(line))), text[len(line):]
	}
	if len(text) == 0 {
		if strings.Join(preamble, "") == "" { // a run that has only just started
			return nil, nil, nil
		}
		return nil, nil, fmt.Errorf("%s has no header with the columns %s; it must be comma-separated, as it was written",
			path, strings.Join(l.required, ","))
	}

	reader := csv.NewReader(bytes.NewReader(text))
	reader.FieldsPerRecord, reader.LazyQuotes, reader.ReuseRecord = -1, true, true
	header, err := reader.Read() // a quoted name may go on over more lines
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	header = collect(header, columnName)
	names := slices.Concat(l.required, l.optional, l.flags)
	columns := collect(names, func(name string) int { return slices.Index(header, name) })
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return preamble, rows, nil
		} else if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", path, err)
		}
		if !slices.ContainsFunc(cells, filled) {
			continue
		}
		row, err := l.parseRow(cells, names, columns)
		if len(cells) > len(header) && slices.ContainsFunc(cells[len(header):], filled) {
			err = fmt.Errorf("it has %d cells, and the header %d; write numbers without commas", len(cells), len(header))
		}
		if torn := !ended && reader.InputOffset() == int64(len(text)); err != nil && torn {
			return preamble, rows, nil
		} else if err != nil {
			line, _ := reader.FieldPos(0)
			return nil, nil, fmt.Errorf("%s, line %d: %w", path, len(preamble)+line, err)
		}
		rows = append(rows, row)
	}
}

func filled(cell string) bool { return strings.TrimSpace(cell) != "" }

func splitLine(line string) []string {
	reader := csv.NewReader(strings.NewReader(line))
	reader.LazyQuotes = true
	cells, _ := reader.Read() // a blank line has none
	return cells
}

func columnName(cell string) string { return strings.ToLower(strings.TrimSpace(cell)) }

func (l layout) isHeader(line string) bool {
	names := collect(splitLine(line), columnName)
	return !slices.ContainsFunc(l.required, func(name string) bool { return !slices.Contains(names, name) })
}

func (l layout) parseRow(cells, names []string, columns []int) ([]float64, error) {
	row := make([]float64, len(columns))
	for i, column := range columns {
		cell := ""
		if column >= 0 && column < len(cells) {
			cell = strings.TrimSpace(cells[column])
		}
		x, err := strconv.ParseFloat(cell, 64)
		switch {
		case i >= len(l.required)+len(l.optional):
			x = parseFlag(cell)
		case i >= len(l.required) && (cell == "" || math.IsNaN(x)):
			x = math.NaN()
		case err != nil || !(math.Abs(x) <= math.MaxFloat32):
			return nil, fmt.Errorf("%s is %.40q; it must be a plain finite number, such as -1234.5", names[i], cell)
		}
		row[i] = x
	}
	return row, nil
}

// parseFlag also takes what a NumPy array of one element prints as.
func parseFlag(cell string) float64 {
	switch strings.ToLower(strings.Trim(cell, "[] ")) {
	case "true", "1", "1.", "1.0":
		return 1
	case "false", "0", "0.", "0.0":
		return 0
	}
	return math.NaN()
}
