package conformance

import (
	"context"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/gymbridge/gymbridge/envs"
)

// Sample sums up N independent values. Std is their population deviation.
type Sample struct {
	Mean float64 `json:"mean"`
	Std  float64 `json:"std"`
	N    int     `json:"n"`
}

// SampleOf sums up values, of which there may be none.
func SampleOf(values []float64) Sample {
	if len(values) == 0 {
		return Sample{}
	} else if isConstant(values) { // Rounding would give them a deviation.
		return Sample{values[0], 0, len(values)}
	}
	mean, std := stat.PopMeanStdDev(values, nil)
	return Sample{mean, std, len(values)}
}

// Baseline is how random play does.
type Baseline struct {
	// Return is that of the episodes that ended. In a game, it is the mean over the agents.
	Return Sample `json:"return"`
	// Reward has the mean reward of a step in each of several stretches of the play.
	Reward Sample `json:"reward_per_step"`
}

// PlayRandomly plays until 100 episodes have ended, or until it has used up its steps or its time.
func PlayRandomly(ctx context.Context, vector envs.Vector, steps int, limit time.Duration) (_ Baseline, err error) {
	const episodes = 100
	defer catchPanic(&err)
	seen := newSurvey(vector)
	p := player{vector: vector, survey: seen, stop: func(int, mark) bool { return len(seen.ended) >= episodes }}
	_, err = p.playFrom(ctx, 0, budget{steps / vector.Len(), limit})
	return seen.baseline(), err
}

func (s *survey) baseline() Baseline {
	means := make([]float64, min(len(s.rewards), 10))
	for i := range means {
		means[i] = stat.Mean(s.rewards[i*len(s.rewards)/len(means):(i+1)*len(s.rewards)/len(means)], nil)
	}
	return Baseline{SampleOf(s.ended), SampleOf(means)}
}
