package pg

import (
	"math"

	"github.com/gymbridge/gymbridge/algos/internal/reward"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// rolloutsRemembered is how many rollouts the scales of values and advantages span.
const rolloutsRemembered = 10

// Moments are a mean and a variance over the latest batches. A rare event keeps its size
// when it is divided by them, which it would not in a batch that is scaled by itself.
// The fields are exported for checkpoints.
type Moments struct{ Batches, Mean, Variance float64 }

// Add takes in a batch. Older ones fade once there have been as many as span.
func (m *Moments) Add(batch []float32, span float64) {
	mean, variance := floats.Mean(batch), 0.0
	for _, x := range batch {
		variance += (float64(x) - mean) * (float64(x) - mean) / float64(len(batch))
	}
	m.Batches = min(m.Batches+1, span)
	weight, shift := 1/m.Batches, mean-m.Mean
	m.Mean += weight * shift
	m.Variance = (1-weight)*(m.Variance+weight*shift*shift) + weight*variance
}

// Std returns the deviation, but not so little that it would magnify float32's rounding.
func (m *Moments) Std() float64 { return math.Sqrt(m.Variance + 1e-10*m.Mean*m.Mean + 1e-60) }

// Standardize replaces each x with (x - mean)/deviation.
func (m *Moments) Standardize(x []float32) {
	scale := 1 / m.Std()
	for i, v := range x {
		x[i] = float32((float64(v) - m.Mean) * scale)
	}
}

// valueScale is how robust_reward takes the env's units out of the value function.
// The network predicts standardised returns, so the rewards need no scaling or clipping.
// The fields are exported for checkpoints.
type valueScale struct {
	Offset  reward.Offset
	Returns Moments
}

// toReturns turns the network's outputs into returns, less the offsets.
func (s *valueScale) toReturns(values []float32) {
	std := s.Returns.Std()
	for i, v := range values {
		values[i] = float32(s.Returns.Mean + std*float64(v))
	}
}

// removeOffset subtracts the reward offset from the rollout's rewards.
func (l *Learner) removeOffset() {
	r, offset := &l.Rollout, &l.values.Offset
	for i, next := range r.Next {
		if next != i && offset.Observe(float64(r.Rewards[i]), r.Times[i]+1, next < 0) {
			l.values.Returns, l.advantages = Moments{}, Moments{} // they describe other rewards
		}
	}
	for i, next := range r.Next {
		r.Rewards[i] -= float32(offset.Sum(1, next < 0, l.settings.Gamma))
	}
}

// scaleEstimates brings the returns and the values into the value network's units.
func (l *Learner) scaleEstimates() {
	returns := &l.values.Returns
	returns.Add(l.Returns, rolloutsRemembered)
	returns.Standardize(l.Returns)
	returns.Standardize(l.Values)
}

// scaleAdvantages centres the rollout's advantages, and divides them by their running deviation.
func (l *Learner) scaleAdvantages() {
	if mean := float32(floats.Mean(l.Advantages)); len(l.Advantages) > 1 {
		for i := range l.Advantages {
			l.Advantages[i] -= mean
		}
	}
	l.advantages.Add(l.Advantages, rolloutsRemembered)
	kernel.Scale(l.Advantages, float32(1/l.advantages.Std()))
}

// AdvantageUnit returns what robust_reward has divided the advantages by, if it standardises them.
func (l *Learner) AdvantageUnit() float64 {
	if l.advantages.Batches == 0 {
		return 1
	}
	return l.advantages.Std()
}
