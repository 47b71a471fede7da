package datafile

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/internal/format/table"
)

// order is what the ids and the steps say of the rows.
type order struct {
	// streams has the rows of each id, in the order of their steps.
	streams [][]int
	// hasIDs means that a stream's last row is the last that was logged of its episode.
	hasIDs bool
	// times has the step of each row, if the table has steps.
	times []float64
	// counted means that those count from start by ones, so a row that is missing shows.
	counted bool
	start   float64
	// layout is the index of the layout that the last time had, which is tried first for the next.
	layout int
}

// skips reports whether steps are missing between two rows.
func (o *order) skips(row, following int) bool {
	return o.counted && o.times[following] != o.times[row]+1
}

// lacksStart reports whether steps are missing before the i-th of a stream's rows, which is not led to by the one before.
func (o *order) lacksStart(rows []int, i int) bool {
	return o.counted && o.times[rows[i]] != o.start && (i == 0 || o.skips(rows[i-1], rows[i]))
}

// findCounter takes the steps for a count if most streams begin at the least, and most rows add 1 or begin again.
func (o *order) findCounter() {
	o.start = slices.Min(o.times)
	starts, pairs, rises, restarts := 0, 0, 0, 0
	for _, rows := range o.streams {
		for i, row := range rows {
			switch at := o.times[row]; {
			case i == 0 && at == o.start:
				starts++
			case i > 0 && at == o.times[rows[i-1]]+1:
				rises++
			case i > 0 && at == o.start:
				restarts++
			}
		}
		pairs += len(rows) - 1
	}
	o.counted = 2*starts > len(o.streams) && rises > 0 && 3*(rises+restarts) >= 2*pairs
}

// findOrder parts the rows by their ids, and sorts each part by its steps.
func (t *logTable) findOrder() (err error) {
	id, index := t.roles.one("episode"), map[string]int{}
	t.hasIDs = id != nil
	for row, stream, last := 0, 0, ""; row < len(t.Lines); row++ {
		label := ""
		if id != nil {
			if label = id.Label(row); label == "" {
				return t.Errorf(id, row, "; give every row its episode")
			}
		}
		if row == 0 || label != last {
			if _, known := index[label]; !known {
				index[label], t.streams = len(t.streams), append(t.streams, nil)
			}
			stream, last = index[label], label
		}
		t.streams[stream] = append(t.streams[stream], row)
	}
	step := t.roles.one("step")
	if step == nil {
		return nil
	}
	t.times = make([]float64, len(t.Lines))
	for row := range t.times {
		if t.times[row], err = t.time(step, row); err != nil {
			return err
		}
	}
	if id == nil {
		return t.splitAtRestarts(step)
	}
	byTime := func(a, b int) int { return cmp.Compare(t.times[a], t.times[b]) }
	for _, rows := range t.streams {
		if slices.IsSortedFunc(rows, byTime) {
			continue
		}
		slices.SortStableFunc(rows, byTime)
		for i := 1; i < len(rows); i++ {
			if byTime(rows[i-1], rows[i]) == 0 {
				return t.Errorf(step, rows[i], ", as does %s %d of the same episode, so their order is unknown; give each episode an id of its own, or add --column step=none to keep the file's order", t.Unit, t.Lines[rows[i-1]])
			}
		}
	}
	t.findCounter()
	return nil
}

// splitAtRestarts begins a stream wherever the count of steps does, in a table without ids. Steps that fall otherwise
// belong to episodes that are interleaved, which matters unless each row stands alone.
func (t *logTable) splitAtRestarts(step *table.Column) error {
	t.findCounter()
	rows, first := t.streams[0], 0
	var streams [][]int
	for row := 1; row < len(rows); row++ {
		switch at := t.times[row]; {
		case t.counted && at == t.start:
			streams, first = append(streams, rows[first:row]), row
		case at >= t.times[row-1]:
		case t.has("terminated", "truncated", "done") && !t.has("next_observation"):
			return t.Errorf(step, row, ", less than in the row before, as if episodes were interleaved; name their ids, as in --column episode=NAME, or add --column step=none to keep the file's order")
		default:
			t.counted = false
			return nil
		}
	}
	if t.streams, t.hasIDs = append(streams, rows[first:]), len(streams) > 0; t.hasIDs {
		t.notef("An episode begins wherever the column %s is %v; if none does, add --column step=none", step.Name, t.start)
	}
	return nil
}

// time returns a number that orders a row: the cell's own, or the microseconds of a time in ISO 8601.
func (t *logTable) time(c *table.Column, row int) (float64, error) {
	if c.HasNumbers {
		return t.number(c, row)
	}
	layouts, text := [...]string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}, strings.Replace(c.Label(row), " ", "T", 1)
	for range layouts {
		if at, err := time.Parse(layouts[t.layout], text); err == nil {
			return float64(at.UnixMicro()), nil
		}
		t.layout = (t.layout + 1) % len(layouts)
	}
	return 0, t.Errorf(c, row, ", which needs a number or a time such as 2026-01-31 14:05:00; mend it, or add --column step=none")
}
