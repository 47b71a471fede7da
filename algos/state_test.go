package algos_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/dqn"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/settings"
)

func TestRestoreReadsARunsCheckpoint(t *testing.T) {
	config, err := experiment.NewConfig("dqn", "CartPole-v1", "steps=300", "envs=1", "net_arch=[8]", "learning_starts=100")
	algotest.Must(t, err)
	result, err := experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})
	algotest.Must(t, err)
	file, err := os.ReadFile(filepath.Join(filepath.Dir(result.PolicyPath()), "checkpoint.safetensors"))
	algotest.Must(t, err)

	l, err := dqn.New(native(t, "CartPole-v1"), *config.Learner.(*dqn.Config), algos.Options{Steps: 600, Seed: 9, Threads: 1})
	algotest.Must(t, err)
	defer l.Close()
	algotest.Must(t, algos.Restore(bytes.NewReader(file), l))
	policy, err := agent.Load(result.PolicyPath())
	algotest.Must(t, err)
	want, err := policy.MarshalBinary()
	if algotest.Must(t, err); l.Steps() != result.Steps || !bytes.Equal(policyBytes(t, l), want) {
		t.Errorf("the restored learner is at step %d, want %d, or has another policy than the run", l.Steps(), result.Steps)
	}
	l.Restart()
	algotest.Train(t, l, 600)
}

func saved(t *testing.T, l algos.Learner) *bytes.Buffer {
	t.Helper()
	var file bytes.Buffer
	algotest.Must(t, algos.Save(&file, l))
	return &file
}

// learnerOf returns a new learner with a run's settings, on envs with its spaces.
func learnerOf(t *testing.T, config *experiment.Config, spec envs.Spec) algos.Learner {
	t.Helper()
	var changes []string
	for _, field := range settings.Of(config.Learner) {
		changes = append(changes, field.Key+"="+strings.ReplaceAll(field.String(), " ", ""))
	}
	return makers[config.Algo].New(t, idleEnvs{spec: spec, n: config.Envs}, strings.Join(changes, " "), algos.Options{Steps: 1, Threads: 1})
}

type idleEnvs struct {
	envs.Vector
	spec envs.Spec
	n    int
}

func (e idleEnvs) Spec() envs.Spec { return e.spec }
func (e idleEnvs) Len() int        { return e.n }

func TestRestoreReadsTheCheckpointsOfEarlierReleases(t *testing.T) {
	for release, names := range map[string][]string{"v1": {"c51", "dqn", "ppo", "reinforce", "sac", "td3", "trpo", "vpg"}, "v2": append([]string{"ppo-lstm", "sac-warm"}, allBut("xqc")...)} {
		for _, name := range names {
			t.Run(release+"/"+name, func(t *testing.T) {
				dir := filepath.Join("..", "internal", "compat", "testdata", release, "runs", name)
				config, err := experiment.RunConfig(dir)
				algotest.Must(t, err)
				policy, err := agent.Load(filepath.Join(dir, "policy.safetensors"))
				algotest.Must(t, err)
				file, err := os.ReadFile(filepath.Join(dir, "checkpoint.safetensors"))
				algotest.Must(t, err)
				l := learnerOf(t, config, policy.Design().Env)
				if algotest.Must(t, algos.Restore(bytes.NewReader(file), l)); l.Steps() == 0 {
					t.Error("the learner has taken no steps")
				}
			})
		}
	}
}

