package experiment_test

import (
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
)

func TestSettingsThatDoNothingAreNamed(t *testing.T) {
	for call, want := range map[string]string{
		"ppo CartPole-v1 cnn=small":                          "cnn=small does nothing",
		"ppo CartPole-v1 cnn_net_arch=8":                     "cnn_net_arch=[8] does nothing",
		"ppo CartPole-v1 log_std_init=-1":                    "log_std_init=-1.0 does nothing, since the actions are discrete",
		"vpg CartPole-v1 baseline=linear n_critic_updates=3": "n_critic_updates=3 does nothing",
		"ppo Pendulum-v1 log_std_init=-1 cnn=none":           "",
		"vpg CartPole-v1 baseline=linear":                    "",
	} {
		words := strings.Fields(call + " steps=1 n_steps=8 eval_episodes=0")
		_, log := train(t, must(experiment.NewConfig(words[0], words[1], words[2:]...))(t))
		if !strings.Contains(log, want) || want == "" && strings.Contains(log, "does nothing") {
			t.Errorf("%s logs\n%s", call, log)
		}
	}
}

func TestSettingsOfUseSDEAreWarnedOfWithoutIt(t *testing.T) {
	_, log := train(t, short(t, "sac Pendulum-v1 steps=64 net_arch=4 log_std_init=-1 sde_sample_freq=4 use_expln=true"))
	if strings.Count(log, "does nothing, since use_sde is false") != 3 {
		t.Errorf("the log is:\n%s", log)
	}
}
