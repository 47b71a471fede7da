package trpo

import "github.com/gymbridge/gymbridge/algos"

// Hooks are what TRPO adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"target_kl=log(1e-3, 0.1)",
		"gamma=horizon(0.9, 0.999)",
		"gae_lambda=horizon(0.8, 0.99)",
		"n_steps=choice(64, 128, 256, 512, 1024, 2048)",
		"cg_damping=log(0.01, 0.3)",
	},
}
