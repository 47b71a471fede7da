package sac

import (
	"math"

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
	Adjust: adjust, Check: check, Diagnose: diagnose,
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

func diagnose(c *Config, d *algos.Diagnosis) {
	d.Plot("Entropy", "losses/entropy")
	d.Plot("Mean Q-value", "losses/qf1_values")
	d.Plot("Mean Q-value", "losses/q_values") // This is TQC's name for it.
	d.Plot("Value error", "losses/qf_loss")
	const staysRandom = "the entropy bonus outweighs the reward, so the policy stays random"
	d.Limit(&c.EntCoef, 1e-4, 0.9, "without an entropy bonus the policy soon stops exploring", staysRandom)
	d.Limit(&c.EntCoefInit, 0, 20, "", staysRandom)
	d.Limit(&c.TargetEntropy, math.Inf(-1), 0.5, "", "α grows until "+staysRandom)
	if alpha, ok := d.Late("losses/alpha"); ok && c.EntCoef == nil && alpha > 10*max(c.EntCoefInit, 1) {
		d.Symptom("α has grown to %.3g; try a lower target_entropy, or normalize_reward=true", alpha)
	}
}
