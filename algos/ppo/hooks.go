package ppo

import "github.com/gymbridge/gymbridge/algos"

// Hooks are what PPO adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"learning_rate=log(1e-5, 1e-2)",
		"gamma=horizon(0.9, 0.999)",
		"gae_lambda=horizon(0.8, 0.99)",
		"n_steps=choice(64, 128, 256, 512, 1024)",
		"batch_size=choice(64, 128, 256, 512)",
		"n_epochs=int(3, 12)",
		"clip_range=uniform(0.1, 0.4)",
		"ent_coef=log(1e-5, 0.05)",
	},
}
