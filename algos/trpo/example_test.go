package trpo_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/trpo"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic"
)

// Train until the pole stays up, with a wider trust region than the default.
func ExampleNew() {
	env, err := envs.MakeVector("CartPole-v1", nil, 4)
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()

	const total = 100_000
	cfg := trpo.Default()
	cfg.NSteps, cfg.TargetKL = 128, 0.02
	learner, err := trpo.New(env, cfg, algos.Options{Steps: total, Seed: 1, Threads: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer learner.Close()

	longest := 0
	for longest < 200 && learner.Steps() < total {
		report, err := learner.Iterate(context.Background())
		if err != nil {
			log.Fatal(err)
		}
		for _, episode := range report.Episodes {
			longest = max(longest, episode.Length)
		}
	}
	fmt.Println("balanced for 200 steps:", longest >= 200)
	// Output: balanced for 200 steps: true
}
