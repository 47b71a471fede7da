package experiment_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
)

func configOf(t *testing.T, call string) *experiment.Config {
	t.Helper()
	words := strings.Fields(call + " steps=1 n_steps=8 eval_episodes=0")
	return must(experiment.NewConfig(words[0], words[1], words[2:]...))(t)
}

func TestASettingThatDoesNothingIsRefused(t *testing.T) {
	for call, want := range map[string]string{
		"ppo CartPole-v1 cnn=small":                          "cnn=small does nothing",
		"ppo CartPole-v1 cnn_net_arch=8":                     "cnn_net_arch=[8] does nothing",
		"ppo CartPole-v1 log_std_init=-1":                    "log_std_init=-1.0 does nothing, since the actions are discrete",
		"ppo CartPole-v1 lstm_hidden_size=8":                 "lstm_hidden_size=8 does nothing",
		"dqn CartPole-v1 eval_stochastic=true":               "no distribution to sample",
		"ppo CartPole-v1 action_mask=false mask_source=info": "mask_source=info does nothing",
		"vpg CartPole-v1 baseline=linear n_critic_updates=3": "n_critic_updates=3 does nothing",
		"dqn CartPole-v1 her=false n_sampled_goal=2":         "n_sampled_goal=2 does nothing",
		"tqc Pendulum-v1 ent_coef=0.1 target_entropy=-3":     "target_entropy=-3.0 does nothing",
		"dqn CartPole-v1 n_steps_init=2":                     "n_steps_init=2 does nothing, since it is below n_steps",
		"dqn CartPole-v1 n_steps_init=5":                     "n_steps_init=5 does nothing, since n has fallen",
		"bc CartPole-v1 envs=2":                              "envs=2 does nothing",
	} {
		words := strings.Fields(call)
		config := must(experiment.NewConfig(words[0], words[1], append(words[2:], "steps=1", "eval_episodes=0")...))(t)
		dir := filepath.Join(t.TempDir(), "run")
		_, err := experiment.Train(t.Context(), config, experiment.Options{Dir: dir})
		expectError(t, err, true, want)
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%s left a folder", call)
		}
	}
	for _, call := range []string{"ppo Pendulum-v1 log_std_init=-1 cnn=none", "vpg CartPole-v1 baseline=linear"} {
		if _, log := train(t, configOf(t, call)); strings.Contains(log, "does nothing") {
			t.Errorf("%s logs\n%s", call, log)
		}
	}
}

func TestAStoredSettingThatDoesNothingIsOnlyWarnedOf(t *testing.T) {
	chosen := short(t, "sac Pendulum-v1 steps=64 net_arch=4 log_std_init=-1 sde_sample_freq=4 use_expln=true")
	const complaint = "does nothing, since use_sde is false"
	if _, err := experiment.Train(t.Context(), chosen, experiment.Options{Dir: t.TempDir()}); err == nil || strings.Count(err.Error(), complaint) != 3 {
		t.Errorf("the error is: %v", err)
	}
	result, log := train(t, must(experiment.ParseConfig(fieldsOf(chosen).YAML()))(t))
	if strings.Count(log, complaint) != 3 {
		t.Errorf("the log is:\n%s", log)
	}
	must(experiment.Resume(t.Context(), experiment.Options{Dir: result.Run}, "steps=80"))(t)
}

func TestAnOwnNStepsHoldsThroughout(t *testing.T) {
	for changes, want := range map[string]string{"": "3", "n_steps=1": "0", "n_steps=2 n_steps_init=5": "5"} {
		config := must(experiment.NewConfig("xqc", "Pendulum-v1", strings.Fields(changes)...))(t)
		if got := fieldsOf(config).Texts()["n_steps_init"]; got != want {
			t.Errorf("with %q, n_steps_init is %s, want %s", changes, got, want)
		}
	}
}

func TestAPresetGivesWayToASettingThatItWouldOverride(t *testing.T) {
	for call, want := range map[string]string{
		"ppo Own-v0":                                  "true true true",
		"ppo Own-v0 scale_free=false":                 "false false true",
		"ppo Own-v0 preset=reference robust_obs=true": "true false false",
		"ppo Own-v0 log_std_env_units=true":           "true true false",
		"trpo Own-v0 log_std_env_units=true":          "true true false",
	} {
		values := fieldsOf(configOf(t, call)).Texts()
		if got := values["robust_obs"] + " " + values["scale_free"] + " " + values["find_action_range"]; got != want {
			t.Errorf("%s has robust_obs, scale_free and find_action_range %s, want %s", call, got, want)
		}
	}
	_, err := experiment.NewConfig("ppo", "Pendulum-v1", "robust_obs=true", "scale_free=false")
	expectError(t, err, true, "always scale-free")
	for call, want := range map[string]string{
		"trpo Pendulum-v1 log_std_env_units=true find_action_range=true": "leave one out",
		"sac Pendulum-v1 anchor_coef=3":                                  "holds a policy from init_from",
	} {
		_, err := experiment.Train(t.Context(), configOf(t, call), experiment.Options{Dir: t.TempDir()})
		expectError(t, err, true, want)
	}
}
