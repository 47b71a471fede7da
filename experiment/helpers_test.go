package experiment_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func expectError(t *testing.T, err error, setup bool, words string) {
	t.Helper()
	if err == nil || errors.Is(err, experiment.ErrSetup) != setup || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one with %q (a wrong call: %v)", err, words, setup)
	}
}

// tiny has settings that make a learner do all that it does within 600 steps.
var tiny = map[string]string{
	"reinforce": "CartPole-v1 normalize_reward=true",
	"vpg":       "CartPole-v1 n_steps=20 baseline=linear",
	"trpo":      "Pendulum-v1 n_steps=20 batch_size=16 normalize_reward=true",
	"ppo":       "CartPole-v0 n_steps=20 n_epochs=2 batch_size=16 normalize_reward=true",
	"dqn":       "CartPole-v1 learning_starts=50 buffer_size=200 batch_size=8 n_steps=3 target_update_interval=70",
	"c51":       "CartPole-v1 learning_starts=50 buffer_size=200 batch_size=8 n_atoms=11 target_update_interval=70",
	"sac":       "Pendulum-v1 learning_starts=50 buffer_size=200 batch_size=8",
	"td3":       "Pendulum-v1 learning_starts=50 buffer_size=200 batch_size=8 policy_delay=3",
	"tqc":       "Pendulum-v1 learning_starts=50 buffer_size=200 batch_size=8 n_quantiles=5 use_sde=true sde_sample_freq=7",
	"crossq":    "Pendulum-v1 learning_starts=50 buffer_size=200 batch_size=8 critic_width=2 renorm_warmup_steps=70",
	"td7":       "Pendulum-v1 learning_starts=50 buffer_size=200 batch_size=8 embedding_size=8 target_update_interval=70",
	"xqc":       "Pendulum-v1 learning_starts=50 buffer_size=200 batch_size=8 gradient_steps=1 n_atoms=11 exploration_repeat=5",
}

func tinyConfig(t testing.TB, algo string, changes ...string) *experiment.Config {
	t.Helper()
	words := strings.Fields(tiny[algo] + " preset=reference steps=600 envs=2 net_arch=8 normalize_obs=true lr_schedule=linear " +
		"log_every=50 eval_every=200 eval_episodes=2 checkpoint_every=130")
	return must(experiment.NewConfig(algo, words[0], append(words[1:], changes...)...))(t)
}

func train(t testing.TB, config *experiment.Config) (*experiment.Result, string) {
	t.Helper()
	var log bytes.Buffer
	return must(experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir(), Log: &log}))(t), log.String()
}

// hooked is a native env that calls a function before each step.
type hooked struct {
	envs.Env
	envs.Snapshotter
	hook func() error
}

func (h hooked) Step(action []float64) (envs.Step, error) {
	if err := h.hook(); err != nil {
		return envs.Step{}, err
	}
	return h.Env.Step(action)
}

// hook replaces the config's env by one that calls do on the nth step of any copy.
func hook(config *experiment.Config, nth *int, do func() error) {
	id := config.Env
	config.Env = "Hooked-" + id
	envs.Register(config.Env, func(args envs.Args) (envs.Env, error) {
		env, err := envs.Make(id, args)
		if err != nil {
			return nil, err
		}
		return hooked{env, env.(envs.Snapshotter), func() error {
			if *nth--; *nth == 0 {
				return do()
			}
			return nil
		}}, nil
	})
}

const filmedID = "FilmedCartPole-v1"

// filmed is CartPole seen as an image of two planes, which repeat its values.
type filmed struct {
	envs.Env
	envs.Snapshotter
}

func init() {
	envs.Register(filmedID, func(args envs.Args) (envs.Env, error) {
		env, err := envs.Make("CartPole-v1", args)
		if err != nil {
			return nil, err
		}
		return filmed{env, env.(envs.Snapshotter)}, nil
	})
}

func (f filmed) Spec() envs.Spec {
	spec := f.Env.Spec()
	spec.ID, spec.Observation = filmedID, envs.Image(2, 5, 5)
	return spec
}

func film(obs envs.Observation) envs.Observation {
	pixels := make([]byte, 2*5*5)
	for i := range pixels {
		pixels[i] = byte(128 + 40*max(-3, min(3, obs.Values[i%4])))
	}
	return envs.Observation{Pixels: pixels}
}

func (f filmed) Reset() (envs.Observation, error) {
	obs, err := f.Env.Reset()
	return film(obs), err
}

func (f filmed) Step(action []float64) (envs.Step, error) {
	step, err := f.Env.Step(action)
	step.Observation = film(step.Observation)
	return step, err
}

func readFile(t testing.TB, dir, name string) []byte {
	t.Helper()
	return must(os.ReadFile(filepath.Join(dir, name)))(t)
}

// rows returns the cells of metrics.csv that have a value, but for the wall-clock ones.
func rows(t testing.TB, dir string) []map[string]string {
	t.Helper()
	records := must(csv.NewReader(bytes.NewReader(readFile(t, dir, "metrics.csv"))).ReadAll())(t)
	var rows []map[string]string
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, name := range records[0] {
			if record[i] != "" && !strings.HasPrefix(name, "time/") && name != "charts/SPS" {
				row[name] = record[i]
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func resume(ctx context.Context, dir string, changes ...string) (*experiment.Result, string, error) {
	var log bytes.Buffer
	result, err := experiment.Resume(ctx, experiment.Options{Dir: dir, Log: &log}, changes...)
	return result, log.String(), err
}