func TestRestoreRefusesAnotherLearner(t *testing.T) {
	for _, c := range []struct {
		savedName, savedChanges, name, changes string
		streams, cut                           int
		want                                   string
	}{
		{"dqn", "", "sac", "", 2, 0, "has other spaces"},
		{"dqn", "", "dqn", "", 3, 0, "has 2 envs or streams, and this one has 3"},
		{"dqn", "", "dqn", "", 2, 1, "the saved learner is truncated"},
		{"dqn", "", "dqn", "net_arch=[8]", 2, 0, "has net_arch=[16, 16], and this one has net_arch=[8]"},
		{"dqn", "normalize_obs=true", "dqn", "", 2, 0, "has normalize_obs=true, and this one has normalize_obs=false"},
		{"dqn", "", "dqn", "normalize_obs=true", 2, 0, "has normalize_obs=false, and this one has normalize_obs=true"},
		{"dqn", "", "dqn", "activation_fn=tanh", 2, 0, "activation_fn=tanh"},
		{"dqn", "", "dqn", "buffer_size=300", 2, 0, "buffer_size=300"},
		{"dqn", "", "dqn", "prioritized_replay=true", 2, 0, "prioritized_replay=true"},
		{"c51", "", "c51", "v_max=6", 2, 0, "v_max=6"},
		{"sac", "use_sde=true", "sac", "use_sde=true use_expln=true", 2, 0, "use_expln=true"},
		{"sac", "", "td3", "", 2, 0, "another policy head: squashed, where this one has deterministic"},
		{"ppo", "", "trpo", "", 2, 0, "learner.value.params, which this one lacks"},
	} {
		from, _ := withoutEnv(t, c.savedName, 2, 1, c.savedChanges)
		l, _ := withoutEnv(t, c.name, c.streams, 1, c.changes)
		file := saved(t, from)
		file.Truncate(file.Len() - c.cut)
		checkError(t, algos.Restore(file, l), c.want)
	}
}

func TestRestoreAllowsSettingsThatDoNotChangeTheStatesMeaning(t *testing.T) {
	from, _ := withoutEnv(t, "ppo", 2, 1, "")
	l, _ := withoutEnv(t, "ppo", 2, 1, "learning_rate=0.5 init=uniform log_std_init=-1 find_action_range=true")
	algotest.Must(t, algos.Restore(saved(t, from), l))
}

func TestRestoreRefusesAnotherNetworkOfTheSameShape(t *testing.T) {
	with := func(activation func(ad.Value) ad.Value) algos.Learner {
		network := nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
			return l.Dense(activation(l.Dense(x, 4)), outputs)
		})
		return makers["dqn"].New(t, native(t, "CartPole-v1"), "", algos.Options{Steps: 1, Network: network})
	}
	algotest.Must(t, algos.Restore(saved(t, with(ad.Tanh)), with(ad.Tanh)))
	checkError(t, algos.Restore(saved(t, with(ad.Tanh)), with(ad.ReLU)), "another policy network")
}

type withCounter struct {
	*qLearner
	counter int
}

func (l *withCounter) State() algos.State {
	return l.qLearner.State().Add("own", algos.State{"counter": &l.counter})
}

func TestRestoreChecksAnOwnLearner(t *testing.T) {
	own := func(normalize bool) *qLearner {
		s := dqn.Default().OffPolicySettings
		s.NormalizeReward = normalize
		l, err := newQLearner(native(t, "CartPole-v1"), s, algos.Options{Steps: 1})
		algotest.Must(t, err)
		t.Cleanup(l.Close)
		return l.(*qLearner)
	}
	checkError(t, algos.Restore(saved(t, own(true)), own(false)), "has normalize_reward=true")
	checkError(t, algos.Restore(saved(t, &withCounter{qLearner: own(false)}), own(false)), "has learner.own.counter, which this one lacks")
	checkError(t, algos.Restore(saved(t, own(false)), &withCounter{qLearner: own(false)}), "lacks learner.own.counter, which this one has")
}

// endsAfter is a vector that fails after some steps.
type endsAfter struct {
	envs.Vector
	steps int
}

func (e *endsAfter) Step(ctx context.Context, actions []float64) ([]envs.Result, error) {
	if e.steps--; e.steps < 0 {
		return nil, errors.New("the env has gone")
	}
	return e.Vector.Step(ctx, actions)
}

