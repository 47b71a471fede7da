package store

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/csvlog"
	"github.com/gymbridge/gymbridge/internal/format/tensorboard"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// These columns of metrics.csv are used outside the code that logs them.
const (
	StepColumn    = "step"
	SecondsColumn = "time/train_seconds"
	ReturnColumn  = "charts/episodic_return"
	RewardColumn  = "charts/reward_per_step"
	RatingColumn  = "eval/rating"
)

var firstColumns = []string{StepColumn, SecondsColumn, ReturnColumn, "eval/episodic_return"}

// Metrics reads the run's metrics.csv. Until the run has finished, it leaves out a last line that has no line end.
func (r Run) Metrics() (*csvlog.Table, error) {
	return csvlog.Read(r.Path(MetricsFile), !r.Has(ResultFile), StepColumn, SecondsColumn)
}

// Metric is one named value.
type Metric = tensorboard.Scalar

// Row is the metrics at one step, after so many seconds of training.
type Row struct {
	Step    int
	Seconds float64
	Metrics []Metric
}

// Log appends rows to a run's metrics.csv and to its TensorBoard events. A file
// that cannot be written gives a warning, and catches up at a later [Log.Sync].
type Log struct {
	run  Run
	warn func(error)

	events         *tensorboard.Writer // nil after a failure
	warnedOfEvents bool

	columns []string
	// The file is right up to the step written, and unwritten holds the later rows.
	written   int
	unwritten []Row
	failing   bool
}

// OpenLog keeps the rows up to lastStep and drops the later ones, which a resumed
// run logs again. It adds the rows that [Log.Unwritten] gave at that step. Its
// only error is a file that someone has edited, which it leaves as it is.
func (w *Writer) OpenLog(lastStep int, unwritten []Row, warn func(error)) (*Log, error) {
	l := &Log{run: w.Run, warn: warn, written: lastStep, unwritten: unwritten}
	if len(unwritten) > 0 {
		l.written = unwritten[0].Step - 1
	}
	_, rows, err := l.all()
	if errors.Is(err, usage.Err) {
		return nil, err
	}
	l.rewrite()
	l.reopenEvents(lastStep, rows)
	return l, nil
}

// Unwritten returns the rows that metrics.csv has yet to take, for a checkpoint.
func (l *Log) Unwritten() []Row { return l.unwritten }

// Add appends a row. A metric that was not seen before widens the table.
func (l *Log) Add(row Row) {
	l.addEvent(row, time.Now())
	fits := len(widen(l.columns, row)) == len(l.columns)
	if !l.failing && fits && l.withFile(func(file *os.File) error { return csv.NewWriter(file).WriteAll([][]string{row.cells(l.columns)}) }) == nil {
		l.written = row.Step
		return
	}
	if l.unwritten = append(l.unwritten, row); !l.failing {
		l.rewrite()
	}
}

// Sync makes the rows so far outlast a power cut, as a checkpoint will, and retries a file that has failed.
func (l *Log) Sync() {
	if l.failing || l.withFile((*os.File).Sync) != nil {
		l.rewrite()
	}
	if l.events == nil {
		_, rows, _ := l.all() // The rewrite has warned of a file that cannot be read.
		l.reopenEvents(l.lastStep(), rows)
	}
}

// withFile opens the file anew each time, since an editor replaces a file when it saves it.
func (l *Log) withFile(do func(*os.File) error) error {
	file, err := os.OpenFile(l.run.Path(MetricsFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return errors.Join(do(file), file.Close())
}

func (l *Log) lastStep() int {
	if n := len(l.unwritten); n > 0 {
		return l.unwritten[n-1].Step
	}
	return l.written
}

// rewrite replaces the file with all the rows.
func (l *Log) rewrite() {
	columns, rows, err := l.all()
	if err == nil {
		if !l.run.Has(MetricsFile) && l.written > 0 {
			// The next curve will show only the steps to come, so keep the one of the lost rows, if there is one.
			_ = os.Rename(l.run.Path(CurveFile), l.run.Path(fmt.Sprintf("curve-to-step-%d.png", l.written)))
		}
		records := [][]string{columns}
		for _, row := range rows {
			records = append(records, row.cells(columns))
		}
		err = atomicfile.WriteOwned(l.run.Path(MetricsFile), func(w io.Writer) error { return csv.NewWriter(w).WriteAll(records) })
	}
	if err != nil && !l.failing {
		l.warn(fmt.Errorf("%w; training goes on, and the rows are kept until %s can be written", err, MetricsFile))
	}
	if l.failing = err != nil; !l.failing {
		l.columns, l.written, l.unwritten = columns, l.lastStep(), nil
	}
}

// all returns the file's rows followed by the unwritten ones, and the columns that they need.
func (l *Log) all() (columns []string, rows []Row, err error) {
	columns, rows, err = readRows(l.run.Path(MetricsFile), l.written)
	for _, row := range l.unwritten {
		columns, rows = widen(columns, row), append(rows, row)
	}
	return columns, rows, err
}

// readRows returns the rows up to lastStep. It refuses a file whose content a rewrite would lose.
func readRows(path string, lastStep int) (columns []string, rows []Row, err error) {
	table, err := csvlog.Read(path, false, StepColumn, SecondsColumn)
	if _, unreadable := errors.AsType[*fs.PathError](err); lastStep == 0 || errors.Is(err, fs.ErrNotExist) {
		return firstColumns, nil, nil
	} else if unreadable {
		return firstColumns, nil, err
	}
	if err == nil {
		rows, err = parseRows(table)
	}
	if err != nil {
		return firstColumns, nil, usage.Errorf("%s is not as the run wrote it (%w); put it back, or move it away to log only the steps to come", path, err)
	}
	return table.Header, slices.DeleteFunc(rows, func(row Row) bool { return row.Step > lastStep }), nil
}

func parseRows(table *csvlog.Table) ([]Row, error) {
	if len(table.Preamble) > 0 || !slices.Equal(table.Header[:min(len(table.Header), len(firstColumns))], firstColumns) {
		return nil, fmt.Errorf("its columns do not start with %v", firstColumns)
	}
	rows := make([]Row, len(table.Rows))
	for _, name := range table.Header {
		values, err := table.Numbers(name)
		if err != nil {
			return nil, err
		}
		for i, value := range values {
			switch {
			case name == StepColumn:
				rows[i].Step = int(value)
			case name == SecondsColumn:
				rows[i].Seconds = value
			case !math.IsNaN(value):
				rows[i].Metrics = append(rows[i].Metrics, Metric{Name: name, Value: value})
			}
		}
	}
	return rows, nil
}

// widen returns the columns, followed by the row's metrics that they lack.
func widen(columns []string, row Row) []string {
	for _, m := range row.Metrics {
		if !slices.Contains(columns, m.Name) {
			columns = append(slices.Clip(columns), m.Name)
		}
	}
	return columns
}

// cells lays the row out under the columns, and leaves a cell empty where it has no value.
func (row Row) cells(columns []string) []string {
	cells := make([]string, len(columns))
	cells[0], cells[1] = strconv.Itoa(row.Step), strconv.FormatFloat(row.Seconds, 'g', 8, 64)
	for _, m := range row.Metrics {
		if !math.IsNaN(m.Value) {
			cells[slices.Index(columns, m.Name)] = strconv.FormatFloat(m.Value, 'g', 8, 64)
		}
	}
	return cells
}
