package store

import (
	"fmt"
	"time"

	"github.com/gymbridge/gymbridge/internal/format/tensorboard"
)

// eventLog copies rows to TensorBoard events, in a new file after those that
// the run has already.
type eventLog struct {
	dir  string
	warn func(error)

	writer          *tensorboard.Writer // nil until there is a row to write
	kept            int                 // the last step in the files before the writer's
	failing, warned bool
}

// catchUp makes the events end at lastStep, adding the rows that they lack.
func (e *eventLog) catchUp(lastStep int, rows []Row) {
	var err error
	e.failing = false
	if e.kept, err = tensorboard.Trim(e.dir, lastStep); err != nil {
		e.warnOnce(err) // TensorBoard itself drops the rows that the next file repeats
	}
	now := time.Now()
	for _, row := range rows {
		if row.Step > e.kept {
			ago := rows[len(rows)-1].Seconds - row.Seconds
			e.addAt(row, now.Add(-time.Duration(ago*float64(time.Second))))
		}
	}
}

func (e *eventLog) add(row Row) { e.addAt(row, time.Now()) }

func (e *eventLog) addAt(row Row, wall time.Time) {
	if e.failing {
		return
	}
	if err := e.write(row, wall); err != nil {
		e.failing = true
		e.warnOnce(err)
		e.close()
	}
}

func (e *eventLog) write(row Row, wall time.Time) (err error) {
	if e.writer == nil {
		if e.writer, err = tensorboard.Create(e.dir, e.kept+1); err != nil {
			return err
		}
	}
	names, values := []string{SecondsColumn}, []float64{row.Seconds}
	for _, m := range row.Metrics {
		names, values = append(names, m.Name), append(values, m.Value)
	}
	return e.writer.Add(row.Step, wall, names, values)
}

func (e *eventLog) warnOnce(err error) {
	if !e.warned {
		e.warned = true
		e.warn(fmt.Errorf("logging for TensorBoard: %w; training goes on", err))
	}
}

func (e *eventLog) close() {
	if e.writer == nil {
		return
	}
	if err := e.writer.Close(); err != nil {
		e.warnOnce(err)
	}
	e.writer = nil
}
