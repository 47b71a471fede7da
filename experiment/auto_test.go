package experiment_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func TestTheLearnerIsChosenByTheEnvAndTheUsersSettings(t *testing.T) {
	m := newMachine(t, "CartPole-v1", 5*time.Millisecond)
	slowBox := "Slow" + m.env
	envs.Register(slowBox, func(envs.Args) (envs.Env, error) {
		env, err := envs.Make("Pendulum-v1", nil)
		return hooked{env, nil, func() error { m.elapsed.Add(m.perStep.Load()); return nil }}, err
	})
	busy, steps := "Busy"+m.env, 0 // The machine delays two steps in three.
	envs.Register(busy, func(envs.Args) (envs.Env, error) {
		env, err := envs.Make("CartPole-v1", nil)
		return hooked{env, nil, func() error { steps++; m.elapsed.Add(int64(steps%3) * m.perStep.Load()); return nil }}, err
	})
	for given, wanted := range map[string]string{
		busy:                                  "algo=ppo",
		"CartPole-v1":                         "algo=ppo steps=200000 patience=6 eval_every=10000 final_policy=best",
		"CartPole-v1 time=1m":                 "algo=ppo steps=0 patience=0 envs=8",
		"CartPole-v1 eval_episodes=0":         "algo=ppo patience=0 final_policy=last",
		"CartPole-v1 final_policy=last":       "final_policy=last",
		"CartPole-v1 dueling=true":            "algo=dqn dueling=true",
		"CartPole-v1 n_atoms=11":              "algo=c51",
		"CartPole-v1 algo=vpg":                "algo=vpg final_policy=last patience=0",
		"MountainCar-v0 time=1m":              "algo=ppo gae_lambda=0.98",
		"Pendulum-v1 time=1h":                 "algo=ppo steps=0",
		"Pendulum-v1 time=1h recurrent=lstm":  "algo=ppo",
		"Pendulum-v1 time=1h ent_coef=auto":   "algo=xqc",
		"MountainCarContinuous-v0 steps=1000": "algo=xqc train_freq=1",
		"BitFlipping-v0":                      "algo=dqn steps=100000", // The env's own entry applies.
		"classic/connect_four-v3":             "algo=ppo",
		filmedID:                              "algo=ppo",
		m.env:                                 "algo=dqn train_freq=1 gradient_steps=4 layer_norm=true envs=4 steps=100000",
		m.env + " envs=3 train_freq=2":        "algo=dqn train_freq=2 envs=3",
		m.env + " preset=reference":           "algo=dqn envs=1 steps=500000",
		m.env + " clip_range=0.1":             "algo=ppo n_steps=64",
		m.env + " time=10s":                   "algo=dqn learning_starts=200",
		m.env + " time=10s clip_range=0.1":    "algo=ppo n_steps=25",
		m.env + " net_arch=[]":                "algo=dqn layer_norm=false",
		slowBox + " net_arch=[]":              "algo=ppo",
		slowBox + " normalize_reward=false":   "algo=ppo",
		slowBox + " normalize_by_return=true": "algo=td7",
		slowBox + " steps=900":                "algo=xqc learning_starts=90",
		slowBox:                               "algo=xqc train_freq=1",
	} {
		config := must(experiment.LoaderWithClock(m.now).AutoConfig(t.Context(), strings.Fields("env="+given)...))(t)
		texts := settings.Of(config, config.Learner).Texts()
		for pair := range strings.FieldsSeq(wanted) {
			if key, value, _ := strings.Cut(pair, "="); texts[key] != value {
				t.Errorf("%s gives %s=%s, and not %s", given, key, texts[key], value)
			}
		}
	}
	for change, words := range map[string]string{
		"n_steps=128": "n_steps means different things", "n_quantiles=5": "other learners: tqc", "gama=1": "the nearest is gamma", "gamma=2": "gamma is 2",
	} {
		_, err := experiment.AutoConfig(t.Context(), "CartPole-v1", change)
		expectError(t, err, true, words)
	}
}

func TestCheapContinuousStepsGoToXQCOnlyIfEpisodesCanBeLong(t *testing.T) {
	spec := func(limit int) *envs.Spec {
		return &envs.Spec{Observation: envs.Discrete(2), Action: envs.Box([]float64{-1}, []float64{1}), MaxSteps: limit}
	}
	for _, c := range []struct {
		task catalog.Task
		want string
	}{
		{catalog.Task{Spec: spec(1000), Ends: true}, "xqc"},
		{catalog.Task{Spec: spec(0), Time: time.Minute}, "xqc"},
		{catalog.Task{Spec: spec(0), Ends: true}, "ppo"},
		{catalog.Task{Spec: spec(200), Time: time.Hour}, "ppo"},
		{catalog.Task{Spec: spec(200), StepTime: time.Second}, "xqc"},
		{catalog.Task{Spec: spec(1000), Native: true}, "ppo"},
		{catalog.Task{Spec: spec(1000), Time: 10 * time.Second}, "ppo"},
		{catalog.Task{Spec: spec(1000), Steps: 10_000_000}, "ppo"},
	} {
		if got := catalog.Choose(c.task)[0].Algo; got != c.want {
			t.Errorf("%+v with the limit %d gets %s, and not %s", c.task, c.task.Spec.MaxSteps, got, c.want)
		}
	}
}

