package store

import (
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/internal/format/csvlog"
)

// Columns of metrics.csv that the store relies on.
const (
	StepColumn    = "step"
	SecondsColumn = "time/train_seconds"
	ReturnColumn  = "charts/episodic_return"
	RewardColumn  = "charts/reward_per_step"
)

// Metrics reads the run's metrics.csv. Until the run has finished, it leaves out a last line that has no line end.
func (r Run) Metrics() (*csvlog.Table, error) {
	return csvlog.Read(r.Path(MetricsFile), !r.Has(ResultFile), StepColumn, SecondsColumn)
}

// Series returns the values of a metric, and the steps of the rows that have one.
func Series(metrics *csvlog.Table, name string) (steps, values []float64, err error) {
	if steps, err = metrics.Numbers(StepColumn); err != nil {
		return nil, nil, err
	}
	values, err = metrics.Numbers(name)
	kept := 0
	for i, value := range values {
		if !math.IsNaN(value) {
			steps[kept], kept = steps[i], kept+1
		}
	}
	return steps[:kept], slices.DeleteFunc(values, math.IsNaN), err
}
