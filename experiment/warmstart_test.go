package experiment_test

import (
	"bytes"
	"context"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/store"
)

// short returns a tuned config of a few hundred steps, as "ALGO ENV CHANGES" says.
func short(t *testing.T, words string, more ...string) *experiment.Config {
	t.Helper()
	w := strings.Fields(words)
	changes := []string{"steps=200", "envs=2", "threads=1", "eval_episodes=0"}
	switch w[0] {
	case "ppo", "trpo", "vpg":
		changes = append(changes, "n_steps=32", "batch_size=32")
	case "bc":
		changes = append(changes, "envs=1")
	case "reinforce":
	default:
		changes = append(changes, "learning_starts=60", "batch_size=8", "buffer_size=2000", "train_freq=2", "gradient_steps=1")
	}
	return must(experiment.NewConfig(w[0], w[1], slices.Concat(changes, w[2:], more)...))(t)
}

// begin returns the folder of a run that is saved before its first step.
func begin(t *testing.T, config *experiment.Config) (dir, log string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var text bytes.Buffer
	dir = t.TempDir()
	_, err := experiment.Train(ctx, config, experiment.Options{Dir: dir, Log: writerFunc(func(p []byte) (int, error) {
		if bytes.HasPrefix(p, []byte("Training ")) {
			cancel()
		}
		return text.Write(p)
	})})
	expectError(t, err, false, "saved at step 0")
	return dir, text.String()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// conduct returns what a policy gives along one fixed trajectory.
func conduct(t *testing.T, path string) (all []float64) {
	t.Helper()
	policy := must(agent.Load(path))(t)
	spec, actor := policy.Design().Env, policy.Actor(0)
	env := must(experiment.Source{Env: spec.ID, FrameStack: spec.FrameStack}.Open(t.Context(), 1, experiment.OpenOptions{}))(t)
	defer env.Close()
	obs := must(env.Reset(t.Context(), []uint64{1}))(t)[0]
	for range 8 {
		outputs, err := actor.Probabilities(obs)
		if err != nil {
			if outputs, err = actor.Values(obs); err != nil {
				outputs = must(actor.Act(obs))(t)
			}
		}
		all = append(all, outputs...)
		obs = must(env.Step(t.Context(), []float64{1}))(t)[0].Next
	}
	return all
}

func farthest(a, b []float64) (distance float64) {
	for i := range a {
		distance = max(distance, math.Abs(a[i]-b[i]))
	}
	return distance
}

func entry(t *testing.T, dir, name string) (values []float32) {
	t.Helper()
	file := must(store.OpenCheckpoint(filepath.Join(dir, "checkpoint.safetensors")))(t)
	defer file.Close()
	if err := file.Restore(algos.State{"learner." + name: &values}); err != nil {
		t.Fatal(err)
	}
	return values
}

func TestARunStartsAsItsOriginActs(t *testing.T) {
	for _, c := range []struct{ from, to, critic string }{
		{"ppo CartPole-v1 net_arch=7,5 activation_fn=relu frame_stack=2", "ppo CartPole-v1 envs=3", "value.params"},
		{"ppo Pendulum-v1 net_arch=6 layer_norm=true gamma=0.97", "trpo Pendulum-v1 env_args.g=5 gamma=0.97", "baseline.params"},
		{"ppo Pendulum-v1 net_arch=6 use_sde=true", "ppo Pendulum-v1", "value.params"},
		{"ppo CartPole-v1 net_arch=6 recurrent=gru lstm_hidden_size=4 sequence_length=8", "ppo CartPole-v1", "value.params"},
		{"ppo " + filmedID + " cnn=small cnn_net_arch=6", "vpg " + filmedID, ""},
		{"vpg CartPole-v1 net_arch=6", "reinforce CartPole-v1", ""},
		{"dqn CartPole-v1 net_arch=6,5 dueling=true", "dqn CartPole-v1", ""},
		{"c51 CartPole-v1 net_arch=6 n_atoms=7 v_min=-3", "c51 CartPole-v1", ""},
		{"sac Pendulum-v1 net_arch=6 normalize_obs=true", "sac Pendulum-v1", "q2.params"},
		{"sac Pendulum-v1 net_arch=6", "td3 Pendulum-v1", ""},
		{"td3 Pendulum-v1 net_arch=6", "tqc Pendulum-v1", ""},
		{"crossq Pendulum-v1 net_arch=6 critic_width=1", "crossq Pendulum-v1", "q1.params"},
		{"xqc Pendulum-v1 net_arch=6 n_atoms=7", "xqc Pendulum-v1", "q1.params"},
		{"td7 Pendulum-v1 net_arch=6,6 embedding_size=4", "td7 Pendulum-v1", "predictor.params"},
	} {
		t.Run(c.from, func(t *testing.T) {
			origin, _ := train(t, short(t, c.from))
			want := conduct(t, origin.PolicyPath())
			for _, path := range []string{origin.Run, alone(t, origin.PolicyPath())} {
				if path != origin.Run && strings.HasPrefix(c.to, "td7") {
					c.to += " net_arch=6,6 net_arch.pi=auto embedding_size=4" // which its file does not tell
				}
				dir, log := begin(t, short(t, c.to, "init_from="+path, "seed=1"))
				if off := farthest(conduct(t, filepath.Join(dir, "policy.safetensors")), want); off > 1e-4 {
					t.Errorf("from %s, the policy is off by %g", path, off)
				}
				if c.critic != "" && path == origin.Run &&
					!slices.Equal(entry(t, dir, c.critic), entry(t, origin.Run, strings.Replace(c.critic, "baseline", "value", 1))) {
					t.Errorf("%s was not taken:\n%s", c.critic, log)
				}
				must(experiment.Resume(t.Context(), experiment.Options{Dir: dir}))(t)
			}
		})
	}
}

func TestXQCRefusesWeightsThatItWouldRescale(t *testing.T) {
	// With layer norm, SAC's actor has the same shapes and computes the same function.
	origin, _ := train(t, short(t, "sac Pendulum-v1 net_arch=6 layer_norm=true normalize_reward=false"))
	_, err := experiment.Train(t.Context(), short(t, "xqc Pendulum-v1", "init_from="+origin.Run), experiment.Options{Dir: t.TempDir()})
	expectError(t, err, true, "where this run's has unit_dense.0.weight")
}

func TestAResumedRunNeedsNoOriginAndEndsTheSame(t *testing.T) {
	for _, words := range []string{"ppo Pendulum-v1 net_arch=6", "sac Pendulum-v1 net_arch=6"} {
		origin, _ := train(t, short(t, words))
		before := must(os.ReadFile(filepath.Join(origin.Run, "checkpoint.safetensors")))(t)
		config := short(t, words, "init_from="+origin.Run, "critic_warmup=40")
		whole, _ := train(t, config)
		dir, _ := begin(t, config)
		if !bytes.Equal(before, must(os.ReadFile(filepath.Join(origin.Run, "checkpoint.safetensors")))(t)) {
			t.Error("the origin has changed")
		}
		if err := os.RemoveAll(origin.Run); err != nil {
			t.Fatal(err)
		}
		resumed := must(experiment.Resume(t.Context(), experiment.Options{Dir: dir}))(t)
		if !bytes.Equal(must(os.ReadFile(resumed.PolicyPath()))(t), must(os.ReadFile(whole.PolicyPath()))(t)) {
			t.Errorf("%s ends otherwise after a resume", words)
		}
	}
}

func TestThePolicyWaitsForNewCritics(t *testing.T) {
	for algo, critic := range map[string]string{"ppo": "value.params", "trpo": "baseline.params", "sac": "q1.params"} {
		words := algo + " Pendulum-v1 net_arch=6"
		origin, _ := train(t, short(t, words))
		from := "init_from=" + origin.PolicyPath()
		start, _ := begin(t, short(t, words, from))
		held, _ := train(t, short(t, words, from, "critic_warmup=1000"))
		freed, _ := train(t, short(t, words, from))
		actor := entry(t, origin.Run, "agent.params")
		if !slices.Equal(entry(t, held.Run, "agent.params"), actor) || slices.Equal(entry(t, held.Run, critic), entry(t, start, critic)) {
			t.Errorf("%s: the critic alone must learn while the policy waits", algo)
		}
		if algo == "sac" && !slices.Equal(entry(t, held.Run, "alpha.log"), entry(t, start, "alpha.log")) {
			t.Error("α has moved while the actor could not")
		}
		if slices.Equal(entry(t, freed.Run, "agent.params"), actor) {
			t.Errorf("%s: the policy never learns", algo)
		}
	}
}

// spied is Pendulum or CartPole, and tells of its actions.
type spied struct {
	envs.Env
	actions *[]float64
}

func (s spied) Step(action []float64) (envs.Step, error) {
	*s.actions = append(*s.actions, action[0])
	return s.Env.Step(action)
}

func TestATrainedPolicyTakesNoRandomActions(t *testing.T) {
	for _, c := range []struct{ algo, env, quiet string }{{"td3", "Pendulum-v1", "exploration_noise=0"}, {"dqn", "CartPole-v1", "exploration_final_eps=0"}} {
		var actions []float64
		envs.Register("Spied-"+c.env, func(envs.Args) (envs.Env, error) {
			env, err := envs.Make(c.env, nil)
			return spied{env, &actions}, err
		})
		origin, _ := train(t, short(t, c.algo+" "+c.env+" net_arch=6 normalize_obs=false"))
		config := short(t, c.algo+" Spied-"+c.env+" steps=9 envs=1", c.quiet, "init_from="+origin.Run)
		train(t, config)
		env := must(envs.MakeVector(c.env, nil, 1))(t)
		obs, actor := must(env.Reset(t.Context(), envs.Seeds(config.Seed, "train", 1)))(t)[0], must(agent.Load(origin.PolicyPath()))(t).Actor(0)
		for step, action := range actions[:9] {
			if want := must(actor.Act(obs))(t)[0]; math.Abs(action-want) > 1e-6 {
				t.Fatalf("%s took %g at step %d, not its policy's %g", c.algo, action, step, want)
			}
			obs = must(env.Step(t.Context(), []float64{action}))(t)[0].Next
		}
	}
}

func TestWhatDoesNotFitIsRefusedByName(t *testing.T) {
	origin, _ := train(t, short(t, "ppo Pendulum-v1 net_arch=6"))
	for words, want := range map[string]string{
		"ppo Pendulum-v1 net_arch=7":            "dense.0.weight of 3×6, where this run's has dense.0.weight of 3×7",
		"ppo Pendulum-v1 activation_fn=relu":    "the same activation_fn",
		"ppo Pendulum-v1 normalize_obs=false":   "the same normalize_obs",
		"ppo MountainCarContinuous-v0":          "it observes",
		"sac Pendulum-v1":                       "imitate --for sac",
		"ppo Pendulum-v1 recurrent=gru":         "its memory",
		"reinforce Pendulum-v1 critic_warmup=5": "no critic",
	} {
		dir := filepath.Join(t.TempDir(), "run")
		_, err := experiment.Train(t.Context(), short(t, words, "init_from="+origin.Run), experiment.Options{Dir: dir})
		expectError(t, err, true, want)
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%s left a folder", words)
		}
	}
}

