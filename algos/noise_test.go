package algos_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

// actionsOf returns those that a learner gives one env in its first steps.
func actionsOf(t *testing.T, name string, task algotest.Task, steps int, changes string) (actions [][]float64) {
	t.Helper()
	task.Reward = func(_ algotest.Scene, action []float64) float64 {
		actions = append(actions, append([]float64{}, action...))
		return 0
	}
	algotest.Train(t, newSmall(t, name, task.Open(t, 1), steps, changes), steps)
	return actions
}

func rootMeanSquare(rows [][]float64, column int) (sum float64) {
	for _, row := range rows {
		sum += row[column] * row[column]
	}
	return math.Sqrt(sum / float64(len(rows)))
}

func TestLogStdInEnvUnits(t *testing.T) {
	task := algotest.Task{Action: envs.Box([]float64{-8, -0.5, math.Inf(-1)}, []float64{8, 0.5, math.Inf(1)}), Length: 5}
	forEach(t, []string{"ppo", "trpo"}, func(t *testing.T, name string) {
		for _, changes := range []string{"", "use_sde=true sde_sample_freq=1"} {
			changes += " n_steps=200 log_std_init=-3"
			scaled, own := actionsOf(t, name, task, 200, changes), actionsOf(t, name, task, 200, changes+" log_std_env_units=true")
			for column, want := range []float64{8, 0.5, 1} {
				// The mean is near 0, but is part of both.
				if got := rootMeanSquare(scaled, column) / rootMeanSquare(own, column); math.Abs(got/want-1) > 0.15 {
					t.Errorf("%s: the noise on action %d shrinks %.3g times, want %v", changes, column, got, want)
				}
			}
		}
	})
}

func TestTRPOWithSDE(t *testing.T) {
	task := algotest.Task{Action: usualAction("sac"), Reward: paysTheCue, Length: 1}
	log := algotest.Train(t, newSmall(t, "trpo", task.Open(t, 2), 2000, "use_sde=true sde_sample_freq=2 log_std_init=-1"), 2000)
	mean := 0.0
	for _, episode := range log.Returns[len(log.Returns)-100:] {
		mean += episode / 100
	}
	if mean < 0.9 {
		t.Errorf("the last returns average %.2f, want near 1", mean)
	}

	// A matrix that lasts the whole rollout gives one action for each cue.
	distinct := map[float64]bool{}
	for _, action := range actionsOf(t, "trpo", task, 32, "use_sde=true log_std_init=-3") {
		distinct[action[0]] = true
	}
	if len(distinct) != 2 {
		t.Errorf("a rollout has %d distinct actions, want 2", len(distinct))
	}
	_, err := makers["trpo"](algotest.Task{Action: envs.Discrete(2)}.Open(t, 1), "use_sde=true", algos.Options{Steps: 1})
	if err == nil {
		t.Error("use_sde was taken for a Discrete action")
	}
}

func TestNoiseContinuesExactly(t *testing.T) {
	const steps = 300
	task := algotest.Task{Action: usualAction("sac"), Reward: paysTheCue, Limit: 7}
	for _, c := range []struct{ name, changes string }{
		{"trpo", "n_steps=5 use_sde=true sde_sample_freq=3 log_std_env_units=true"},
	} {
		open := func() (algos.Learner, envs.Vector) {
			env := task.Open(t, 3)
			return newSmall(t, c.name, env, steps, c.changes), env
		}
		straight, _ := open()
		algotest.Train(t, straight, steps)
		if resumed, _ := trainInHops(t, open, steps, 13); !bytes.Equal(policyBytes(t, resumed), policyBytes(t, straight)) {
			t.Errorf("%s with %s: the policies differ", c.name, c.changes)
		}
	}
}
