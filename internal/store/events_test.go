package store

import (
	"math"
	"testing"

	"github.com/gymbridge/gymbridge/internal/format/tensorboard"
)

func TestEventsThatFailWarnOnceAndCatchUp(t *testing.T) {
	dir, warnings := t.TempDir(), 0
	expectEventsUpTo := func(want int) {
		t.Helper()
		if w, err := tensorboard.Open(dir, math.MaxInt); err != nil || w.Kept() != want {
			t.Errorf("the events end at step %d, with %v; want %d", w.Kept(), err, want)
		}
	}
	table, err := (&Writer{Run: At(dir)}).OpenLog(0, nil, func(error) { warnings++ })
	if err != nil {
		t.Fatal(err)
	}
	defer table.Close()
	table.Add(Row{Step: 10})
	if err := table.events.Close(); err != nil { // so that writing fails
		t.Fatal(err)
	}
	table.Add(Row{Step: 20})
	table.Add(Row{Step: 30})
	expectEventsUpTo(10)
	table.Sync()
	expectEventsUpTo(30)
	if warnings != 1 {
		t.Errorf("got %d warnings", warnings)
	}
}
