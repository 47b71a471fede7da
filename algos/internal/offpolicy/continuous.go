package offpolicy

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
)

// DefaultContinuous returns the settings that the references for Box actions have in common.
func DefaultContinuous(learningStarts int) algos.OffPolicySettings {
	return algos.OffPolicySettings{
		Settings:   algos.DefaultSettings(3e-4, "relu", 256, 256),
		BufferSize: 1_000_000, BatchSize: 256, LearningStarts: learningStarts, TrainFreq: 1, GradientSteps: 1, NSteps: 1, Tau: 0.005,
		HER: new(false), NSampledGoal: 4, GoalSelectionStrategy: "future",
	}
}

// AfterWarmUp returns an explorer of a Box that acts at random until learning
// starts, unless the agent is trained already, and then by explore.
func (l *Learner) AfterWarmUp(explore algos.Explorer) algos.Explorer {
	return func(actions, inputs []float32, masks []bool, rng *rand.Rand) {
		if l.Steps() >= l.settings.LearningStarts || l.Pretrained() {
			explore(actions, inputs, masks, rng)
			return
		}
		for i := range actions {
			actions[i] = 2*rng.Float32() - 1
		}
	}
}

// ExploreWithNoise adds noise to the agent's actions, once learning starts.
func (l *Learner) ExploreWithNoise(noiseType string, sigma float64) error {
	const theta, dt = 0.15, 0.01 // Stable-Baselines3's
	switch noiseType {
	case "", "normal":
	case "ornstein-uhlenbeck":
		_, size, _ := l.Agent.Network().Shape()
		l.drift = make([]float32, l.envs*size)
	default:
		return fmt.Errorf("noise_type is %s; it must be one of normal, ornstein-uhlenbeck", noiseType)
	}
	l.Explore = l.AfterWarmUp(func(actions, inputs []float32, _ []bool, rng *rand.Rand) {
		l.Agent.Choose(actions, inputs, nil, nil)
		for i, action := range actions {
			noise := float32(sigma * rng.NormFloat64())
			if l.drift != nil {
				l.drift[i] = float32((1-theta*dt)*l.drift[i]) + float32(float32(math.Sqrt(dt))*noise)
				noise = l.drift[i]
			}
			actions[i] = floats.Clamp(action+noise, -1, 1)
		}
	})
	return nil
}

// Smooth adds sigma times standard normal noise, within ±clip, to the actions of a target.
func Smooth(action ad.Value, noise *[]float32, sigma, clip float64) ad.Value {
	return ad.Clamp(ad.Add(action, ad.Clamp(ad.Mul(action.Graph().Input(noise, action.Cols()), sigma), -clip, clip)), -1, 1)
}

// Unsaturated adds to an actor's loss coef times the mean square of its outputs
// before tanh. A saturated tanh passes on no gradient from the critics.
func Unsaturated(loss, outputs ad.Value, coef float64) ad.Value {
	if coef == 0 {
		return loss
	}
	return ad.Add(loss, ad.Mul(coef, ad.Mean(ad.Mul(outputs, outputs))))
}

// Fit refuses a batch size at which the updates would not fit in memory.
func (l *Learner) Fit(updates ...*algos.Update) error {
	bytes, rows := 0.0, l.settings.BatchSize
	for _, u := range updates {
		bytes += float64(rows) * float64(u.BytesPerRow())
	}
	return sysmem.Fit(bytes, fmt.Sprintf("a batch of %d rows", rows), "lower batch_size, or narrow net_arch")
}
