package algos_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func act(t *testing.T, l algos.Learner, s algotest.Scene, mask []bool) []float64 {
	t.Helper()
	shown := s.Observation()
	action, err := l.Policy().Actor(0).Act(envs.Observation{Values: shown[:], Mask: mask})
	algotest.Must(t, err)
	return action
}

func TestBestActionIsLearned(t *testing.T) {
	testenv.Long(t)
	fromFive := envs.Discrete(3)
	fromFive.Low, fromFive.High = envs.Bounds{5}, envs.Bounds{7}
	for _, c := range []struct {
		name      string
		learners  []string
		space     envs.Space
		best      [2][]float64 // for each cue
		tolerance float64
	}{
		{"Discrete", discrete, envs.Discrete(3), [2][]float64{{2}, {1}}, 0},
		{"Discrete from 5", discrete, fromFive, [2][]float64{{7}, {5}}, 0},
		{"MultiDiscrete", onPolicy, envs.MultiDiscrete(2, 4), [2][]float64{{1, 3}, {0, 2}}, 0},
		{"MultiBinary", onPolicy, envs.MultiBinary(3), [2][]float64{{1, 0, 1}, {0, 1, 1}}, 0},
		{"asymmetric Box", continuous, envs.Box([]float64{10, -3}, []float64{12, 0}), [2][]float64{{10.5, -1}, {11.5, -2}}, 0.15},
		{"unbounded Box", onPolicy, envs.Box([]float64{math.Inf(-1)}, []float64{math.Inf(1)}), [2][]float64{{-1}, {2}}, 0.15},
	} {
		t.Run(c.name, func(t *testing.T) {
			forEach(t, c.learners, func(t *testing.T, name string) {
				steps := 5000
				if name == "reinforce" { // it has no baseline to quiet its gradient
					steps = 40_000
				}
				task := algotest.Task{Action: c.space, Length: 2, Reward: func(s algotest.Scene, action []float64) (reward float64) {
					for i, x := range action {
						if x < c.space.Low.At(i) || x > c.space.High.At(i) {
							t.Fatalf("the env got %v, which is outside %v", action, c.space)
						}
						reward -= math.Abs(x - c.best[s.Cue][i])
					}
					return reward
				}}
				l := newSmall(t, name, task.Open(t, 1), steps, "")
				algotest.Train(t, l, steps)
				for cue, best := range c.best {
					for i, x := range act(t, l, algotest.Scene{Cue: cue}, nil) {
						checkNear(t, "the action", x, best[i], c.tolerance)
					}
				}
			})
		})
	}
}

// An action costs 1 at the first step, and pays 4 a step later.
func TestDelayedRewardIsWorthItsCost(t *testing.T) {
	forEach(t, all, func(t *testing.T, name string) {
		invested := 0.0
		task := algotest.Task{Action: usualAction(name), Length: 2, Reward: func(s algotest.Scene, action []float64) float64 {
			if s.Time == 0 {
				invested = min(action[0], 1)
				return -invested
			}
			return 4 * invested
		}}
		changes := ""
		if slices.Contains(offPolicy, name) { // the observation hides the investment from one-step targets
			changes = "n_steps=2"
		}
		l := newSmall(t, name, task.Open(t, 1), 2000, changes)
		algotest.Train(t, l, 2000)
		if action := act(t, l, algotest.Scene{}, nil); action[0] < 0.8 {
			t.Errorf("the first action is %v, want 1 or more", action)
		}
	})
}

var (
	// Action 2 pays most, and cue 1 forbids it.
	cueMasks = [2][]bool{{true, true, true}, {true, true, false}}
	masked   = algotest.Task{
		Action: envs.Discrete(3), Limit: 4,
		Reward: func(_ algotest.Scene, action []float64) float64 { return action[0] },
		Mask:   func(s algotest.Scene) []bool { return cueMasks[s.Cue] },
	}
)

// trainMasked returns a learner trained on masked, and how often it broke the mask.
func trainMasked(t *testing.T, name, changes string) (l algos.Learner, broken int) {
	task := masked
	task.Reward = func(s algotest.Scene, action []float64) float64 {
		if !cueMasks[s.Cue][int(action[0])] {
			broken++
		}
		return action[0]
	}
	l = newSmall(t, name, task.Open(t, 2), 3000, changes)
	algotest.Train(t, l, 3000)
	return l, broken
}

func TestMasksAreHonoured(t *testing.T) {
	forEach(t, discrete, func(t *testing.T, name string) {
		l, broken := trainMasked(t, name, "")
		if broken > 0 {
			t.Errorf("training took %d forbidden actions", broken)
		}
		for cue, best := range []float64{2, 1} {
			checkNear(t, "the action", act(t, l, algotest.Scene{Cue: cue}, cueMasks[cue])[0], best, 0)
		}
		if slices.Contains(qLearners, name) { // the next step pays 2 or 1, as its mask allows
			checkNear(t, "the value of action 2", learnedValues(t, name, l, algotest.Scene{Time: 1})[2], 2+1.5, 0.08)
		}
	})
}

func TestMasksCanBeTurnedOff(t *testing.T) {
	forEach(t, discrete, func(t *testing.T, name string) {
		l, broken := trainMasked(t, name, "action_mask=false")
		if broken == 0 {
			t.Error("training still kept to the mask")
		}
		checkNear(t, "the action", act(t, l, algotest.Scene{Cue: 1}, cueMasks[1])[0], 2, 0)
	})
}

func TestMaskMayAllowNothingOnlyAtTheEnd(t *testing.T) {
	forEach(t, discrete, func(t *testing.T, name string) {
		task := masked
		task.Mask = func(s algotest.Scene) []bool { return slices.Repeat([]bool{s.Time < masked.Limit}, 3) }
		algotest.Train(t, newSmall(t, name, task.Open(t, 1), 200, ""), 200)

		task.Limit++
		checkError(t, firstError(t, newSmall(t, name, task.Open(t, 1), 200, ""), 200), "action_mask allows no action", "action_mask=false")
	})
}

func TestUnfitActionSpaceIsRefusedByName(t *testing.T) {
	box := envs.Box([]float64{-1}, []float64{1})
	for _, c := range []struct {
		learners []string
		space    envs.Space
		cause    string
	}{
		{qLearners, box, "needs Discrete actions"},
		{qLearners, envs.MultiDiscrete(2, 2), "needs Discrete actions"},
		{twins, envs.Discrete(2), "needs Box actions"},
		{twins, envs.MultiBinary(2), "needs Box actions"},
		{twins, envs.Box([]float64{-1, 0}, []float64{1, math.Inf(1)}), "element 1"},
		{twins, envs.Box([]float64{-math.MaxFloat32}, []float64{math.MaxFloat32}), "unbounded"},
		{twins, envs.Tuple(box, envs.Discrete(2)), "needs Box actions"},
		{qLearners, envs.Tuple(envs.Discrete(2)), "needs Discrete actions"},
	} {
		for _, name := range c.learners {
			_, err := makers[name](algotest.Task{Action: c.space}.Open(t, 1), "", algos.Options{Steps: 1})
			checkError(t, err, name, c.cause)
		}
	}
}

// firstError trains for steps steps, or until that fails.
func firstError(t *testing.T, l algos.Learner, steps int) (err error) {
	for err == nil && l.Steps() < steps {
		_, err = l.Iterate(t.Context())
	}
	return err
}

func checkError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}
