// Package table reads chosen columns of a CSV or Parquet file.
package table

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
)

// Is reports whether a file's name is that of a table.
func Is(path string) bool {
	return slices.Contains([]string{".csv", ".tsv", ".txt", ".parquet", ".pq"}, extension(path))
}

func extension(path string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz"))
}

// A Picker returns a column to fill for each name of a header, or nil to pass that one over. It may be asked
// about several lines, and the one that it last accepts is the header.
type Picker func(header []string) ([]*Column, error)

// Table is the rows of the columns that were picked.
type Table struct {
	// Lines has the line of each row in a CSV file, and otherwise its number from 1. Unit is "line" or "row".
	Lines []int32
	Unit  string

	columns []*Column
}

// Read fills the columns that pick chooses. Its errors follow the file's name.
func Read(ctx context.Context, path string, pick Picker) (*Table, error) {
	t, read := &Table{}, (*Table).readCSV
	if ext := extension(path); ext == ".parquet" || ext == ".pq" {
		read = (*Table).readParquet
	}
	if err := read(t, ctx, path, pick); err != nil {
		return nil, err
	} else if len(t.Lines) == 0 {
		return nil, fmt.Errorf("has a header, but no rows")
	}
	return t, nil
}

// Errorf returns an error that names a cell and its place. The rest of the sentence follows those.
func (t *Table) Errorf(c *Column, row int, format string, args ...any) error {
	value := "no value"
	if label := c.Label(row); label != "" {
		value = fmt.Sprintf("%.60q", label)
	}
	return fmt.Errorf("has %s in %s %d of the column %s%s", value, t.Unit, t.Lines[row], c.Name, fmt.Sprintf(format, args...))
}

// checkRoom refuses a table that has outgrown the memory. The episodes that are made of it need as much again.
func (t *Table) checkRoom(ctx context.Context, rows int) error {
	const bytesPerCell = 24
	cells := 1
	for _, c := range t.columns {
		if c != nil {
			cells += max(c.Width, 1)
		}
	}
	if rows > math.MaxInt32 {
		return fmt.Errorf("has over %d rows; keep fewer", math.MaxInt32)
	} else if err := sysmem.Fit(bytesPerCell*float64(cells)*float64(rows), "the table", "keep fewer rows or columns"); err != nil {
		return fmt.Errorf("is too large: %w", err)
	}
	return context.Cause(ctx)
}

// Column has a cell for each row: a number, a list of numbers or a text.
type Column struct {
	Name string
	// KeepText makes every cell a text, as an id needs.
	KeepText bool
	// Width is the count of numbers in a cell. Numbers has those of all cells, and NaN for a cell that has none.
	Width   int
	Numbers []float64
	// Texts are the distinct ones. HasNumbers means that some cell is not among them.
	Texts      []string
	HasNumbers bool

	rows  int
	codes []int32 // A row's is 1 + the index of its text, or 0. It ends with the last row that has one.
	known map[string]int32
}

// Label returns a cell as text, or its first number if it has several.
func (c *Column) Label(row int) string {
	if row < len(c.codes) && c.codes[row] > 0 {
		return c.Texts[c.codes[row]-1]
	}
	return strconv.FormatFloat(c.Numbers[row*c.Width], 'f', -1, 64)
}

// Cell returns the numbers of a row, or nil if it has a text.
func (c *Column) Cell(row int) []float64 {
	if row < len(c.codes) && c.codes[row] > 0 {
		return nil
	}
	return c.Numbers[row*c.Width:][:c.Width]
}

var missingWords = strings.Fields("na n/a #n/a <na> nan null none nil \\n - ?")

// IsMissing reports whether a text is one of the ways to write that a number is not known.
func IsMissing(text string) bool {
	return text == "" || slices.Contains(missingWords, strings.ToLower(text))
}

func (c *Column) addText(text string) {
	text = norm.NFC.String(text)
	code, ok := c.known[text]
	if !ok {
		if c.known == nil {
			c.known = map[string]int32{}
		}
		text, code = strings.Clone(text), int32(len(c.Texts)+1)
		c.Texts, c.known[text] = append(c.Texts, text), code
	}
	c.codes = append(append(c.codes, make([]int32, c.rows-len(c.codes))...), code)
	c.Width, c.rows = max(c.Width, 1), c.rows+1
	for range c.Width {
		c.Numbers = append(c.Numbers, math.NaN())
	}
}

// addNumbers takes a cell of another width, or with a number that is not finite, for a text. It is refused where it is used.
func (c *Column) addNumbers(numbers ...float64) {
	if i := slices.IndexFunc(numbers, func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }); i >= 0 {
		c.addText(fmt.Sprint(numbers[i]))
		return
	}
	if len(numbers) == 0 {
		c.addText("")
		return
	}
	if !c.HasNumbers {
		c.Width, c.HasNumbers, c.Numbers = len(numbers), true, slices.Repeat([]float64{math.NaN()}, c.rows*len(numbers))
	}
	if len(numbers) != c.Width {
		c.addText(fmt.Sprintf("%d numbers, not %d", len(numbers), c.Width))
		return
	}
	c.Numbers, c.rows = append(c.Numbers, numbers...), c.rows+1
}

// listSeparators part the numbers of a list as Python, NumPy or JSON writes one.
var listSeparators = regexp.MustCompile(`[\s,()\[\]]+`)

// addCell takes a cell that was stored as text.
func (c *Column) addCell(text string) {
	if c.KeepText {
		c.addText(text)
	} else if x, ok := parseNumber(text); ok {
		c.addNumbers(x)
	} else if list, ok := parseList(text); ok {
		c.addNumbers(list...)
	} else {
		c.addText(text)
	}
}

func parseNumber(text string) (float64, bool) {
	if x, err := strconv.ParseFloat(strings.Replace(text, "−", "-", 1), 64); err == nil {
		return x, !math.IsNaN(x) && !math.IsInf(x, 0)
	} else if strings.EqualFold(text, "true") {
		return 1, true
	}
	return 0, strings.EqualFold(text, "false")
}

// parseList leaves out a single number in parentheses, which is how accountants write a negative one.
func parseList(text string) (list []float64, ok bool) {
	if !strings.HasPrefix(text, "[") && (!strings.HasPrefix(text, "(") || !strings.Contains(text, ", ")) {
		return nil, false
	}
	for item := range strings.FieldsSeq(listSeparators.ReplaceAllString(text, " ")) {
		x, ok := parseNumber(item)
		if !ok {
			return nil, false
		}
		list = append(list, x)
	}
	return list, true
}
