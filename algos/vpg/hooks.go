package vpg

import "github.com/gymbridge/gymbridge/algos"

// Hooks are what VPG adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"learning_rate=log(1e-5, 3e-2)",
		"vf_learning_rate=log(1e-4, 1e-2)",
		"gamma=horizon(0.9, 0.999)",
		"gae_lambda=horizon(0.8, 0.99)",
		"n_steps=choice(32, 64, 128, 256, 512, 1024)",
		"ent_coef=log(1e-5, 0.1)",
	},
	Inherit: []string{"share_features_extractor"},
	Check: func(c *Config, run *algos.Run) error {
		if c.Baseline == "linear" {
			run.Unused("baseline=linear has no network", &c.VFLearningRate)
		}
		return nil
	},
	Diagnose: func(c *Config, d *algos.Diagnosis) {
		d.Limit(&c.VFLearningRate, 2e-5, 0.05, "the value function hardly learns, so the advantages are noise", "the value function's updates overshoot")
	},
}

// ReinforceHooks are what REINFORCE adds to the hooks of the settings that it embeds.
var ReinforceHooks = algos.Hooks[ReinforceConfig]{
	Search: []string{
		"learning_rate=log(1e-5, 3e-2)",
		"gamma=horizon(0.9, 0.999)",
		"ent_coef=log(1e-5, 0.1)",
		"normalize_advantage=choice(true, false)",
	},
}
