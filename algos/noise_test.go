package algos_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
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

// With use_expln, a parameter x > 0 is the σ of 1 + log(1 + x).
func TestExpln(t *testing.T) {
	task := algotest.Task{Action: usualAction("sac"), Reward: paysTheCue, Length: 5}
	for name, c := range map[string]struct{ changes, metric string }{
		"ppo": {"n_steps=32", "losses/entropy"}, "sac": {"use_sde_at_warmup=true learning_starts=30", "losses/actor_loss"},
	} {
		first := func(changes string) (results []float64) {
			changes = "use_sde=true net_arch=[2] activation_fn=tanh learning_rate=1e-9 " + c.changes + " " + changes
			log := algotest.Train(t, newSmall(t, name, task.Open(t, 1), 32, changes), 32)
			return append(log.Returns, log.Metrics[c.metric][0])
		}
		for x, logStd := range map[float64]float64{2: math.Log(1 + math.Log(3)), -1: -1} {
			got, want := first(fmt.Sprint("use_expln=true log_std_init=", x)), first(fmt.Sprint("log_std_init=", logStd))
			if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-4 }) {
				t.Errorf("%s at %v: the returns and %s are %v, want %v", name, x, c.metric, got, want)
			}
		}
	}
}

func TestSDEAtWarmup(t *testing.T) {
	task := algotest.Task{Action: usualAction("sac"), Length: 1}
	// A matrix that lasts gives one action for each cue.
	for changes, want := range map[string]int{"use_sde_at_warmup=true": 2, "": 20} {
		actions := slices.Concat(actionsOf(t, "sac", task, 20, "use_sde=true sde_sample_freq=100 "+changes)...)
		if slices.Sort(actions); len(slices.Compact(actions)) != want {
			t.Errorf("%q: want %d distinct actions", changes, want)
		}
	}
}

// The noise starts from 0 in each episode, and sums steps of σ·√0.01 that fade slowly.
func TestOrnsteinUhlenbeckNoise(t *testing.T) {
	const length, steps = 16, 16 * 400
	task := algotest.Task{Action: usualAction("td3"), Length: length}
	const idle = "learning_starts=0 train_freq=6400 "
	clean := actionsOf(t, "td3", task, steps, idle+"exploration_noise=0")
	noisy := actionsOf(t, "td3", task, steps, idle+"exploration_noise=0.2 noise_type=ornstein-uhlenbeck")
	var episodes [][]float64
	for i := range steps {
		if i%length == 0 {
			episodes = append(episodes, nil)
		}
		episodes[i/length] = append(episodes[i/length], noisy[i][0]-clean[i][0])
	}
	for _, step := range []int{1, 4, length} {
		if got, want := rootMeanSquare(episodes, step-1), 0.02*math.Sqrt(float64(step)); math.Abs(got/want-1) > 0.12 {
			t.Errorf("the noise at step %d has deviation %.4f, want %.4f", step, got, want)
		}
	}
}

func TestNoiseSettingsThatCannotActAreRefused(t *testing.T) {
	for name, changes := range map[string][]string{
		"sac": {"normalize_by_return=true"}, "td3": {"noise_type=pink"},
	} {
		for _, change := range changes {
			_, err := makers[name](algotest.Task{Action: usualAction("sac")}.Open(t, 1), change, algos.Options{Steps: 1})
			if key, _, _ := strings.Cut(change, "="); err == nil || !strings.Contains(err.Error(), key) {
				t.Errorf("%s with %s: got the error %v", name, change, err)
			}
		}
	}
}

func TestNoiseContinuesExactly(t *testing.T) {
	const steps = 300
	task := algotest.Task{Action: usualAction("sac"), Reward: paysTheCue, Limit: 7}
	for _, c := range []struct{ name, changes string }{
		{"trpo", "n_steps=5 use_sde=true sde_sample_freq=3 log_std_env_units=true"},
		{"sac", "use_sde=true use_expln=true use_sde_at_warmup=true log_std_init=0 normalize_reward=true normalize_by_return=true"},
		{"td3", "noise_type=ornstein-uhlenbeck train_episodes=4"},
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
