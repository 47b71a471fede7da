package experiment_test

import (
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
)

func TestOtherLibrariesNamesLeadToOurs(t *testing.T) {
	for key, want := range map[string]string{
		"total_timesteps":        "use steps",
		"n_envs":                 "use envs",
		"env_kwargs":             "use env_args",
		"policy_kwargs":          "such as net_arch, activation_fn",
		"policy_kwargs.net_arch": "use net_arch",
		"action_noise":           "use exploration_noise",
		"replay_buffer_class":    "use her",
		"tensorboard_log":        "every run folder has TensorBoard events",
		"clip_coef":              "the nearest is", // TD3 has no clip_range
	} {
		_, err := experiment.NewConfig("td3", "Pendulum-v1", key+"=1")
		expectError(t, err, true, want)
	}
}