func TestTheChoiceSeesEpisodesEndInAnEnvThatDeclaresNoLimit(t *testing.T) {
	file := filepath.Join(t.TempDir(), "swing.py")
	must(0, os.WriteFile(file, []byte(`import gymnasium
class Swing(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))
    def __init__(self, ends):
        self.left = ends
    def reset(self, seed=None, options=None):
        return self.observation_space.sample(), {}
    def step(self, action):
        self.left -= 1
        return action, 0.0, self.left == 0, False, {}
`), 0o666))(t)
	for ends, want := range map[string]string{"200": "ppo", "201": "xqc"} {
		changes := []string{"env=" + file + ":Swing", "python=" + testenv.Python(t), "env_args={ends: " + ends + "}"}
		var now time.Time // The 200 steps take longer than the trial of a costly env does.
		clock := func() time.Time { now = now.Add(time.Millisecond); return now }
		if got := must(experiment.LoaderWithClock(clock).AutoConfig(t.Context(), changes...))(t).Algo; got != want {
			t.Errorf("with ends=%s the choice is %s, and not %s", ends, got, want)
		}
	}
}

func TestAnAutomaticRunMakesDoWithAnEnvThatOpensOnlyOnce(t *testing.T) {
	file := filepath.Join(t.TempDir(), "robot.py")
	must(0, os.WriteFile(file, []byte(`import fcntl, gymnasium

class Robot(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.lock = open(__file__)
        fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
`), 0o666))(t)
	changes := []string{"python=" + testenv.Python(t), "steps=8", "eval_episodes=0", "isolate=always", "task_seed=none"}
	config := must(experiment.AutoConfig(t.Context(), file+":Robot", changes...))(t)
	config.Envs = 2 // This spares the starts of six workers.
	result, log := train(t, config)
	if stored := must(experiment.RunConfig(result.Run))(t); stored.Envs != 1 || !strings.Contains(log, "Only one copy") {
		t.Errorf("the run has %d envs:\n%s", stored.Envs, log)
	}
}

func TestAnEnvsEntryOverridesTheSettingsOfTheChoice(t *testing.T) {
	automatic := must(settings.ReadYAML(strings.NewReader("{learning_starts: 7, batch_size: 7}")))(t)
	config := must(experiment.NewConfig("td7", "Pendulum-v1"))(t)
	fields := settings.Of(config, config.Learner)
	preset := must(must(catalog.Find("td7"))(t).Preset(catalog.Choice{Tuned: true, Env: "Pendulum-v1", Automatic: automatic}))(t)
	if err := fields.Apply(preset); err != nil || fields.Texts()["learning_starts"] != "1000" || fields.Texts()["batch_size"] != "7" {
		t.Errorf("the preset has %v, with the error %v", fields.Values("learning_starts", "batch_size"), err)
	}
}

func TestAnAutomaticRunReportsItsBestPolicyOnFreshEpisodes(t *testing.T) {
	// With this learning rate the policy is unsteady, so that the last one is not the best.
	config := must(experiment.AutoConfig(t.Context(), "CartPole-v1", "steps=2560", "envs=1", "eval_every=256", "eval_episodes=3", "learning_rate=0.3", "n_epochs=2", "net_arch=8", "lr_schedule=constant", "threads=1"))(t)
	result, log := train(t, config)
	returns := numbers(t, result.Run, "eval/episodic_return")
	best := slices.Max(returns)
	if best == returns[len(returns)-1] || returns[result.BestStep/256-1] != best || !strings.Contains(log, "Chose ppo, since") {
		t.Fatalf("the best step is %d, of the evaluations %v:\n%s", result.BestStep, returns, log)
	}
	env := must(config.OpenEval(t.Context(), experiment.OpenOptions{}))(t)
	defer env.Close()
	picking, fresh := config.EvalSeeds()
	for seed, wanted := range map[uint64]float64{picking: best, fresh: *result.EvalReturnMean} {
		if e := must(experiment.Evaluate(t.Context(), must(agent.Load(result.PolicyPath()))(t), env, experiment.EvalOptions{Episodes: 3, Seed: seed}))(t); float32(e.Mean) != float32(wanted) {
			t.Errorf("with the seed %d the run's policy scores %v, and not %v", seed, e.Mean, wanted)
		}
	}
	if picking == fresh || float32(*result.EvalReturnMean) == float32(best) {
		t.Errorf("the result is that of the episodes that picked the policy")
	}

	loader := must(experiment.NewLoader(filepath.Join(result.Run, "config.yaml")))(t)
	again, log := train(t, must(loader.AutoConfig(t.Context()))(t))
	if !bytes.Equal(readFile(t, result.PolicyPath(), ""), readFile(t, again.PolicyPath(), "")) || strings.Contains(log, "Chose") {
		t.Errorf("the stored config does not repeat the run:\n%s", log)
	}
	if err := os.Remove(filepath.Join(again.Run, "result.json")); err != nil {
		t.Fatal(err)
	}
	if resumed, _, err := resume(t.Context(), again.Run); err != nil || *resumed.EvalReturnMean != *result.EvalReturnMean || resumed.BestStep != result.BestStep {
		t.Errorf("resuming gives %+v, %v", resumed, err)
	}
	if warm := must(experiment.AutoConfig(t.Context(), "CartPole-v1", "init_from="+briefRun(t, "c51")))(t); warm.Algo != "c51" {
		t.Errorf("a policy of c51 is trained on by %s", warm.Algo)
	}
}

