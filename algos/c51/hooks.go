package c51

import (
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/dqn"
)

// Hooks are what C51 adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search:  dqn.Hooks.Search,
	Inherit: []string{"n_atoms", "v_min", "v_max"},
}
