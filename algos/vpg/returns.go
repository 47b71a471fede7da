package vpg

import (
	"github.com/gymbridge/gymbridge/algos/internal/reward"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// The baseline and the scale of REINFORCE's weights span this many episodes.
const baselineEpisodes, scaleEpisodes = 50, 5000

// pastReturns lets REINFORCE judge an episode against earlier ones. Judged against its own
// mean and deviation, a good episode would look the same as a poor one. The fields are
// exported for checkpoints.
type pastReturns struct {
	// Baseline is the mean reward-to-go at each step of an episode, over as many as Episodes.
	Baseline, Episodes []float64
	Weights            reward.Moments
}

// subtractBaseline turns an episode's rewards-to-go into advantages, and then takes them in.
func (p *pastReturns) subtractBaseline(returns []float32) {
	for t, toGo := range returns {
		if t == len(p.Baseline) {
			p.Baseline, p.Episodes = append(p.Baseline, float64(toGo)), append(p.Episodes, 0)
		}
		advantage := float64(toGo) - p.Baseline[t]
		p.Episodes[t] = min(p.Episodes[t]+1, baselineEpisodes)
		p.Baseline[t] += advantage / p.Episodes[t]
		returns[t] = float32(advantage)
	}
}

// scale divides an episode's weights by their running deviation.
func (p *pastReturns) scale(weights []float32) {
	p.Weights.Add(weights, scaleEpisodes)
	kernel.Scale(weights, float32(1/p.Weights.Std()))
}
