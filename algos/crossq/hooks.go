package crossq

import (
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/sac"
)

// Hooks are what CrossQ adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"learning_rate=log(1e-4, 1e-2)",
		"gamma=horizon(0.9, 0.999)",
		"batch_size=choice(128, 256, 512)",
		"policy_delay=int(1, 4)",
	},
	Inherit:  []string{"critic_width", "batch_norm_eps"},
	Adjust:   func(c *Config, run *algos.Run) error { return sac.Hooks.Adjust(&c.Config, run) },
	Check:    func(c *Config, run *algos.Run) error { return sac.Hooks.Check(&c.Config, run) },
	Diagnose: func(c *Config, d *algos.Diagnosis) { sac.Hooks.Diagnose(&c.Config, d) },
	OwnActor: true,
}
