package tqc

import (
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/sac"
)

// Hooks are what TQC adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"learning_rate=log(3e-5, 1e-2)",
		"gamma=horizon(0.9, 0.999)",
		"batch_size=choice(64, 128, 256, 512)",
		"tau=log(0.001, 0.05)",
		"top_quantiles_to_drop_per_net=int(0, 5)",
	},
	Inherit: []string{"n_critics", "n_quantiles"},
	Adjust:  func(c *Config, run *algos.Run) error { return sac.Hooks.Adjust(&c.Config, run) },
	Diagnose: func(c *Config, d *algos.Diagnosis) {
		sac.Hooks.Diagnose(&c.Config, d)
		d.Limit(&c.TopQuantilesToDropPerNet, 0, float64(c.NQuantiles)/3, "", "the targets are far too pessimistic")
	},
	Check: func(c *Config, run *algos.Run) error { return sac.Hooks.Check(&c.Config, run) },
}
