package bc

import (
	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
)

// Hooks are what cloning adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"learning_rate=log(1e-4, 3e-2)",
		"batch_size=choice(64, 128, 256, 512)",
	},
	Offline: true,
	Check:   check,
	Diagnose: func(_ *Config, d *algos.Diagnosis) {
		d.Plot("Training loss", "losses/loss")
		d.Plot("Held-out loss", "losses/held_out_loss")
	},
	AddDemos:     func(_ *Config, run *algos.Run) error { return run.Learner.(*Learner).AddDemos(run.Demos) },
	IgnoresMasks: func(c *Config) bool { return !c.ActionMask },
}

func check(c *Config, run *algos.Run) error {
	run.Unused("cloning has no value function", &c.NetArchVF)
	run.Unused("cloning has no critics", &c.NetArchQF)
	if c.Squash {
		run.Unused("a policy that ends in tanh does not sample", &c.LogStdInit)
	} else if run.Learner.Policy().Design().Head == agent.Categorical {
		run.Unused("the actions are discrete", &c.LogStdInit)
	}
	return nil
}
