package metrics

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/chart"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// Row is the metrics at one step, after so many seconds of training.
type Row struct {
	Step    int
	Seconds float64
	Metrics []algos.Metric
}

// Table logs rows to a run's metrics.csv and to its TensorBoard events. A file
// that cannot be written gives a warning, and catches up at a later Sync.
type Table struct {
	dir, path string
	warn      func(error)
	events    eventLog

	columns []string
	// written is the step up to which the file is right, and unwritten the later rows.
	written   int
	unwritten []Row
	failing   bool
}

// Open keeps the rows up to a step and drops the later ones, which a resumed
// run logs again. It adds those that [Table.Unwritten] gave at that step. Its
// only error is a file that someone has edited, which it leaves as it is.
func Open(dir string, lastStep int, unwritten []Row, warn func(error)) (*Table, error) {
	t := &Table{
		dir: dir, path: filepath.Join(dir, store.MetricsFile), warn: warn,
		events: eventLog{dir: dir, warn: warn}, written: lastStep, unwritten: unwritten,
	}
	if len(unwritten) > 0 {
		t.written = unwritten[0].Step - 1
	}
	all, err := t.contents()
	if errors.Is(err, usage.Err) {
		return nil, err
	}
	t.rewrite()
	t.events.catchUp(lastStep, all)
	return t, nil
}

// Unwritten returns the rows that metrics.csv has yet to take, for a checkpoint.
func (t *Table) Unwritten() []Row { return t.unwritten }

// Add appends a row. A metric not seen before widens the table.
func (t *Table) Add(row Row) {
	t.events.add(row)
	if !t.failing && t.append(row) {
		t.written = row.Step
		return
	}
	if t.unwritten = append(t.unwritten, row); !t.failing {
		t.rewrite()
	}
}

// append reports whether the file took the row as it is.
func (t *Table) append(row Row) bool {
	layout := contents{columns: slices.Clip(t.columns)}
	cells := layout.cells(row)
	return len(cells) == len(t.columns) && t.with(func(file *os.File) error {
		return csv.NewWriter(file).WriteAll([][]string{layout.format(cells)})
	}) == nil
}

// with opens the file anew each time, since an editor that saves it replaces it.
func (t *Table) with(do func(*os.File) error) error {
	file, err := os.OpenFile(t.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return errors.Join(do(file), file.Close())
}

// contents returns the file's rows and the unwritten ones.
func (t *Table) contents() (contents, error) {
	all, err := read(t.path, t.written)
	for _, row := range t.unwritten {
		all.rows = append(all.rows, all.cells(row))
	}
	return all, err
}

// rewrite replaces the file with all the rows.
func (t *Table) rewrite() {
	all, err := t.contents()
	if err == nil {
		t.keepCurveOfLostRows()
		err = atomicfile.WriteOwned(t.path, all.write)
	}
	if err != nil && !t.failing {
		t.warn(fmt.Errorf("%w; training goes on, and the rows are kept until %s can be written", err, store.MetricsFile))
	}
	if t.failing = err != nil; t.failing {
		return
	}
	t.columns, t.written, t.unwritten = all.columns, t.lastStep(), nil
}

func (t *Table) lastStep() int {
	if n := len(t.unwritten); n > 0 {
		return t.unwritten[n-1].Step
	}
	return t.written
}

// keepCurveOfLostRows sets the curve aside if the file that it was drawn from
// has gone, since the next one will show only the steps to come.
func (t *Table) keepCurveOfLostRows() {
	if _, err := os.Stat(t.path); errors.Is(err, fs.ErrNotExist) && t.written > 0 {
		// There may be no curve yet.
		_ = os.Rename(filepath.Join(t.dir, store.CurveFile), filepath.Join(t.dir, fmt.Sprintf("curve-to-step-%d.png", t.written)))
	}
}

// Sync makes the rows so far outlast a power cut, as a checkpoint will, and
// tries again a file that has failed.
func (t *Table) Sync() {
	if t.failing || t.with((*os.File).Sync) != nil {
		t.rewrite()
	}
	if t.events.failing {
		all, _ := t.contents() // rewrite has warned of a file that cannot be read
		t.events.catchUp(t.lastStep(), all)
	}
}

// Draw saves the curve of the training return, if there are rows. Where too few
// episodes end for that to show the whole run, it draws the reward per step.
func (t *Table) Draw(title string) error {
	all, err := t.contents()
	if err != nil || len(all.rows) == 0 {
		return err
	}
	path := filepath.Join(t.dir, store.CurveFile)
	ends, returns := all.series(returnColumn)
	steps, rewards := all.series(rewardColumn)
	if len(steps) > len(ends) && (len(ends) < 2 || ends[len(ends)-1] < steps[len(steps)-1]/2) {
		return chart.RewardCurve(path, title, steps, rewards)
	}
	return chart.Curve(path, title, ends, returns)
}

// Close closes the events.
func (t *Table) Close() { t.events.close() }
