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
func (l *Learner) MeanLoss(u *algos.Update, losses, errors ad.Value) ad.Value {
	if l.settings.PrioritizedReplay {
		l.errors, losses = ad.Keep(errors), ad.Mul(u.Input(&l.weights, 1), losses)
	}
	return ad.Mean(losses)
}

// Run makes an update whose loss comes from MeanLoss.
func (l *Learner) Run(update *algos.Update) error {
	s := &l.settings
	if !s.PrioritizedReplay {
		return update.Run()
	}
	// The weights are (N·chance)^-β over the largest in the batch, in which N and the sum of priorities cancel.
	beta := s.PrioritizedReplayBeta + l.Progress()*(1-s.PrioritizedReplayBeta)
	rows, least := len(l.Batch.Priorities), slices.Min(l.Batch.Priorities)
	floats.Resize(&l.weights, rows)
	for i, priority := range l.Batch.Priorities {
		l.weights[i] = float32(math.Pow(float64(least)/float64(priority), beta))
	}
	if err := update.Run(); err != nil {
		return err
	}
	floats.Resize(&l.priorities, rows)
	for i, delta := range l.errors.Floats() {
		l.priorities[i] = float32(math.Pow(math.Abs(float64(delta))+leastError, s.PrioritizedReplayAlpha))
	}
	l.Replay.SetPriorities(&l.Batch, l.priorities)
	return nil
}
