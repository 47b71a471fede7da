package algos

import (
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/features"
)

// An unclipper gives a Gaussian policy back the samples behind its recorded actions.
//
// A policy gradient needs the sample, but the record has it clipped to the bounds, and rounded in a Box
// of integers. The env saw only that action. So a draw from the policy among all the samples that give
// the same action leaves the steps distributed exactly as if the learner had stepped the env itself.
type unclipper struct {
	models  *Models
	agent   *agent.Agent // It is a fork that leaves its network's outputs in outputs.
	outputs []float32
	best    []float32
	choices []features.Interval
}

// newUnclipper returns nil unless the models have a Gaussian policy. A replay takes the actions of any policy as they are.
func newUnclipper(m *Models) *unclipper {
	if head := m.design.Head; head != agent.Gaussian && head != agent.Normal && head != agent.Mixed || len(m.replays) > 0 {
		return nil
	}
	u, pass := &unclipper{models: m, best: make([]float32, m.actionSize)}, m.Agent.Module.Bind(m.Agent.Params(), nil)
	u.agent = m.Agent.ForkWith(func(inputs []float32) []float32 {
		u.outputs = pass.Forward(inputs)
		return u.outputs
	})
	return u
}

// unclip rewrites the Box numbers in the Actions of one stream's step, given the env's action.
func (u *unclipper) unclip(t *Transition, action []float64) {
	u.choices = u.agent.ChoicesOf(u.choices[:0], action)
	samples := t.Actions[len(t.Actions)-len(u.choices):] // The discrete elements come first.
	var means, logStds []float32
	for i, choices := range u.choices {
		if choices.Low == choices.High {
			samples[i] = float32(choices.Low) // It may lie beyond ±1, in a range that find_action_range once narrowed.
			continue
		}
		if means == nil {
			means, logStds = u.gaussian(t)
		}
		samples[i] = float32(truncatedNormal(float64(means[i]), math.Exp(float64(logStds[i])), choices, u.models.Rand))
	}
}

// gaussian returns the policy's mean and log σ for each Box number.
func (u *unclipper) gaussian(t *Transition) (means, logStds []float32) {
	u.models.fetchAgent()
	u.agent.Choose(u.best, t.Inputs, nil, nil)
	n := len(u.choices)
	if logStds = u.agent.Params(); u.models.design.Head == agent.Normal {
		logStds = u.outputs
	}
	return u.best[len(u.best)-n:], logStds[len(logStds)-n:]
}

// truncatedNormal draws from the part of a Gaussian that lies within an interval, by inverting its
// distribution function. If that part is too small for a float64, it returns the point nearest the mean.
func truncatedNormal(mean, std float64, within features.Interval, rng *rand.Rand) float64 {
	scale := math.Sqrt2 * std
	low, high := math.Erf((within.Low-mean)/scale), math.Erf((within.High-mean)/scale)
	x := mean + float64(scale*math.Erfinv(low+float64(rng.Float64()*(high-low))))
	if !floats.Finite(x) {
		x = mean
	}
	return floats.Clamp(x, within.Low, within.High)
}
