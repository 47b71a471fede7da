package experiment_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/demos"
)

// demonstrate writes 20 episodes of an expert, and returns the file.
func demonstrate(t *testing.T, id string, expert func(obs []float64) float64) string {
	t.Helper()
	env := must(envs.MakeVector(id, nil, 1))(t)
	episodes := make([]demos.Episode, 20)
	for i := range episodes {
		e, obs := &episodes[i], must(env.Reset(t.Context(), []uint64{uint64(i)}))(t)[0]
		for done := false; ; {
			if e.Observations = append(e.Observations, envs.Observation{Values: slices.Clone(obs.Values)}); done {
				break
			}
			action := []float64{expert(obs.Values)}
			result := must(env.Step(t.Context(), action))(t)[0]
			e.Actions, e.Rewards, e.Terminated = append(e.Actions, action), append(e.Rewards, result.Reward), result.Terminated
			obs, done = result.Observation, result.Done()
		}
	}
	var file bytes.Buffer
	path := filepath.Join(t.TempDir(), "expert.npz")
	if err := demos.NewBuilder(env.Spec()).Add(episodes...).Write(&file); err != nil || os.WriteFile(path, file.Bytes(), 0o644) != nil {
		t.Fatal(err)
	}
	return path
}

func answer(obs []float64) float64 { return max(0, math.Copysign(1, obs[0]-5)) }

func TestAClonedPolicyActsAsTheExpertInTheEnvsUnits(t *testing.T) {
	expert := func(obs []float64) float64 { return 1.5 * obs[1] }
	data := "demos=" + demonstrate(t, "Pendulum-v1", expert)
	for squash, learner := range map[string]string{"squash=false": "ppo", "squash=true": "sac"} {
		clone, _ := train(t, short(t, "bc Pendulum-v1 steps=100000 net_arch=16 batch_size=64 learning_rate=1e-2", squash, data))
		dir, _ := begin(t, short(t, learner+" Pendulum-v1", "init_from="+clone.Run))
		obs := []float64{-0.8, 0.6, 0.5}
		got := must(must(agent.Load(filepath.Join(dir, "policy.safetensors")))(t).Actor(0).Act(envs.Observation{Values: obs}))(t)[0]
		if math.Abs(got-expert(obs)) > 0.05 || *clone.HeldOutLoss > 1e-3 {
			t.Errorf("%s acts by %g, not %g, at a held-out loss of %g", learner, got, expert(obs), *clone.HeldOutLoss)
		}
	}
}

func TestTheHeldOutLossIsOfStepsThatWereNotTrainedOn(t *testing.T) {
	noise := demonstrate(t, "Quiz", func(obs []float64) float64 { return float64(int(obs[0]*1e6) % 2) })
	clone, log := train(t, short(t, "bc Quiz steps=300000 frame_stack=0 held_out=0.9 net_arch=32,32 batch_size=32 learning_rate=1e-2", "demos="+noise))
	if *clone.HeldOutLoss < 1 {
		t.Errorf("coin tosses, learned by heart, gave a held-out loss of %g\n%s", *clone.HeldOutLoss, log)
	}
}

func TestCloningResumesExactlyOnTheSameData(t *testing.T) {
	data := demonstrate(t, "Quiz", answer)
	config := short(t, "bc Quiz steps=30000 net_arch=4", "demos="+data)
	whole, _ := train(t, config)
	dir, _ := begin(t, config)
	other := demonstrate(t, "Quiz", func([]float64) float64 { return 0 })
	_, err := experiment.Resume(t.Context(), experiment.Options{Dir: dir}, "demos="+other)
	expectError(t, err, true, "demonstrations have changed")
	resumed := must(experiment.Resume(t.Context(), experiment.Options{Dir: dir}))(t)
	if !bytes.Equal(must(os.ReadFile(resumed.PolicyPath()))(t), must(os.ReadFile(whole.PolicyPath()))(t)) {
		t.Error("the resumed run ends otherwise")
	}
}

func TestAReplayOfDemonstrationsTeachesWithoutTheEnv(t *testing.T) {
	wavering := func(obs []float64) float64 { return float64(int(obs[0]*1e6) % 2) }
	data := demonstrate(t, "Quiz", wavering)
	// The run takes three steps of its own.
	const words = "dqn Quiz envs=3 steps=3 learning_starts=0 train_freq=3 gradient_steps=600 batch_size=32 gamma=0 n_steps=1 net_arch=16 learning_rate=1e-2 eval_episodes=20"
	dir, _ := begin(t, short(t, words, "demos="+data))
	for words, want := range map[string]string{"dqn Quiz buffer_size=100": "raise buffer_size", "ppo Quiz": "no replay", "dqn CartPole-v1": "does not fit the env"} {
		_, err := experiment.Train(t.Context(), short(t, words, "demos="+data), experiment.Options{Dir: t.TempDir()})
		expectError(t, err, true, want)
	}
	if err := os.Remove(data); err != nil {
		t.Fatal(err)
	}
	if result := must(experiment.Resume(t.Context(), experiment.Options{Dir: dir}))(t); *result.EvalReturnMean < 9 {
		t.Errorf("the return is %g of 10", *result.EvalReturnMean)
	}
}
