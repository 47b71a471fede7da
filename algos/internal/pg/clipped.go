package pg

import (
	"math"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// rewardScaler divides rewards by the running deviation of the discounted
// return. A checkpoint holds its exported fields, which leave out the settings.
type rewardScaler struct {
	gamma     float32
	scaleFree bool
	Returns   []float32 // of each env's episode so far
	Moments   *floats.Moments
}

func newRewardScaler(envs int, gamma float64, scaleFree bool) *rewardScaler {
	return &rewardScaler{gamma: float32(gamma), scaleFree: scaleFree, Returns: make([]float32, envs), Moments: floats.NewMoments(1, scaleFree)}
}

func (s *rewardScaler) scale(rewards []float32, t *algos.Transition) {
	const clip = 10
	floats.Resize(&s.Returns, len(rewards)) // those of a run that this one started from may be more or fewer
	for i, reward := range rewards {
		if t.Times[i] == 0 {
			s.Returns[i] = 0
		}
		s.Returns[i] = s.gamma*s.Returns[i] + reward
		s.Moments.Add(s.Returns[i : i+1])
	}
	floor := 1e-8
	if mean := s.Moments.Mean[0]; s.scaleFree {
		floor = 1e-4*mean*mean + 1e-60 // the first returns may all be equal
	}
	std := float32(math.Sqrt(s.Moments.Variance(0) + floor))
	for i, reward := range rewards {
		rewards[i] = floats.Clamp(reward/std, -clip, clip)
	}
}
