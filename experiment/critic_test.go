package experiment_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// stairs has episodes of three steps, whose rewards are the base plus the rises. The first step also pays
// 10·(action - 12) if the env is steered, and the last pays 20·luck. Luck is 0 or 1 for a whole episode.
type stairs struct {
	base              float64
	steered, discrete bool
	// forgets hides the luck after the first step.
	forgets bool

	time, luck float64
	rng        *rand.Rand
}

var rises = [3]float64{30, -20, 50}

func (s *stairs) Spec() envs.Spec {
	action := envs.Box([]float64{11}, []float64{13}, 1)
	if s.discrete {
		action = envs.Discrete(3)
		action.Low, action.High = envs.Bounds{11}, envs.Bounds{13}
	}
	return envs.Spec{Observation: envs.Dict(map[string]envs.Space{"luck": envs.Box([]float64{0}, []float64{1}, 1), "time": envs.Discrete(4)}), Action: action}
}

func (s *stairs) Seed(seed uint64) { s.rng = rand.New(rand.NewPCG(seed, 0)) }

func (s *stairs) see(luck, time float64) envs.Observation {
	if s.forgets && time > 0 {
		luck = 0
	}
	return envs.Observation{Values: []float64{luck, time}}
}

func (s *stairs) Reset() (envs.Observation, error) {
	s.time, s.luck = 0, float64(s.rng.IntN(2))
	return s.see(s.luck, 0), nil
}

func (s *stairs) reward(luck float64, time int, action float64) float64 {
	reward := s.base + rises[time]
	if time == 0 && s.steered {
		reward += 10 * (action - 12)
	} else if time == 2 {
		reward += 20 * luck
	}
	return reward
}

func (s *stairs) Step(action []float64) (envs.Step, error) {
	reward := s.reward(s.luck, int(s.time), action[0])
	s.time++
	return envs.Step{Observation: s.see(s.luck, s.time), Reward: reward, Terminated: s.time == 3}, nil
}

// q is the true value at γ = 0.9. Only the first action matters, so it is that of every policy.
func (s *stairs) q(luck float64, time int, action float64) float64 {
	if time == 3 {
		return 0
	}
	return s.reward(luck, time, action) + 0.9*s.q(luck, time+1, 12)
}

func trainStairs(t *testing.T, env stairs, algo, changes string) *experiment.Result {
	t.Helper()
	id := fmt.Sprintf("Stairs%d-v0", len(envs.IDs()))
	envs.Register(id, func(envs.Args) (envs.Env, error) { return new(env), nil })
	words := strings.Fields("preset=reference gamma=0.9 net_arch=[24,24] threads=1 eval_episodes=1 normalize_obs=true lr_schedule=linear " + changes)
	return must(experiment.Train(t.Context(), must(experiment.NewConfig(algo, id, words...))(t), experiment.Options{Dir: t.TempDir()}))(t)
}

// reading is what Go read from a critic for one episode, for Python to repeat.
type reading struct {
	Path         string
	Observations [][]float64
	Values, Q    []float64
}

func TestCriticsGiveTheTrueValues(t *testing.T) {
	const (
		on   = "steps=6000 envs=4 n_steps=30 learning_rate=0.01 normalize_reward=true "
		ppo  = on + "batch_size=60 n_epochs=4 "
		off  = "steps=2000 learning_starts=900 batch_size=24 learning_rate=0.005 normalize_reward=true "
		soft = off + "tau=0.1 ent_coef=0 "
		dqn  = off + "train_freq=1 target_update_interval=30 "
	)
	var readings []reading
	for _, c := range []struct {
		algo, changes string
		env           stairs
	}{
		{"ppo", ppo, stairs{}},
		{"ppo", ppo + "robust_reward=true robust_obs=true critic_only=[luck]", stairs{}},
		{"ppo", ppo + "robust_reward=true share_features_extractor=true", stairs{base: 1000}},
		{"ppo", ppo + "robust_reward=true recurrent=gru lstm_hidden_size=8", stairs{forgets: true}},
		{"vpg", on + "robust_reward=true n_critic_updates=10 vf_learning_rate=0.01", stairs{discrete: true}},
		{"trpo", on + "robust_reward=true", stairs{discrete: true}},
		{"dqn", dqn, stairs{steered: true, discrete: true}},
		{"dqn", dqn + "robust_reward=true", stairs{steered: true, discrete: true, base: 1000}},
		{"c51", dqn + "n_atoms=21", stairs{steered: true, discrete: true}},
		{"sac", soft + "critic_only=[luck]", stairs{steered: true}},
		{"sac", soft + "robust_reward=true normalize_obs=false", stairs{steered: true, base: 1000}},
		{"td3", off + "tau=0.1", stairs{steered: true}},
		{"tqc", soft + "n_quantiles=5 top_quantiles_to_drop_per_net=0", stairs{steered: true}},
		{"crossq", off + "ent_coef=0 critic_width=1 renorm_warmup_steps=300", stairs{steered: true}},
		{"td7", off + "embedding_size=8 target_update_interval=30", stairs{steered: true}},
	} {
		path := trainStairs(t, c.env, c.algo, c.changes).PolicyPath()
		policy := must(agent.Load(path))(t)
		critic, worst := must(policy.Critic())(t), 0.0
		actor := must(policy.ActorFor(c.env.Spec(), 0))(t)
		for luck := range 2 {
			r := reading{Path: path}
			critic.Reset()
			for time := range 3 {
				obs := c.env.see(float64(luck), float64(time))
				critic.Steps = []int{time}
				value := must(critic.Value(obs))(t)[0]
				r.Observations, r.Values = append(r.Observations, obs.Values), append(r.Values, value)
				worst = max(worst, math.Abs(value-c.env.q(float64(luck), time, must(actor.Act(obs))(t)[0])))
				if q, err := critic.Q(obs, []float64{11}); c.env.steered {
					r.Q, worst = append(r.Q, must(q, err)(t)), max(worst, math.Abs(q-c.env.q(float64(luck), time, 11)))
				} else {
					expectError(t, err, false, "and no Q")
				}
			}
			readings = append(readings, r)
		}
		// An ignored action or luck would be off by 10 or more.
		if t.Logf("%s is off by %.2f at most", c.algo, worst); !(worst < 5) {
			t.Errorf("%s %s: a value is off by %.2f", c.algo, c.changes, worst)
		}
		critic.Steps = nil
		if _, err := critic.Value(c.env.see(0, 0)); (err != nil) != (c.env.base > 0) {
			t.Errorf("%s %s: without Steps, the error is %v", c.algo, c.changes, err)
		}
	}
	python := exec.Command(testenv.Python(t), "-B", "testdata/critics.py")
	python.Stdin, python.Env = bytes.NewReader(must(json.Marshal(readings))(t)), append(os.Environ(), "PYTHONPATH=../py")
	if output, err := python.CombinedOutput(); err != nil {
		t.Errorf("Python reads other values: %v\n%s", err, output)
	}
}

