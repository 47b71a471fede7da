package td3

import (
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
)

// Hooks are what TD3 adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"learning_rate=log(3e-5, 1e-2)",
		"gamma=horizon(0.9, 0.999)",
		"batch_size=choice(64, 128, 256, 512)",
		"tau=log(0.001, 0.05)",
		"n_steps=int(1, 5)",
		"exploration_noise=log(0.03, 0.5)",
	},
	Adjust:   func(c *Config, run *algos.Run) error { return offpolicy.AdjustAnchor(&c.OffPolicySettings, run) },
	Diagnose: diagnose,
}

func diagnose(c *Config, d *algos.Diagnosis) {
	d.Plot("Actor loss", "losses/actor_loss")
	d.Plot("Mean Q-value", "losses/qf1_values")
	d.Plot("Value error", "losses/qf_loss")
	d.Limit(&c.ExplorationNoise, 0.015, 0.7, "the actions have almost no noise, so the policy does not explore", "the noise drowns the policy's actions")
	d.Limit(&c.PolicyDelay, 0, 19, "", "the actor and the targets are seldom updated")
	if c.TargetNoiseClip > 0.7 {
		d.Limit(&c.TargetPolicyNoise, 0, 0.7, "", "the critics learn the value of nearly random actions")
	}
}