func TestLogStdIsTheOriginsUnlessItIsSet(t *testing.T) {
	origin, _ := train(t, short(t, "ppo Pendulum-v1 net_arch=6 log_std_init=-3"))
	for change, want := range map[string]float64{"seed=1": -3, "log_std_init=-1": -1} {
		dir, _ := begin(t, short(t, "ppo Pendulum-v1", change, "init_from="+origin.Run))
		if params := entry(t, dir, "agent.params"); math.Abs(float64(params[len(params)-1])-want) > 0.2 {
			t.Errorf("with %s, log σ is %g", change, params[len(params)-1])
		}
	}
}

func TestAnAnchorHoldsAnActorAgainstNewCritics(t *testing.T) {
	for _, algo := range []string{"sac", "td3"} {
		words := algo + " Pendulum-v1 net_arch=16 learning_rate=3e-3"
		origin, _ := train(t, short(t, words))
		drift := func(anchor string) float64 {
			result, _ := train(t, short(t, words, "init_from="+origin.PolicyPath(), "steps=1000", "critic_warmup=0", anchor))
			return farthest(conduct(t, result.PolicyPath()), conduct(t, origin.PolicyPath()))
		}
		if held, free := drift("anchor_coef=100"), drift("anchor_coef=0"); held > free/3 {
			t.Errorf("%s: the actions move by %g with an anchor, and by %g without", algo, held, free)
		}
	}
}

