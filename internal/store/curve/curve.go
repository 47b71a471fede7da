// Package curve draws a run's learning curve. It is apart from the store, so that
// a program that only reads runs or checkpoints links no plotting library.
package curve

import (
	"errors"

	"github.com/gymbridge/gymbridge/internal/format/chart"
	"github.com/gymbridge/gymbridge/internal/store"
)

// ErrNoRows means that the run has logged nothing to draw.
var ErrNoRows = errors.New("no training episode has ended")

// Draw saves the curve of the training return at path. If too few episodes
// end for that curve to show the whole run, it draws the reward per step.
func Draw(run store.Run, path, title string) error {
	metrics, err := run.Metrics()
	if err != nil {
		return err
	} else if len(metrics.Rows) == 0 {
		return ErrNoRows
	}
	ends, returns, returnsErr := metrics.Series(store.StepColumn, store.ReturnColumn)
	steps, rewards, rewardsErr := metrics.Series(store.StepColumn, store.RewardColumn)
	if err := errors.Join(returnsErr, rewardsErr); err != nil {
		return err
	}
	if len(steps) > len(ends) && (len(ends) < 2 || ends[len(ends)-1] < steps[len(steps)-1]/2) {
		return chart.Curve(path, title, "Reward per step", steps, rewards)
	}
	return chart.Curve(path, title, "Episode return", ends, returns)
}
