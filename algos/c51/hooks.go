package c51

import "github.com/gymbridge/gymbridge/algos"

// Hooks are what C51 adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"learning_rate=log(1e-5, 1e-2)",
		"gamma=horizon(0.9, 0.999)",
		"batch_size=choice(32, 64, 128, 256)",
		"n_steps=int(1, 5)",
		"target_update_interval=log(10, 10000)",
		"exploration_fraction=uniform(0.02, 0.5)",
		"exploration_final_eps=log(0.005, 0.2)",
	},
	Inherit: []string{"n_atoms", "v_min", "v_max"},
}
