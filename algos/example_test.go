package algos_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic"
)

// Train PPO until it balances the pole for a whole episode.
func Example() {
	env, err := envs.MakeVector("CartPole-v1", nil, 4)
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()

	const total = 200_000
	cfg := ppo.Default()
	cfg.NSteps = 256
	learner, err := ppo.New(env, cfg, algos.Options{Steps: total, Seed: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer learner.Close()

	best := 0.0
	for best < 500 && learner.Steps() < total {
		report, err := learner.Iterate(context.Background())
		if err != nil {
			log.Fatal(err)
		}
		for _, episode := range report.Episodes {
			best = max(best, episode.Return)
		}
	}
	fmt.Println("best return:", best)
	// Output: best return: 500
}
