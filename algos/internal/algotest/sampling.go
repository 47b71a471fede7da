package algotest

import (
	"context"
	"iter"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/goalenv"
)

// ByPriority stores the tape in the learner's own replay, and calls Learn on the case's
// samples of it, whose Noise is the uniform numbers that choose the rows. It returns the priorities after.
func (c *Case) ByPriority(t testing.TB, l *algos.OffPolicy, algorithm algos.Algorithm, s algos.OffPolicySettings) []float32 {
	for sample, dice := range c.rig(t, l, s) {
		for _, x := range sample.Noise {
			dice.uniform(float64(x))
		}
		Must(t, l.Replay.Sample(&l.Batch, len(sample.Noise), s.NSteps, s.Gamma))
		Must(t, algorithm.Learn())
	}
	tree := l.Replay.State()["priorities.sums"].([]float32)
	return tree[len(tree)/2:]
}

// InHindsight is like ByPriority. A row's Noise is how many steps later its new goal
// was achieved, or -1 if it keeps its own, and its NextNoise how many steps could give one.
func (c *Case) InHindsight(t testing.TB, l *algos.OffPolicy, s algos.OffPolicySettings, sampleAndLearn func()) {
	for sample, dice := range c.rig(t, l, s) {
		for _, row := range sample.Rows {
			dice.roll(row, l.Replay.Len())
		}
		for i, later := range sample.Noise {
			if later < 0 {
				dice.uniform(0.19)
			} else {
				dice.uniform(0.21)
				dice.roll(int(later), int(sample.NextNoise[i]))
			}
		}
		sampleAndLearn()
	}
}

// rig stores the tape, and yields each sample with the dice that the learner then draws from.
func (c *Case) rig(t testing.TB, l *algos.OffPolicy, s algos.OffPolicySettings) iter.Seq2[Sample, *loadedDice] {
	return func(yield func(Sample, *loadedDice) bool) {
		for transition := range c.Play(t, l.Collector) {
			Must(t, l.Replay.Add(transition))
		}
		dice := new(loadedDice)
		l.Rand, l.LearningRate = rand.New(dice), s.LearningRate
		for _, sample := range c.Batches {
			if !yield(sample, dice) {
				return
			}
		}
	}
}

// uniform plans that Float64 gives x.
func (d *loadedDice) uniform(x float64) { *d = append(*d, uint64(x*(1<<53))) }

// WithGoals returns a Maker that takes a tape's three values for the achieved goal,
// the desired one, and another. The reward is minus their distance, and the task ends within 1.
func (m Maker) WithGoals() Maker {
	return func(env envs.Vector, changes string, opts algos.Options) (algos.Learner, error) {
		return m(goalTape{env}, changes, opts)
	}
}

type goalTape struct{ envs.Vector }

func (v goalTape) Spec() envs.Spec {
	spec, one := v.Vector.Spec(), envs.Box([]float64{-2}, []float64{2})
	spec.Observation = envs.Dict(map[string]envs.Space{goalenv.AchievedGoal: one, goalenv.DesiredGoal: one, "observation": one})
	return spec
}

func (goalTape) CheckGoals() error { return nil }

func (goalTape) ComputeRewards(_ context.Context, g *goalenv.Pairs) error {
	g.Rewards, g.Terminated = nil, nil
	for i, achieved := range g.Achieved {
		distance := math.Abs(achieved - g.Desired[i])
		g.Rewards, g.Terminated = append(g.Rewards, -distance), append(g.Terminated, distance < 1)
	}
	return nil
}
