package qlearn

import (
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// leastError keeps a step that is fitted exactly from never being drawn again.
const leastError = 1e-6

// prioritized is prioritised replay (Schaul et al., 2016).
type prioritized struct {
	weights, priorities []float32
	errors              ad.Result
}

// MeanLoss returns the mean of the rows' losses. With prioritized_replay it weighs
// them, and the size of each row's error sets its next priority.
func (q *Q) MeanLoss(u *algos.Update, losses, errors ad.Value) ad.Value {
	if q.settings.PrioritizedReplay {
		q.errors, losses = ad.Keep(errors), ad.Mul(u.Input(&q.weights, 1), losses)
	}
	return ad.Mean(losses)
}

// Run makes an update whose loss comes from MeanLoss.
func (q *Q) Run(update *algos.Update) error {
	s := q.settings
	if !s.PrioritizedReplay {
		return update.Run()
	}
	// The weights are (N·chance)^-β over the largest in the batch, in which N and the sum of priorities cancel.
	beta := s.PrioritizedReplayBeta + q.loop.Progress()*(1-s.PrioritizedReplayBeta)
	rows, least := len(q.loop.Batch.Priorities), slices.Min(q.loop.Batch.Priorities)
	floats.Resize(&q.weights, rows)
	for i, priority := range q.loop.Batch.Priorities {
		q.weights[i] = float32(math.Pow(float64(least)/float64(priority), beta))
	}
	if err := update.Run(); err != nil {
		return err
	}
	floats.Resize(&q.priorities, rows)
	for i, delta := range q.errors.Floats() {
		q.priorities[i] = float32(math.Pow(math.Abs(float64(delta))+leastError, s.PrioritizedReplayAlpha))
	}
	q.loop.Replay.SetPriorities(&q.loop.Batch, q.priorities)
	return nil
}
