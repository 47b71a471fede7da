package metrics

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// The columns that every table starts with.
const stepColumn, secondsColumn = 0, 1

// SecondsColumn names [Row.Seconds].
const SecondsColumn = "time/train_seconds"

var firstColumns = []string{"step", SecondsColumn, returnColumn, "eval/episodic_return"}

// contents is what metrics.csv holds. It has NaN for an empty cell.
type contents struct {
	columns []string
	rows    [][]float64
}

func emptyRow(width int) []float64 { return slices.Repeat([]float64{math.NaN()}, width) }

// cells lays a row out under the columns, which it widens for a new metric.
func (c *contents) cells(row Row) []float64 {
	cells := emptyRow(len(c.columns))
	cells[stepColumn], cells[secondsColumn] = float64(row.Step), row.Seconds
	for _, m := range row.Metrics {
		if i := slices.Index(c.columns, m.Name); i >= 0 {
			cells[i] = m.Value
		} else {
			c.columns, cells = append(c.columns, m.Name), append(cells, m.Value)
		}
	}
	return cells
}

// row undoes cells.
func (c *contents) row(cells []float64) Row {
	row := Row{Step: int(cells[stepColumn]), Seconds: cells[secondsColumn]}
	for i := secondsColumn + 1; i < len(cells); i++ {
		if !math.IsNaN(cells[i]) {
			row.Metrics = append(row.Metrics, algos.Metric{Name: c.columns[i], Value: cells[i]})
		}
	}
	return row
}

// series returns a column's values, and the steps of the rows that have one.
func (c *contents) series(name string) (steps, values []float64) {
	column := slices.Index(c.columns, name)
	for _, cells := range c.rows {
		if column >= 0 && column < len(cells) && !math.IsNaN(cells[column]) {
			steps, values = append(steps, cells[stepColumn]), append(values, cells[column])
		}
	}
	return steps, values
}

// format leaves a cell empty where there is no value.
func (c *contents) format(cells []float64) []string {
	texts := make([]string, len(c.columns))
	texts[stepColumn] = strconv.Itoa(int(cells[stepColumn]))
	for i := stepColumn + 1; i < len(cells); i++ {
		if !math.IsNaN(cells[i]) {
			texts[i] = strconv.FormatFloat(cells[i], 'g', 8, 64)
		}
	}
	return texts
}

func (c *contents) write(w io.Writer) error {
	records := [][]string{c.columns}
	for _, cells := range c.rows {
		records = append(records, c.format(cells))
	}
	return csv.NewWriter(w).WriteAll(records)
}

// read returns the rows up to a step, less a last line that a kill left torn.
func read(path string, lastStep int) (contents, error) {
	c := contents{columns: slices.Clone(firstColumns)}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || lastStep == 0 {
		return c, nil
	} else if err != nil {
		return c, err
	}
	damaged := func(cause error) error {
		return usage.Errorf("%s is not as the run wrote it (%w); put it back, or move it away to log only the steps to come", path, cause)
	}
	reader := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))))
	reader.FieldsPerRecord = -1
	records, err := reader.ReadAll()
	if err != nil {
		return c, damaged(err)
	}
	if len(records) == 0 || !slices.Equal(records[0][:min(len(records[0]), len(firstColumns))], firstColumns) {
		return c, damaged(fmt.Errorf("its columns do not start with %v", firstColumns))
	}
	c.columns = records[0]
	for line, record := range records[1:] {
		step, _ := strconv.ParseFloat(record[stepColumn], 64)
		whole, last := len(record) == len(c.columns), line == len(records)-2
		if step > float64(lastStep) || last && !whole || strings.Join(record, "") == "" {
			continue
		}
		if !whole {
			return c, damaged(fmt.Errorf("row %d has %d cells, not %d", line+2, len(record), len(c.columns)))
		}
		row := emptyRow(len(record))
		for i, cell := range record {
			if cell == "" && i > secondsColumn {
				continue
			}
			if row[i], err = strconv.ParseFloat(cell, 64); err != nil {
				return c, damaged(fmt.Errorf("%s is %q in row %d", c.columns[i], cell, line+2))
			}
		}
		c.rows = append(c.rows, row)
	}
	return c, nil
}
