package offpolicy

import (
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/health"
)

// rewardScale measures the rewards that are not 0, so that a sparse reward of 1
// stays 1. Its fields are exported for checkpoints.
type rewardScale struct{ Squares, Count float64 }

// unit returns their root mean square, or 1 before there is any.
func (s *rewardScale) unit() float64 {
	if s.Count == 0 {
		return 1
	}
	return max(math.Sqrt(s.Squares/s.Count), 1e-30)
}

// valueWatch knows how large a true value can be. Its fields are exported for
// checkpoints.
type valueWatch struct {
	LargestReward  float64
	LargestBonus   float64
	LongestEpisode int
	Diverging      health.Symptom
}

// observe takes in the rewards of a step, and how long its episodes have lasted.
func (l *Learner) observe(t *algos.Transition) {
	for i := range t.Results {
		l.observeReward(t.Results[i].Reward)
		l.watch.LongestEpisode = max(l.watch.LongestEpisode, t.Times[i]+1)
	}
}

func (l *Learner) observeReward(reward float64) {
	l.watch.LargestReward = max(l.watch.LargestReward, math.Abs(reward))
	if l.settings.NormalizeReward && reward != 0 {
		l.rewards.Squares, l.rewards.Count = l.rewards.Squares+reward*reward, l.rewards.Count+1
	}
}

// CheckValues warns if the mean Q-value lies far beyond what the rewards seen,
// plus a bonus on each step, could add up to. The remedy is the learner's way
// to a slower target.
func (l *Learner) CheckValues(meanQ, bonus float64, remedy string) {
	horizon := 1 / (1 - l.settings.Gamma)
	if l.settings.Gamma == 1 {
		horizon = float64(l.watch.LongestEpisode)
	}
	// The values remember a bonus long after it has shrunk.
	l.watch.LargestBonus = max(l.watch.LargestBonus, math.Abs(bonus))
	bound := (l.watch.LargestReward/l.rewards.unit() + l.watch.LargestBonus) * horizon
	if l.watch.Diverging.Persists(math.Abs(meanQ) > 10*max(bound, 1), 50, 64) {
		l.Report.Warnings = append(l.Report.Warnings, fmt.Sprintf(
			"Q-values diverge: their mean is %.3g, but the rewards seen add up to %.3g at most; try a lower learning_rate, or %s",
			meanQ, bound, remedy))
	}
}
