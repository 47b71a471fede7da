package experiment

import (
	"errors"
	"slices"
	"time"

	"github.com/gymbridge/gymbridge/internal/settings/usage"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/store"
)

// Event is a row of metrics.csv, as it is logged. Every evaluation makes one.
type Event struct {
	// Run is the run folder.
	Run  string `json:"run"`
	Step int    `json:"step"`
	// Metrics has the row's other cells that are not empty, under their columns' names.
	Metrics map[string]float64 `json:"metrics"`
	// Evaluation is the one made at this step, if any. It is nil if an episode failed,
	// and Metrics then has eval/failed_episodes.
	Evaluation *Evaluation `json:"evaluation"`
}

// ErrStop is what [Options.Hook] returns to end a run early, without an error.
var ErrStop = errors.New("the hook stopped the run")

func (r *run) callHook(row store.Row) error {
	if r.opts.Hook == nil {
		return nil
	}
	event := Event{Run: r.folder.Dir, Step: row.Step, Metrics: map[string]float64{store.SecondsColumn: row.Seconds}}
	if e := r.evaluation(); e != nil { // The hook gets a copy, since the run's own goes into its checkpoint.
		own := *e
		own.Returns, own.Lengths = slices.Clone(e.Returns), slices.Clone(e.Lengths)
		event.Evaluation = &own
	}
	for _, m := range row.Metrics {
		if floats.Finite(m.Value) {
			event.Metrics[m.Name] = m.Value
		}
	}
	start := time.Now()
	err := r.opts.Hook(event)
	r.clock = r.clock.Add(time.Since(start)) // The wait does not count as training time.
	if errors.Is(err, ErrStop) && r.done() {
		return nil
	}
	return usage.As(errHook, err)
}
