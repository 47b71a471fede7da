package algos_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// Each case also runs through many checkpoints, which must neither put its
// warning off nor repeat it.
func TestSymptomsAreNamedOnceWithASetting(t *testing.T) {
	testenv.Long(t)
	box := usualAction("sac")
	pays := func(reward float64, every int) func(algotest.Scene, []float64) float64 {
		return func(s algotest.Scene, _ []float64) float64 {
			if s.Total%every == 0 {
				return reward
			}
			return 0
		}
	}
	faintly := func(s algotest.Scene, action []float64) float64 { return 1e-3 * paysTheCue(s, action) }
	for _, c := range []struct {
		symptom, setting string
		learners         []string
		task             algotest.Task
		changes          string
		steps            int
	}{
		{"line search keeps failing", "target_kl", []string{"trpo"}, algotest.Task{Action: box, Reward: aimsAtZero, Length: 1}, "target_kl=50 line_search_max_iter=1", 1000},
		{"KL is zero", "learning_rate", []string{"reinforce", "vpg", "ppo"}, algotest.Task{Reward: paysTheCue, Length: 20}, "learning_rate=1e-12", 7000},
		{"no reward seen yet", "denser reward", []string{"reinforce", "ppo", "dqn"}, algotest.Task{Length: 20}, "learning_rate=1e-3", 11_000},
		{"KL is far over its limit", "learning_rate", []string{"ppo"}, algotest.Task{Action: box, Reward: paysTheCue, Length: 1}, "learning_rate=0.3 target_kl=0.01", 1000},
		{"KL is far over its limit", "learning_rate", []string{"vpg", "ppo"}, algotest.Task{Action: box, Reward: aimsAtZero, Length: 1}, "learning_rate=3", 300},
		{"explained variance stays negative", "normalize_reward", onPolicy[1:], algotest.Task{Reward: faintly, Length: 1, Noise: 4}, "learning_rate=1e-5", 1000},
		{"entropy has collapsed early", "ent_coef", onPolicy, algotest.Task{Reward: paysTheCue, Length: 4}, "learning_rate=0.1", 6000},
		{"mass piles up at an edge", "v_max", []string{"c51"}, algotest.Task{Reward: pays(1, 1)}, "gamma=0.99", 2000},
		{"mass piles up at an edge", "v_min", []string{"c51"}, algotest.Task{Reward: pays(-1, 1)}, "gamma=0.99", 2000},
		{"mass piles up at an edge", "v_max", []string{"c51"}, algotest.Task{Reward: pays(5, 10)}, "gamma=0.99 target_update_interval=10", 2000},
		{"Q-values diverge", "target_update_interval", []string{"dqn"}, algotest.Task{Reward: pays(1, 1), Limit: 2}, "gamma=1 target_update_interval=4", 1000},
		{"Q-values diverge", "tau", twins[:3], algotest.Task{Reward: pays(1, 1), Limit: 2}, "gamma=1 tau=1", 1000},
		{"Q-values diverge", "batch_size", []string{"crossq"}, algotest.Task{Reward: pays(1, 1), Limit: 2}, "gamma=1", 1000},
		{"Q-values diverge", "target_update_interval", []string{"td7"}, algotest.Task{Reward: pays(1, 1), Limit: 2}, "gamma=1 target_update_interval=1", 1000},
	} {
		t.Run(c.symptom, func(t *testing.T) {
			forEach(t, c.learners, func(t *testing.T, name string) {
				task, changes := c.task, c.changes
				if task.Action.Kind == "" {
					task.Action = usualAction(name)
				}
				if name == "vpg" {
					changes += " vf_learning_rate=1e-5"
				}
				open := func() (algos.Learner, envs.Vector) {
					env := task.Open(t, 1)
					return newSmall(t, name, env, 20*c.steps, changes), env
				}
				l, _ := open()
				warnings := algotest.Train(t, l, c.steps).Warnings
				named := slices.DeleteFunc(slices.Clone(warnings), func(w string) bool { return !strings.Contains(w, c.symptom) })
				if len(named) != 1 || !strings.Contains(named[0], c.setting) {
					t.Errorf("got the warnings %q, want one with %q and %q", warnings, c.symptom, c.setting)
				}
				if _, resumed := trainInHops(t, open, c.steps, c.steps/30); !slices.Equal(resumed.Warnings, warnings) {
					t.Errorf("through checkpoints the warnings are %q, want %q", resumed.Warnings, warnings)
				}
			})
		})
	}
}

