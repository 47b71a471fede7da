package xqc

import (
	"cmp"
	"errors"
	"math"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
	"github.com/gymbridge/gymbridge/algos/sac"
)

// Hooks are what XQC adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"learning_rate=log(2e-4, 4e-3)",
		"gamma=horizon(0.9, 0.999)",
		"batch_size=choice(64, 128, 256)",
		"tau=log(0.005, 0.1)",
		"n_steps=int(1, 5)",
	},
	Inherit:  []string{"n_atoms"},
	Adjust:   adjust,
	Check:    check,
	Diagnose: diagnose,
	OwnActor: true,
}

// adjust refuses a linear network and another scaling of the rewards before there is a learner, so that an automatic choice can move on.
func adjust(c *Config, run *algos.Run) error {
	if !run.Changed(&c.NormalizeReward) && !run.Changed(&c.NormalizeByReturn) { // A warm start has inherited them.
		c.NormalizeReward, c.NormalizeByReturn = true, false
	}
	isEmpty := func(widths []int) bool { return widths != nil && len(widths) == 0 }
	if len(c.NetArch) == 0 || isEmpty(c.NetArchPi) || isEmpty(c.NetArchQF) {
		return errors.New("xqc needs a hidden layer in each network; give net_arch one")
	}
	return cmp.Or(c.checkRewards(), offpolicy.AdjustAnchor(&c.OffPolicySettings, run))
}

func check(c *Config, run *algos.Run) error {
	if c.UseSDE && c.ExplorationRepeat > 1 {
		run.Unused("with use_sde, sde_sample_freq says how long the noise lasts", &c.ExplorationRepeat)
	}
	if c.EntropyDecay > 0 && (c.EntCoef != nil || c.TargetEntropy != nil) {
		run.Unused("ent_coef or target_entropy is fixed", &c.EntropyDecay)
	}
	return sac.Hooks.Check(&c.Config, run)
}

func diagnose(c *Config, d *algos.Diagnosis) {
	sac.Hooks.Diagnose(&c.Config, d)
	d.Limit(&c.NAtoms, 6, math.Inf(1), "so few atoms cannot tell the values of the actions apart", "")
	if clipped, ok := d.Late("xqc/clipped_mass"); ok && clipped > 0.2 {
		d.Symptom("the values lie at the edge of the critics' support, where %.0f%% of their mass is clipped; try pessimism=1, or a lower ent_coef", 100*clipped)
	}
}
