package bc

import "github.com/gymbridge/gymbridge/algos"

// Hooks are what cloning adds to the hooks of the settings that it embeds.
var Hooks = algos.Hooks[Config]{
	Search: []string{
		"learning_rate=log(1e-4, 3e-2)",
		"batch_size=choice(64, 128, 256, 512)",
	},
}
