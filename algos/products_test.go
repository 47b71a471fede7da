package algos_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

func TestTupleAndDictActionsAreLearned(t *testing.T) {
	low, high := envs.Box([]float64{-4}, []float64{0}), envs.Box([]float64{10}, []float64{14})
	for _, c := range []struct {
		learners []string
		space    envs.Space
		best     [2][]float64 // for each cue
	}{
		{[]string{"trpo", "ppo", "sac", "td3"}, envs.Dict(map[string]envs.Space{"b": low, "a": envs.Tuple(high)}), [2][]float64{{11, -1}, {13, -3}}},
		{[]string{"vpg", "trpo", "ppo"}, envs.Tuple(low, envs.Discrete(3), high, envs.MultiBinary(1)), [2][]float64{{-1, 2, 11, 0}, {-3, 0, 13, 1}}},
	} {
		forEach(t, c.learners, func(t *testing.T, name string) {
			task := algotest.Task{Action: c.space, Length: 1, Reward: func(s algotest.Scene, action []float64) (reward float64) {
				for i, x := range action {
					reward -= math.Abs(x - c.best[s.Cue][i])
				}
				return reward
			}}
			l := newSmall(t, name, task.Open(t, 4), 6000, "")
			algotest.Train(t, l, 6000)
			for cue, want := range c.best {
				if got := act(t, l, algotest.Scene{Cue: cue}, nil); !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 0.4 }) {
					t.Errorf("in %v it takes %v, not %v", c.space, got, want)
				}
			}
		})
	}
}

func TestMasksHoldForEachElement(t *testing.T) {
	forEach(t, onPolicy, func(t *testing.T, name string) {
		task := algotest.Task{
			Action: envs.Tuple(envs.MultiDiscrete(3, 2), envs.Box([]float64{-1}, []float64{1}), envs.MultiBinary(1)), Length: 3,
			Mask: func(s algotest.Scene) []bool {
				return []bool{s.Cue == 1, s.Cue == 0, true, true, true, s.Cue == 1, s.Cue == 0}
			},
			Reward: func(s algotest.Scene, action []float64) float64 {
				if action[0] == float64(s.Cue) || action[3] == float64(s.Cue) {
					t.Errorf("%v is forbidden in %+v", action, s)
				}
				return action[1]
			},
		}
		algotest.Train(t, newSmall(t, name, task.Open(t, 2), 300, ""), 300)
	})
}

func TestASkippedStepEndsTheTraceAtTheLastGoodObservation(t *testing.T) {
	r := algos.Rollout{Rewards: []float32{1, 0, 5}, Next: []int{1, 1, -1}}
	advantages := make([]float32, 3)
	if r.GAE(advantages, []float32{2, 8, 4}, 0.5, 1); !slices.Equal(advantages, []float32{1 + 0.5*8 - 2, 0, 1}) {
		t.Errorf("the advantages are %v", advantages)
	}
}
