package c51

import (
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/dqn"
)

// Hooks are what C51 adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search:   dqn.Hooks.Search,
	Inherit:  []string{"n_atoms", "v_min", "v_max"},
	Diagnose: diagnose,
}

func diagnose(c *Config, d *algos.Diagnosis) {
	d.Limit(&c.NAtoms, 6, math.Inf(1), "so few atoms cannot tell the values of the actions apart", "")
	reward, ok := d.Late("charts/reward_per_step")
	if !ok || c.NormalizeReward || c.VMin == 0 && c.VMax == 0 {
		return
	}
	typical, span := reward*min(1/(1-c.Gamma), d.EpisodeLength/2), c.VMax-c.VMin
	outside := fmt.Sprintf("cuts off the discounted returns, which reach about %.3g; set v_min and v_max to 0, so that the support follows them", typical)
	if typical > c.VMax+span/10 {
		d.Blame(&c.VMax, outside)
	} else if typical < c.VMin-span/10 {
		d.Blame(&c.VMin, outside)
	}
}
