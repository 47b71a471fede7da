package td7

import (
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
	"github.com/gymbridge/gymbridge/algos/td3"
)

// Hooks are what TD7 adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"learning_rate=log(3e-5, 3e-3)",
		"gamma=horizon(0.9, 0.999)",
		"batch_size=choice(64, 128, 256, 512)",
		"target_update_interval=log(50, 1000)",
		"exploration_noise=log(0.03, 0.5)",
	},
	Adjust:   func(c *Config, run *algos.Run) error { return offpolicy.AdjustAnchor(&c.OffPolicySettings, run) },
	Inherit:  []string{"embedding_size"},
	Diagnose: diagnose,
	OwnActor: true,
}

func diagnose(c *Config, d *algos.Diagnosis) {
	td3.Hooks.Diagnose(&c.Config, d)
	d.Limit(&c.TargetUpdateInterval, 0, 5000, "", "the targets and the encoder are seldom copied, so the values grow slowly")
}
