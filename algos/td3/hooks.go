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
	Adjust: func(c *Config, run *algos.Run) error { return offpolicy.AdjustAnchor(&c.OffPolicySettings, run) },
}
