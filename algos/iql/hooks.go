package iql

import (
	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
)

// Hooks are what IQL adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"learning_rate=log(1e-4, 3e-3)",
		"expectile=choice(0.7, 0.8, 0.9)",
		"beta=log(0.1, 10)",
	},
	Inherit:      []string{"squash"},
	Offline:      true,
	Adjust:       adjust,
	Check:        check,
	Diagnose:     diagnose,
	AddDemos:     func(_ *Config, run *algos.Run) error { return run.Learner.(*learner).AddDemos(run.Demos) },
	IgnoresMasks: func(c *Config) bool { return !c.ActionMask },
}

// presetSteps are those of the tuned preset: 50,000 updates.
const presetSteps = 12_800_000

// adjust lets a run whose length the user has chosen take all its steps.
func adjust(c *Config, run *algos.Run) error {
	if run.Steps != presetSteps {
		c.MaxPasses = new(0)
	}
	return nil
}

func check(c *Config, run *algos.Run) error {
	if c.Beta != nil && *c.Beta == 0 {
		run.Unused("beta is 0", &c.MaxWeight, &c.NormalizeAdvantage, &c.Expectile)
	}
	if head := run.Learner.Policy().Design().Head; head == agent.Gaussian || head == agent.Deterministic {
		run.Unused("the actions are not discrete", &c.ActionMask)
	}
	return nil
}

func diagnose(c *Config, d *algos.Diagnosis) {
	d.Plot("Actor loss", "losses/actor_loss")
	d.Plot("Mean Q-value", "losses/qf1_values")
	d.Plot("Value error", "losses/qf_loss")
	d.Limit(&c.Beta, 0, 50, "", "the policy copies only the few rows whose advantage is the most overrated")
	d.Limit(&c.Expectile, 0, 0.98, "", "the values follow the luckiest outcomes in the data")
	d.Limit(&c.Tau, 5e-4, 0.2, "the target networks hardly move, so the values cannot grow", "the targets follow the critics too closely, which makes the values unstable")
}