func TestEachPolicyOfARunHasItsOwnCritic(t *testing.T) {
	obs := envs.Observation{Values: []float64{0, 0, 0, 0}}
	valueOf := func(path string) (float64, error) {
		critic, err := must(agent.Load(path))(t).Critic()
		if err != nil {
			return 0, err
		}
		return must(critic.Value(obs))(t)[0], nil
	}
	// The run stops at each evaluation, where its last policy is the one that was evaluated.
	var best, bestValue float64
	opts := experiment.Options{Dir: t.TempDir(), Hook: func(e experiment.Event) error {
		if e.Evaluation != nil {
			return experiment.ErrStop
		}
		return nil
	}}
	result, differed := must(experiment.Train(t.Context(), tinyConfig(t, "ppo", "eval_every=40", "learning_rate=0.05"), opts))(t), false
	for {
		last := must(valueOf(result.PolicyPath()))(t)
		if *result.EvalReturnMean >= best {
			best, bestValue = *result.EvalReturnMean, last
		}
		if got := must(valueOf(result.BestPath()))(t); got != bestValue {
			t.Fatalf("at step %d the best policy's value is %v, not %v", result.Steps, got, bestValue)
		}
		if differed = last != bestValue; differed || !result.Stopped {
			break
		}
		result = must(experiment.Resume(t.Context(), opts))(t)
	}
	if !differed {
		t.Fatal("the last policy was always the best, so the test shows nothing")
	}

	critic := filepath.Join(result.Run, "best.critic.safetensors")
	_, err := agent.Load(critic)
	expectError(t, err, false, "holds a critic")
	must(0, os.Rename(filepath.Join(result.Run, "policy.critic.safetensors"), critic))(t)
	_, err = valueOf(result.BestPath())
	expectError(t, err, false, "the critic of another policy")
	if _, err = valueOf(result.PolicyPath()); !errors.Is(err, agent.ErrNoCritic) {
		t.Errorf("without its file, the critic's error is %v", err)
	}
	// The checkpoint has the best policy's critic too.
	must(experiment.Resume(t.Context(), experiment.Options{Dir: opts.Dir, Hook: func(experiment.Event) error { return experiment.ErrStop }}, "steps=2000", "eval_every=0"))(t)
	if got := must(valueOf(result.BestPath()))(t); got != bestValue {
		t.Errorf("after resuming, the best policy's value is %v, not %v", got, bestValue)
	}

	for _, algo := range []string{"reinforce", "vpg"} { // This vpg has the linear baseline.
		result, _ := train(t, tinyConfig(t, algo, "steps=100"))
		_, err := valueOf(result.PolicyPath())
		expectError(t, err, false, "this "+algo+" policy has no critic")
	}
}

func TestAGameHasACriticForEachPolicyAndTakesChanges(t *testing.T) {
	config := func() *experiment.Config {
		return must(experiment.NewConfig("ppo", "mpe2.simple_spread_v4:parallel_env", strings.Fields(
			"policies=separate steps=600 envs=2 n_steps=25 batch_size=25 n_epochs=1 net_arch=8 threads=1 eval_episodes=0 log_every=100")...))(t)
	}
	opts := experiment.Options{Dir: t.TempDir(), Hook: once(100, stopRun)}
	must(experiment.Train(t.Context(), config(), opts))(t)
	resumed := must(experiment.Resume(t.Context(), opts, "learning_rate=0.02"))(t)
	opts = experiment.Options{Dir: t.TempDir(), Hook: once(100, func(e experiment.Event) error { return e.Set("learning_rate=0.02") })}
	result := must(experiment.Train(t.Context(), config(), opts))(t)
	if !bytes.Equal(policyBytes(t, result), policyBytes(t, resumed)) {
		t.Error("the policy is not that of a resumed run")
	}
	policy, seen := must(agent.Load(result.PolicyPath()))(t), map[float64]bool{}
	for _, name := range []string{"agent_0", "agent_1", "agent_2"} {
		critic := must(must(policy.For(name))(t).Critic())(t)
		_, err := critic.Value(envs.Observation{Values: make([]float64, 18)})
		expectError(t, err, false, "the game's state")
		value := must(critic.Value(envs.Observation{Values: make([]float64, 18+54)}))(t)[0]
		if seen[value] || value >= 0 { // Every reward is negative.
			t.Errorf("%s has the value %v, and the others have %v", name, value, seen)
		}
		seen[value] = true
	}
}
