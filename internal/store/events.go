package store

import (
	"fmt"
	"time"

	"github.com/gymbridge/gymbridge/internal/format/tensorboard"
)

// reopenEvents makes the TensorBoard events end at lastStep, and adds the rows that they lack.
func (l *Log) reopenEvents(lastStep int, rows []Row) {
	events, err := tensorboard.Open(l.run.Dir, lastStep)
	l.events = events
	l.warnOfEvents(err)
	for _, row := range rows {
		if row.Step > events.Kept() {
			ago := rows[len(rows)-1].Seconds - row.Seconds
			l.addEvent(row, time.Now().Add(-time.Duration(ago*float64(time.Second))))
		}
	}
}

func (l *Log) addEvent(row Row, wall time.Time) {
	if l.events == nil {
		return
	}
	if err := l.events.Add(row.Step, wall, append([]Metric{{Name: SecondsColumn, Value: row.Seconds}}, row.Metrics...)...); err != nil {
		l.warnOfEvents(err)
		l.Close()
	}
}

// Close closes the events. The CSV file is open only while it is written.
func (l *Log) Close() {
	if l.events != nil {
		l.warnOfEvents(l.events.Close())
		l.events = nil
	}
}

// warnOfEvents reports only the first failure.
func (l *Log) warnOfEvents(err error) {
	if err != nil && !l.warnedOfEvents {
		l.warnedOfEvents = true
		l.warn(fmt.Errorf("logging for TensorBoard: %w; training goes on", err))
	}
}
