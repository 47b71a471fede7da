//go:build full

package experiment_test

import "testing"

func TestFullSetActsAsResumeDoes(t *testing.T) {
	testSet(t, map[string][]string{
		"ppo": {
			"learning_rate=0.01", "lr_schedule=constant", "clip_range=0.0001", "clip_schedule=linear clip_range=0.001", "n_epochs=3", "gae_lambda=0.5",
			"ent_coef=0.5", "gamma=0.5 learning_rate=0.01", "n_steps=10 batch_size=5", "adam_eps=0.1", "steps=500", "threads=1 step_timeout=5s vf_coef=5",
		},
		"reinforce": {"learning_rate=0.01"},
		"vpg":       {"learning_rate=0.05", "gae_lambda=0.5"},
		"trpo":      {"gae_lambda=0.5", "target_kl=0.1"},
		"dqn":       {"exploration_initial_eps=0.5 exploration_fraction=1", "exploration_final_eps=0.9", "gradient_steps=2", "tau=0.5"},
		"c51":       {"exploration_final_eps=0.9", "gamma=0.5"},
		"sac":       {"learning_rate=0.01", "ent_coef=0.2", "batch_size=4"},
		"td3":       {"exploration_noise=0.5", "target_policy_noise=0.5"},
		"tqc":       {"learning_rate=0.01", "tau=0.5"},
		"crossq":    {"learning_rate=0.01", "adam_beta1=0.9"},
		"xqc":       {"pessimism=0", "tau=0.5"},
		"td7":       {"exploration_noise=0.5", "min_priority=0.1"},
	})
}