func TestARunThatItsHookStopsStillScoresItsBestPolicy(t *testing.T) {
	stop := func(e experiment.Event) error {
		if e.Step >= 280 {
			return experiment.ErrStop
		}
		return nil
	}
	result := must(experiment.Train(t.Context(), tinyConfig(t, "ppo", "final_policy=best"), experiment.Options{Dir: t.TempDir(), Hook: stop}))(t)
	if !result.Stopped || result.BestStep != 200 || result.EvalReturnMean == nil || !bytes.Equal(readFile(t, result.PolicyPath(), ""), readFile(t, result.BestPath(), "")) {
		t.Errorf("the result is %+v", result)
	}
}

func briefRun(t *testing.T, algo string) string {
	result, _ := train(t, tinyConfig(t, algo, "steps=10"))
	return result.Run
}

func TestTheBestOfSelfPlayIsScoredByAFreshMatch(t *testing.T) {
	result, _ := train(t, briefGame(t, "classic/connect_four-v3", "final_policy=best"))
	if result.BestStep == 0 || result.EvalMatch == nil || result.EvalRating == nil || result.EvalMatch.Opponent != "random" {
		t.Errorf("the result is %+v", result)
	}
}

func TestEvalSeedChoosesTheEpisodesAndLeavesTrainingAlone(t *testing.T) {
	untrained := func(changes ...string) []float64 { // The policy never changes, and has the same weights in each run.
		result, _ := train(t, tinyConfig(t, "sac", append(changes, "steps=2", "normalize_obs=false")...))
		return []float64{*result.EvalReturnMean, numbers(t, result.Run, "charts/reward_per_step")[0]}
	}
	own, same, other := untrained("seed=3"), untrained("seed=3", "eval_seed=3"), untrained("seed=3", "eval_seed=4")
	if !slices.Equal(own, same) || own[0] == other[0] || own[1] != other[1] {
		t.Errorf("the evaluation's return and the training's reward are %v, %v and %v", own, same, other)
	}
}

// spender pays more, and costs more, in each episode. Its episodes have two steps.
type spender struct {
	*quiz
	steps int
}

func (s *spender) Step([]float64) (envs.Step, error) {
	s.steps++
	return envs.Step{Observation: s.show(), Reward: float64(s.steps), Terminated: s.steps%2 == 0, Info: map[string]float64{"Cost": float64(s.steps)}}, nil
}

func TestEvaluationsLogTheInfoAndCanPickTheBestByIt(t *testing.T) {
	envs.Register("Spender", func(envs.Args) (envs.Env, error) { return &spender{quiz: &quiz{}}, nil })
	for by, step := range map[string]int{"info/Cost": 12, "-info/Cost": 4, "-info_mean/Cost": 4, "-info/cost": 12} {
		result, log := train(t, quizConfig(t, "ppo", "env=Spender steps=12 envs=1 n_steps=4 eval_every=4 eval_episodes=2 final_policy=best best_by="+by))
		last, mean := numbers(t, result.Run, "eval/info/Cost"), numbers(t, result.Run, "eval/info_mean/Cost")
		if !slices.Equal(last, []float64{3, 7, 11}) || !slices.Equal(mean, []float64{2.5, 6.5, 10.5}) || result.EvalInfo["Cost"] != 15 {
			t.Errorf("the evaluations have %v and %v, and the result %v", last, mean, result.EvalInfo)
		}
		if result.BestStep != step || strings.Contains(log, "has had no cost") != (by == "-info/cost") {
			t.Errorf("by %s, the best policy is that of step %d:\n%s", by, result.BestStep, log)
		}
	}
	for _, by := range []string{"profit", "info/", "-return", "charts/episodes"} {
		_, err := experiment.NewConfig("ppo", "CartPole-v1", "best_by="+by)
		expectError(t, err, true, "one of return, success_rate, info/*")
	}
}
