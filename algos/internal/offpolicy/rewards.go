package offpolicy

import (
	"math"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/reward"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// rewardScale measures what normalize_reward divides by. A checkpoint holds the exported fields of each kind.
type rewardScale interface {
	// add takes in the reward of a step that brought an env's episode to a length.
	add(env, length int, reward float64, truncated bool)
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

// discount adds a reward to the discounted sum of an env's episode, and returns that.
func discount(sums *[]float32, env, length int, reward, gamma float64) float32 {
	for len(*sums) <= env {
		*sums = append(*sums, 0)
	}
	if length == 1 {
		(*sums)[env] = 0
	}
	(*sums)[env] = float32(gamma)*(*sums)[env] + float32(reward)
	return (*sums)[env]
}

// returnDeviation measures the deviation of the discounted return, as Stable-Baselines3's VecNormalize does.
type returnDeviation struct {
	gamma   float64
	Returns []float32
	Moments *floats.Moments
}

func (s *returnDeviation) add(env, length int, reward float64, _ bool) {
	s.Moments.Add([]float32{discount(&s.Returns, env, length, reward, s.gamma)})
}

func (s *returnDeviation) unit() float64 { return math.Sqrt(s.Moments.Variance(0) + 1e-8) }

// returnRange measures a unit in which the discounted returns lie well within ±1.
type returnRange struct {
	gamma   float64
	Returns []float32
	Largest float64
}

func (s *returnRange) add(env, length int, reward float64, truncated bool) {
	size := math.Abs(float64(discount(&s.Returns, env, length, reward, s.gamma)))
	if truncated && s.gamma < 1 { // the value goes on past the time limit
		size /= 1 - math.Pow(s.gamma, float64(length))
	}
	s.Largest = max(s.Largest, size, math.Abs(reward))
}

func (s *returnRange) unit() float64 {
	if s.Largest == 0 {
		return 1
	}
	return max(2*s.Largest, 1e-30)
}

// rewardScaling is the loop's part of normalize_reward and robust_reward.
type rewardScaling struct {
	scale    rewardScale // nil without normalize_reward
	newScale func() rewardScale
	offset   reward.Offset
}

func (l *Learner) startRewardScaling() {
	s := &l.settings
	switch {
	case s.NormalizeByReturn:
		l.setScale(func() rewardScale { return &returnDeviation{gamma: s.Gamma, Moments: floats.NewMoments(1, false)} })
	case s.NormalizeReward:
		l.setScale(func() rewardScale { return &rootMeanSquare{} })
	}
	// Hindsight makes up episodes that end sooner.
	if !s.NormalizeReward || !s.RobustReward || l.her.Hindsight != nil {
		l.offset.Disable()
	}
}

// FitReturns makes normalize_reward choose a unit in which the discounted returns lie within ±1.
func (l *Learner) FitReturns() {
	l.setScale(func() rewardScale { return &returnRange{gamma: l.settings.Gamma} })
}

func (r *rewardScaling) setScale(newScale func() rewardScale) {
	r.scale, r.newScale = newScale(), newScale
}

// observe takes in the rewards of a step, and how long its episodes have lasted.
func (l *Learner) observe(t *algos.Transition) {
	for env := range t.Results {
		result, length := &t.Results[env], t.Times[env]+1
		if result.Skipped {
			continue
		}
		if l.offset.Observe(result.Reward, length, result.Terminated) {
			l.restartScale()
		}
		l.watch.LongestEpisode = max(l.watch.LongestEpisode, length)
		l.watch.LargestReward = max(l.watch.LargestReward, math.Abs(result.Reward))
		if l.scale != nil {
			l.scale.add(env, length, result.Reward-l.offset.Sum(1, result.Terminated, 1), result.Truncated && !result.Terminated)
		}
	}
}

// restartScale measures the rewards afresh after their offset has changed, starting with the samples that gave it.
func (l *Learner) restartScale() {
	l.scale = l.newScale()
	for _, reward := range l.offset.Steps {
		l.scale.add(l.envs, 1, reward-l.offset.Step, false)
	}
	for _, reward := range l.offset.Finals {
		l.scale.add(l.envs, 1, reward-l.offset.Final, false)
	}
}

// observeReward takes in a reward that hindsight has made up.
func (l *Learner) observeReward(reward float64) {
	l.watch.LargestReward = max(l.watch.LargestReward, math.Abs(reward))
	if l.scale != nil && !l.settings.NormalizeByReturn {
		l.scale.add(l.envs, 1, reward, false)
	}
}

// rewardUnit returns what the rewards are divided by.
func (l *Learner) rewardUnit() float64 {
	if l.scale == nil {
		return 1
	}
	return l.scale.unit()
}

// scaleRewards brings the batch's rewards into the critics' units.
func (l *Learner) scaleRewards() {
	const clip = 10
	b, s := &l.Batch, &l.settings
	for i := 0; !l.offset.Disabled && i < len(b.Rewards); i++ {
		b.Rewards[i] -= float32(l.offset.Sum(b.Steps[i], b.Terminated[i], s.Gamma))
	}
	kernel.Scale(b.Rewards, float32(1/l.rewardUnit()))
	for i := 0; s.NormalizeByReturn && !s.RobustReward && i < len(b.Rewards); i++ {
		b.Rewards[i] = floats.Clamp(b.Rewards[i], -clip, clip)
	}
}
