package offpolicy

import (
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/algos/internal/health"
)

// valueWatch knows how large a true value can be. Its fields are exported for
// checkpoints.
type valueWatch struct {
	LargestReward       float64
	LargestBonus        float64
	LongestEpisode      int
	Diverging, NoReward health.Symptom
}

// checkRewards warns if neither the env nor hindsight has paid anything for long.
func (l *Learner) checkRewards() {
	if l.watch.NoReward.Persists(l.watch.LargestReward == 0 && l.Steps() > health.UnrewardedSteps+l.settings.LearningStarts, 1, 1) {
		l.Report.Warnings = append(l.Report.Warnings, health.NoReward(l.Steps()))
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
