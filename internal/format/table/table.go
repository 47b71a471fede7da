// Package table reads chosen columns of a CSV or Parquet file.
package table

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"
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

// eachColumn calls fill for the columns that were picked, side by side. It returns the error of the first that fails.
func (t *Table) eachColumn(fill func(i int, c *Column) error) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	errs := make([]error, len(t.columns))
	for i, c := range t.columns {
		if c != nil {
			group.Go(func() error { errs[i] = fill(i, c); return nil })
		}
	}
	_ = group.Wait()
	return cmp.Or(errs...)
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
	// known has the code of each text, both as it is in Texts and as the file spells it.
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

// reserve makes room for that many more rows. It doubles the room, since append would copy a long column five times over.
func (c *Column) reserve(rows int) {
	if size := len(c.Numbers) + rows*max(c.Width, 1); size > cap(c.Numbers) {
		c.Numbers = append(make([]float64, 0, max(size, 2*len(c.Numbers))), c.Numbers...)
	}
}

// validUTF8 has the replacement character for each byte that is not UTF-8.
func validUTF8(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return string([]rune(text))
}

func (c *Column) addText(spelling string) {
	code := c.known[spelling]
	if code == 0 {
		spelling = strings.Clone(spelling)
		text := norm.NFC.String(validUTF8(spelling))
		if code = c.known[text]; code == 0 {
			c.Texts, code = append(c.Texts, text), int32(len(c.Texts)+1)
		}
		if c.known == nil {
			c.known = map[string]int32{}
		}
		c.known[text], c.known[spelling] = code, code
	}
	c.addCode(code)
}

func (c *Column) addCode(code int32) {
	c.codes = append(append(c.codes, make([]int32, c.rows-len(c.codes))...), code)
	c.Width, c.rows = max(c.Width, 1), c.rows+1
	for range c.Width {
		c.Numbers = append(c.Numbers, math.NaN())
	}
}

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// addNumbers takes a cell of another width, or with a number that is not finite, for a text. It is refused where it is used.
func (c *Column) addNumbers(numbers ...float64) {
	for _, x := range numbers {
		if !isFinite(x) {
			c.addText(fmt.Sprint(x))
			return
		}
	}
	if len(numbers) == 0 {
		c.addText("")
		return
	}
	if !c.HasNumbers {
		c.Width, c.HasNumbers, c.Numbers = len(numbers), true, c.Numbers[:0]
		for range c.rows * c.Width {
			c.Numbers = append(c.Numbers, math.NaN())
		}
	}
	if len(numbers) != c.Width {
		c.addText(fmt.Sprintf("%d numbers, not %d", len(numbers), c.Width))
		return
	}
	c.Numbers = append(c.Numbers, numbers...)
	c.rows++
}

// addCell takes a cell that was stored as text.
func (c *Column) addCell(text string) {
	if code := c.known[text]; code > 0 {
		c.addCode(code)
	} else if c.KeepText {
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
	if text == "" || text[0] == '[' {
		return 0, false
	} else if text[0] > '9' { // The words are tried first, since a failure to parse a number is slow.
		if strings.EqualFold(text, "true") {
			return 1, true
		} else if strings.EqualFold(text, "false") {
			return 0, true
		}
	}
	x, err := strconv.ParseFloat(text, 64)
	if err != nil && strings.Contains(text, "−") {
		x, err = strconv.ParseFloat(strings.Replace(text, "−", "-", 1), 64)
	}
	return x, err == nil && isFinite(x)
}

// separatesItems is true for what parts the numbers of a list as Python, NumPy or JSON writes one.
func separatesItems(r rune) bool {
	return r == ',' || r == '(' || r == ')' || r == '[' || r == ']' || unicode.IsSpace(r)
}

// parseList leaves out a single number in parentheses, which is how accountants write a negative one.
func parseList(text string) (list []float64, ok bool) {
	if !strings.HasPrefix(text, "[") && (!strings.HasPrefix(text, "(") || !strings.Contains(text, ", ")) {
		return nil, false
	}
	for item := range strings.FieldsFuncSeq(text, separatesItems) {
		x, ok := parseNumber(item)
		if !ok {
			return nil, false
		}
		list = append(list, x)
	}
	return list, true
}
