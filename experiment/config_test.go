package experiment_test

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/settings"
)

func load(t *testing.T, text string, changes ...string) (*experiment.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	must(0, os.WriteFile(path, []byte(text), 0o644))(t)
	return experiment.LoadConfig(path, changes...)
}

func TestPrecedence(t *testing.T) {
	config := must(load(t, "algo: ppo\nenv: CartPole-v1\ngamma: 0.5\nn_epochs: 3\nenv_args: {a: 1, b: 2}", "n_epochs=7", "env_args={b: 3}"))(t)
	preset := must(experiment.NewConfig("ppo", "CartPole-v1"))(t).Learner.(*ppo.Config)
	if reflect.DeepEqual(*preset, ppo.Default()) {
		t.Error("the tuned preset is the reference")
	}
	preset.Gamma, preset.NEpochs = 0.5, 7
	if !reflect.DeepEqual(config.Learner, preset) || !reflect.DeepEqual(config.EnvArgs, envs.Args{"a": 1, "b": 3}) {
		t.Errorf("got %+v with %+v", config, config.Learner)
	}
	reference := must(load(t, "preset: Reference", "algo=ppo", "env=CartPole-v1"))(t)
	if !reflect.DeepEqual(*reference.Learner.(*ppo.Config), ppo.Default()) {
		t.Errorf("the reference preset is %+v", reference.Learner)
	}
}

func TestConfigsAsPeopleTypeThem(t *testing.T) {
	const clean = "algo: ppo\nenv: CartPole-v1\nsteps: 1000000\nlearning_rate: 0.0003\nnet_arch: [32, 16]\nnormalize_obs: false\n"
	want := must(load(t, clean))(t)
	// A config also keeps the text that it was made from, which is meant to differ.
	values := func(c *experiment.Config) map[string]string { return settings.Of(c, c.Learner).Texts() }
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for _, text := range []string{
		"\ufeff" + clean, swap("\n", "\r\n"), swap("\n", "  # why\n"), "---\n" + clean + "...\n", strings.TrimSpace(clean),
		swap("ppo", "PPO"), swap("1000000", "1e6"), swap("1000000", "1_000_000"), swap("1000000", "1M"), swap("1000000", `"1000k"`),
		swap("1000000", "!!float 1e6"), swap("0.0003", "3e-4"), swap("0.0003", "3.0E-4"), swap("false", "False"), swap("false", "no"),
		swap("[32, 16]", "32,16"), swap("[32, 16]", "(32, 16)"), swap("[32, 16]", "\n  - 32\n  - 16"), swap("learning_rate", "Learning-Rate"),
	} {
		if got, err := load(t, text); err != nil || !maps.Equal(values(got), values(want)) {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
	for text, words := range map[string]string{
		swap("learning_rate", "lr"):    `line 4: unknown setting "lr"; the nearest is learning_rate`,
		swap("1000000", "1,000,000"):   "without commas",
		swap("0.0003", "0,0003"):       "without commas",
		swap("1000000", "1.5"):         "steps is 1.5; it must be a whole number",
		swap("0.0003", ".nan"):         "learning_rate is .nan; it must be a number > 0",
		swap("0.0003", ""):             "learning_rate is empty",
		swap("[32, 16]", "[[32], 16]"): "it must be a list of whole numbers",
		swap("algo: ppo\n", ""):        "no learner is named",
		swap("env: CartPole-v1\n", ""): "no env is named",
		swap(": ", "="):                "a space after the colon",
		clean + "steps: 5":             "steps is already set on line 3",
		clean + "---\n" + clean:        "a second YAML document",
		strings.Repeat("#\n", 1<<20):   "over the limit of 1 MiB",
	} {
		_, err := load(t, text)
		expectError(t, err, true, words)
	}
}

func TestARunsConfigRepeatsIt(t *testing.T) {
	config := tinyConfig(t, "sac", "env_args={g: 9.0}", "ent_coef=0.1", "seed=18446744073709551615")
	first, _ := train(t, config)
	stored := must(experiment.LoadConfig(filepath.Join(first.Run, "config.yaml")))(t)
	if !reflect.DeepEqual(stored.Learner, config.Learner) || stored.EnvArgs["g"] != 9.0 {
		t.Errorf("stored %+v with %+v", stored, stored.Learner)
	}
	second, _ := train(t, stored)
	expectSameRun(t, second.Run, first.Run)
}

func TestAHandMadeConfigIsChecked(t *testing.T) {
	config := tinyConfig(t, "ppo")
	config.Learner.(*ppo.Config).Gamma = 2
	for words, config := range map[string]*experiment.Config{
		"gamma is 2.0": config, "unknown learner": {}, "must be a *sac.Config": {Algo: "sac", Learner: config.Learner},
	} {
		_, err := experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})
		expectError(t, err, true, words)
	}
}