func TestHarmlessLookalikesGetNoWarning(t *testing.T) {
	pays := func(algotest.Scene, []float64) float64 { return 1 }
	for _, c := range []struct {
		name, learner string
		task          algotest.Task
		changes       string
	}{
		{"a return on the edge of the support", "c51", algotest.Task{Reward: pays}, "gamma=0.8"},
		{"some episodes without a reward", "reinforce", algotest.Task{Length: 10}, "learning_rate=1e-3"},
		{"values from a bonus that has since shrunk", "sac", algotest.Task{}, "gamma=0.99 ent_coef_init=10 learning_rate=0.03 target_entropy=-5"},
	} {
		c.task.Action = usualAction(c.learner)
		if log := algotest.Train(t, newSmall(t, c.learner, c.task.Open(t, 1), 30_000, c.changes), 3000); len(log.Warnings) > 0 {
			t.Errorf("%s: %q", c.name, log.Warnings)
		}
	}
}

// healthyRun trains on a native env, and wants no warning and a mean of the
// last ten returns of at least goal.
type healthyRun struct {
	learner, env, changes string
	steps                 int
	goal                  float64
}

func (r healthyRun) check(t *testing.T) {
	t.Run(r.learner+" "+r.env, func(t *testing.T) {
		t.Parallel()
		l := makers[r.learner].New(t, native(t, r.env), r.changes, algos.Options{Steps: r.steps, Seed: 1, Threads: 1})
		log := algotest.Train(t, l, r.steps)
		if len(log.Warnings) > 0 {
			t.Errorf("got the warnings %q", log.Warnings)
		}
		if got := meanOfLast(10, log.Returns); got < r.goal {
			t.Errorf("the return is %.1f, want %g", got, r.goal)
		}
	})
}

// A random policy gets about 22 on CartPole and -1200 on Pendulum.
func TestHealthyRunsLearnWithoutWarnings(t *testing.T) {
	testenv.Long(t)
	const quick = "net_arch=[64,64] batch_size=64 learning_rate=1e-3 learning_starts=1000"
	for _, run := range []healthyRun{
		{"reinforce", "CartPole-v1", "", 200_000, 150},
		{"vpg", "CartPole-v1", "learning_rate=0.002 vf_learning_rate=0.01 lr_schedule=linear n_steps=500 n_critic_updates=10", 100_000, 150},
		{"trpo", "CartPole-v1", "", 60_000, 300},
		{"ppo", "CartPole-v1", "", 60_000, 300},
		{"dqn", "CartPole-v1", "", 120_000, 100},
		{"c51", "CartPole-v1", "", 80_000, 100},
		{"sac", "Pendulum-v1", quick, 14_000, -400},
		{"td3", "Pendulum-v1", quick, 16_000, -400},
		{"tqc", "Pendulum-v1", quick + " n_quantiles=10", 9000, -400},
		{"crossq", "Pendulum-v1", quick + " critic_width=1", 9000, -400},
		{"td7", "Pendulum-v1", quick + " net_arch=[32,32] embedding_size=32 target_update_interval=50", 12_000, -400},
	} {
		run.check(t)
	}
}

func TestMetricsAreReported(t *testing.T) {
	const (
		policy = "losses/policy_loss losses/entropy losses/loss_before losses/loss_after losses/loss_change losses/mean_kl policy/std policy/log_prob_std "
		values = "losses/value_loss losses/explained_variance "
		q      = "losses/td_loss losses/q_values charts/epsilon "
		twin   = "losses/qf1_values losses/qf2_values losses/qf_loss losses/actor_loss "
		soft   = "losses/alpha losses/alpha_loss losses/entropy"
	)
	wanted := map[string]string{
		"reinforce": policy,
		"vpg":       policy + values,
		"trpo":      policy + values + "trpo/backtracks trpo/line_search_success trpo/line_search_failures",
		"ppo":       policy + values + "losses/approx_kl losses/clipfrac ppo/epochs",
		"dqn":       q,
		"c51":       q + "c51/clipped_mass",
		"sac":       twin + soft,
		"td3":       twin,
		"tqc":       "losses/q_values losses/qf_loss losses/actor_loss " + soft,
		"crossq":    twin + soft,
		"xqc":       "losses/q_values losses/qf_loss losses/actor_loss xqc/clipped_mass " + soft,
		"td7":       twin + "losses/encoder_loss",
	}
	forEach(t, all, func(t *testing.T, name string) {
		task := algotest.Task{Action: usualAction("sac"), Reward: paysTheCue, Length: 5}
		if slices.Contains(qLearners, name) {
			task.Action = usualAction(name)
		}
		log := algotest.Train(t, newSmall(t, name, task.Open(t, 1), 200, ""), 200)
		for _, metric := range strings.Fields("charts/learning_rate " + wanted[name]) {
			if log.Metrics[metric] == nil {
				t.Errorf("%s is missing", metric)
			}
			delete(log.Metrics, metric)
		}
		for metric := range log.Metrics {
			t.Errorf("%s is not expected", metric)
		}
	})
}
