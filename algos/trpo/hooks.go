package trpo

import "github.com/gymbridge/gymbridge/algos"

// Hooks are what TRPO adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"target_kl=log(1e-3, 0.1)",
		"gamma=horizon(0.9, 0.999)",
		"gae_lambda=horizon(0.8, 0.99)",
		"n_steps=choice(64, 128, 256, 512, 1024, 2048)",
		"cg_damping=log(0.01, 0.3)",
	},
	Adjust: adjust, Check: check,
	Diagnose: func(c *Config, d *algos.Diagnosis) {
		d.Limit(&c.TargetKL, 2e-4, 0.3, "each update hardly moves the policy", "each update moves the policy too far from the one that collected its steps")
	},
}

// adjust lets log_std_env_units, which gives σ its size already, turn off a preset's find_action_range.
func adjust(c *Config, _ *algos.Run) error {
	c.FindActionRange = c.FindActionRange && !c.LogStdEnvUnits
	return nil
}

func check(c *Config, run *algos.Run) error {
	if c.LogStdEnvUnits && run.From != nil {
		run.Unused("with log_std_env_units the policy from init_from keeps its own", &c.LogStdInit)
	}
	return nil
}
