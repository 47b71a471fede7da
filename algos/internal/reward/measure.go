package reward

import (
	"math"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// clip limits a reward that has been divided by the deviation of the return, as in Stable-Baselines3.
const clip = 10

// A measure finds the unit that normalize_reward divides by. A checkpoint holds the exported fields of each kind.
type measure interface {
	// add takes in the reward of a step that brought a stream's episode to a length.
	add(stream, length int, reward float64, truncated bool)
	unit() float64
}

// rootMeanSquare measures the rewards that are not 0, so that a sparse reward of 1 stays 1.
type rootMeanSquare struct{ Squares, Count float64 }

func (s *rootMeanSquare) add(_, _ int, reward float64, _ bool) {
	if reward != 0 {
		s.Squares, s.Count = s.Squares+reward*reward, s.Count+1
	}
}

func (s *rootMeanSquare) unit() float64 {
	if s.Count == 0 {
		return 1
	}
	return max(math.Sqrt(s.Squares/s.Count), 1e-30)
}

// discount adds a reward to the discounted sum of a stream's episode, and returns that.
func discount(sums *[]float32, stream, length int, reward, gamma float64) float32 {
	for len(*sums) <= stream {
		*sums = append(*sums, 0)
	}
	if length == 1 {
		(*sums)[stream] = 0
	}
	(*sums)[stream] = float32(gamma)*(*sums)[stream] + float32(reward)
	return (*sums)[stream]
}

// returnDeviation measures the deviation of the discounted return, as Stable-Baselines3's VecNormalize does.
type returnDeviation struct {
	gamma     float64
	scaleFree bool
	Returns   []float32
	Moments   *floats.Moments
}

func newReturnDeviation(gamma float64, scaleFree bool) *returnDeviation {
	return &returnDeviation{gamma: gamma, scaleFree: scaleFree, Moments: floats.NewMoments(1, scaleFree)}
}

func (s *returnDeviation) add(stream, length int, reward float64, _ bool) {
	discount(&s.Returns, stream, length, reward, s.gamma)
	s.Moments.Add(s.Returns[stream : stream+1])
}

func (s *returnDeviation) unit() float64 {
	floor := 1e-8
	if mean := s.Moments.Mean[0]; s.scaleFree {
		floor = 1e-4*mean*mean + 1e-60 // The first returns may all be equal.
	}
	return math.Sqrt(s.Moments.Variance(0) + floor)
}

// returnRange measures a unit in which the discounted returns lie within ±1.
type returnRange struct {
	gamma, headroom float64
	Returns         []float32
	Largest         float64
}

func (s *returnRange) add(stream, length int, reward float64, truncated bool) {
	size := math.Abs(float64(discount(&s.Returns, stream, length, reward, s.gamma)))
	if truncated && s.gamma < 1 { // The value goes on past the time limit.
		size /= 1 - math.Pow(s.gamma, float64(length))
	}
	s.Largest = max(s.Largest, size, math.Abs(reward))
}

func (s *returnRange) unit() float64 {
	if s.Largest == 0 {
		return 1
	}
	return max(s.headroom*s.Largest, 1e-30)
}
