package reward

import (
	"math"

	"github.com/gymbridge/gymbridge/agent/ad"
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
	Offset  Offset
	Returns Moments
}

// Rollout applies normalize_reward and robust_reward for an on-policy learner.
type Rollout struct {
	gamma  float64
	robust bool
	// normalize_reward sets values if robust_reward is on, and clipped if it is off.
	clipped    *returnDeviation
	values     *valueScale
	advantages Moments
}

// NewRollout takes the settings normalize_reward, robust_reward and scale_free.
func NewRollout(gamma float64, normalize, robust, scaleFree bool) *Rollout {
	r := &Rollout{gamma: gamma, robust: robust}
	if normalize && robust {
		r.values = &valueScale{}
	} else if normalize {
		r.clipped = newReturnDeviation(gamma, scaleFree)
	}
	return r
}

// Clip scales and clips the rewards of one step of some streams, unless robust_reward scales the values instead.
func (r *Rollout) Clip(rewards []float32, streams, times []int) {
	if r.clipped == nil {
		return
	}
	for i, reward := range rewards {
		r.clipped.add(streams[i], times[i]+1, float64(reward), false)
	}
	unit := float32(r.clipped.unit())
	for i, reward := range rewards {
		rewards[i] = floats.Clamp(reward/unit, -clip, clip)
	}
}

// RemoveOffset subtracts the offset from a rollout's rewards, given its Times and Next.
func (r *Rollout) RemoveOffset(rewards []float32, times, next []int) {
	if r.values == nil {
		return
	}
	offset := &r.values.Offset
	for i, next := range next {
		if next != i && offset.Observe(float64(rewards[i]), times[i]+1, next < 0) {
			r.values.Returns, r.advantages = Moments{}, Moments{} // They describe other rewards.
		}
	}
	for i, next := range next {
		rewards[i] -= float32(offset.Sum(1, next < 0, r.gamma))
	}
}

// ToReturns turns the value network's outputs into returns, less the offsets.
func (r *Rollout) ToReturns(values []float32) {
	if r.values == nil {
		return
	}
	mean, std := r.values.Returns.Mean, r.values.Returns.Std()
	for i, v := range values {
		values[i] = float32(mean + std*float64(v))
	}
}

// ToValues takes in a rollout's returns, and brings them and its values into the value network's
// units. Those units have then moved: what the network gave as v is now scale·v + shift.
func (r *Rollout) ToValues(returns, values []float32) (scale, shift float64) {
	if r.values == nil {
		return 1, 0
	}
	old, now := r.values.Returns, &r.values.Returns
	now.Add(returns, rolloutsRemembered)
	now.Standardize(returns)
	now.Standardize(values)
	if old.Batches == 0 { // The network has learned nothing in the old units.
		return 1, 0
	}
	return old.Std() / now.Std(), (old.Mean - now.Mean) / now.Std()
}

// ValueUnits returns the mean and the deviation by which the value network's targets are standardised.
func (r *Rollout) ValueUnits() (mean, std float64) {
	if r.values == nil {
		return 0, 1
	}
	return r.values.Returns.Mean, r.values.Returns.Std()
}

// StandardizeAdvantages centres a rollout's advantages, and divides them by their running deviation.
func (r *Rollout) StandardizeAdvantages(advantages []float32) {
	if mean := float32(floats.Mean(advantages)); len(advantages) > 1 {
		for i := range advantages {
			advantages[i] -= mean
		}
	}
	r.advantages.Add(advantages, rolloutsRemembered)
	kernel.Scale(advantages, float32(1/r.advantages.Std()))
}

// AdvantageUnit returns what StandardizeAdvantages has divided by, or 1 if it is not in use.
func (r *Rollout) AdvantageUnit() float64 {
	if r.advantages.Batches == 0 {
		return 1
	}
	return r.advantages.Std()
}

// AddState includes the statistics in a learner's state.
func (r *Rollout) AddState(state map[string]any) {
	if r.clipped != nil {
		state["reward_scaler"] = r.clipped
	}
	if r.values != nil {
		state["value_scale"] = r.values
	}
	if r.robust {
		state["advantage_scale"] = &r.advantages
	}
}

// Standardize centres a batch of advantages and scales it to deviation 1. It leaves
// a single one as it is, since that would always become 0.
func Standardize(advantages ad.Value) ad.Value {
	n := ad.Rows(advantages)
	several := ad.Less(1, n)
	centred := ad.Sub(advantages, ad.Mul(several, ad.Mean(advantages)))
	std := ad.Sqrt(ad.Div(ad.Sum(ad.Square(centred)), ad.Max(ad.Sub(n, 1), 1)))
	return ad.Div(centred, ad.Where(several, ad.Add(std, 1e-8), 1))
}
