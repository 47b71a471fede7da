package offpolicy

import (
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/health"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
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

// returnScale measures the discounted returns. Its fields are exported for checkpoints.
type returnScale struct {
	Returns []float32 // of each env's episode so far
	Moments *floats.Moments
}

func (s *returnScale) observe(t *algos.Transition, gamma float32) {
	floats.Resize(&s.Returns, len(t.Results)) // those of a run that this one started from may be more or fewer
	for i := range t.Results {
		if t.Results[i].Skipped {
			continue
		}
		if t.Times[i] == 0 {
			s.Returns[i] = 0
		}
		s.Returns[i] = gamma*s.Returns[i] + float32(t.Results[i].Reward)
		s.Moments.Add(s.Returns[i : i+1])
	}
}

// rewardUnit returns what normalize_reward divides by.
func (l *Learner) rewardUnit() float64 {
	if l.returns != nil {
		return math.Sqrt(l.returns.Moments.Variance(0) + 1e-8)
	}
	return l.rewards.unit()
}

func (l *Learner) scaleRewards() {
	const clip = 10
	kernel.Scale(l.Batch.Rewards, float32(1/l.rewardUnit()))
	if l.returns != nil {
		for i, reward := range l.Batch.Rewards {
			l.Batch.Rewards[i] = floats.Clamp(reward, -clip, clip)
		}
	}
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
	if l.returns != nil {
		l.returns.observe(t, float32(l.settings.Gamma))
	}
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
	bound := (l.watch.LargestReward/l.rewardUnit() + l.watch.LargestBonus) * horizon
	if l.watch.Diverging.Persists(math.Abs(meanQ) > 10*max(bound, 1), 50, 64) {
		l.Report.Warnings = append(l.Report.Warnings, fmt.Sprintf(
			"Q-values diverge: their mean is %.3g, but the rewards seen add up to %.3g at most; try a lower learning_rate, or %s",
			meanQ, bound, remedy))
	}
}