func TestALearnerMovesBetweenEnvsAndRecordedSteps(t *testing.T) {
	forEach(t, []string{"dqn", "ppo", "reinforce"}, func(t *testing.T, name string) {
		// The env fails within an episode, and within PPO's rollout.
		env := &endsAfter{native(t, "CartPole-v1"), 3}
		from := newSmall(t, name, env, 1000, "")
		for err := error(nil); err == nil; {
			_, err = from.Iterate(t.Context())
		}
		x, err := algos.NewExperience(env.Spec(), 1)
		algotest.Must(t, err)
		l := makers[name].New(t, noEnv, smallSettings(name, ""), algos.Options{Steps: 1000, Experience: x})
		algotest.Must(t, algos.Restore(saved(t, from), l))
		if l.Steps() != 3 || !bytes.Equal(policyBytes(t, l), policyBytes(t, from)) {
			t.Errorf("the restored learner is at step %d, or has another policy", l.Steps())
		}

		obs := see(0, 0, 0, 0)
		for range 29 {
			algotest.Must(t, errors.Join(x.Reward(record(t, x, 0, obs, 0), 7), x.End(0, obs, true)))
		}
		if got := drain(t, l).Returns; !slices.Equal(got, slices.Repeat([]float64{7}, 29)) {
			t.Errorf("the returns are %v; the env's episode must not run on into a recorded one", got)
		}

		back := newSmall(t, name, native(t, "CartPole-v1"), 1000, "")
		algotest.Must(t, algos.Restore(saved(t, l), back))
		algotest.Train(t, back, 200)
		record(t, x, 0, obs, 0)
		checkError(t, algos.Restore(saved(t, l), newSmall(t, name, native(t, "CartPole-v1"), 1000, "")), "recorded steps that it has yet to learn from")
	})
}

func TestALearnerOfSeveralEnvsContinuesOnRecordedStreams(t *testing.T) {
	env, err := envs.MakeVector("CartPole-v1", nil, 2)
	algotest.Must(t, err)
	from := newSmall(t, "dqn", env, 1000, "")
	algotest.Train(t, from, 200)
	x, err := algos.NewExperience(env.Spec(), 2)
	algotest.Must(t, err)
	l := makers["dqn"].New(t, noEnv, smallSettings("dqn", ""), algos.Options{Steps: 1000, Experience: x})
	algotest.Must(t, algos.Restore(saved(t, from), l))
	obs := see(0, 0, 0, 0)
	for stream := range 2 {
		algotest.Must(t, errors.Join(x.Reward(record(t, x, stream, obs, 0), 7), x.End(stream, obs, true)))
	}
	if got := drain(t, l).Returns; !slices.Equal(got, []float64{7, 7}) || bytes.Equal(policyBytes(t, l), policyBytes(t, from)) {
		t.Errorf("the returns are %v, want 7 and 7, or the policy has not learned from them", got)
	}
}

func TestRestoreRefusesToDropUnevenStepsOnAGoalEnv(t *testing.T) {
	for streams, refusal := range map[int]string{1: "would keep only", 2: ""} {
		env, err := envs.MakeVector("BitFlipping-v0", nil, 2)
		algotest.Must(t, err)
		observations, err := env.Reset(t.Context(), []uint64{1, 2})
		algotest.Must(t, err)
		x, err := algos.NewExperience(env.Spec(), 2)
		algotest.Must(t, err)
		l := makers["dqn"].New(t, noEnv, smallSettings("dqn", "buffer_size=100"), algos.Options{Steps: 1000, Experience: x})
		for i := range 80 {
			algotest.Must(t, errors.Join(x.Reward(record(t, x, i%streams, observations[0], 0), 1), x.End(i%streams, observations[0], true)))
		}
		drain(t, l)
		if err := algos.Restore(saved(t, l), newSmall(t, "dqn", env, 1000, "buffer_size=100")); refusal == "" {
			algotest.Must(t, err)
		} else {
			checkError(t, err, refusal)
		}
	}
}

func TestASaveThroughAWrapperRestoresIntoTheLearnerItself(t *testing.T) {
	wrapped := struct{ algos.Learner }{newSmall(t, "dqn", native(t, "CartPole-v1"), 1000, "")}
	algotest.Train(t, wrapped, 200)
	l := newSmall(t, "dqn", native(t, "CartPole-v1"), 1000, "")
	algotest.Must(t, algos.Restore(saved(t, wrapped), l))
	if !bytes.Equal(policyBytes(t, l), policyBytes(t, wrapped)) {
		t.Error("the policies differ")
	}
}
