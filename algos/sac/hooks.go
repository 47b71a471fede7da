package sac

import (
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
)

// Hooks are what SAC adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"learning_rate=log(3e-5, 1e-2)",
		"gamma=horizon(0.9, 0.999)",
		"batch_size=choice(64, 128, 256, 512)",
		"tau=log(0.001, 0.05)",
		"n_steps=int(1, 5)",
	},
	Adjust: adjust, Check: check,
}

// adjust starts α low in a warm start, so that the entropy bonus does not blur the actor.
func adjust(c *Config, run *algos.Run) error {
	if run.From != nil {
		c.EntCoefInit = 0.01
	}
	return offpolicy.AdjustAnchor(&c.OffPolicySettings, run)
}

func check(c *Config, run *algos.Run) error {
	if c.EntCoef != nil {
		run.Unused("ent_coef fixes α", &c.EntCoefInit, &c.TargetEntropy)
	}
	if !c.UseSDE {
		run.Unused("use_sde is false", &c.LogStdInit, &c.UseSDEAtWarmup)
	} else if run.From != nil {
		run.Unused("with use_sde the policy from init_from keeps its own", &c.LogStdInit)
	}
	return nil
}