func TestAWarmStartChangesWhatWouldUndoIt(t *testing.T) {
	sac, _ := train(t, short(t, "sac Pendulum-v1 net_arch=6"))
	dqn, _ := train(t, short(t, "dqn CartPole-v1 net_arch=6 exploration_final_eps=0.03"))
	memory, _ := train(t, short(t, "ppo CartPole-v1 net_arch=6 recurrent=gru lstm_hidden_size=4"))
	fromConfig := func(run string, changes ...string) *experiment.Config {
		return must(experiment.LoadConfig(filepath.Join(run, "config.yaml"), changes...))(t)
	}
	for i, c := range []struct {
		config    *experiment.Config
		key, want string
	}{
		{short(t, "sac Pendulum-v1", "init_from="+sac.Run), "anchor_coef", "0.0"},
		{short(t, "sac Pendulum-v1 gamma=0.5", "init_from="+sac.Run), "anchor_coef", "40.0"},
		{short(t, "sac Pendulum-v1 gamma=0.5 anchor_coef=2", "init_from="+sac.Run), "anchor_coef", "2.0"},
		{fromConfig(sac.Run, "init_from="+sac.PolicyPath()), "anchor_coef", "40.0"},
		{fromConfig(dqn.Run, "init_from="+dqn.Run), "exploration_initial_eps", "0.03"},
		{short(t, "ppo CartPole-v1", "init_from="+memory.Run), "refresh_states", "true"},
	} {
		if got := settings.Of(c.config.Learner).Texts()[c.key]; got != c.want {
			t.Errorf("case %d: %s is %s, not %s", i, c.key, got, c.want)
		}
	}
}
