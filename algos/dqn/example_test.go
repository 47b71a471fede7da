package dqn_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/dqn"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic"
)

// Train until the pole stays up, with double Q-learning and 3-step returns.
func ExampleNew() {
	env, err := envs.MakeVector("CartPole-v1", nil, 1)
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()

	const total = 100_000
	cfg := dqn.Default()
	cfg.DoubleQ, cfg.NSteps = true, 3
	cfg.NetArch, cfg.LearningRate, cfg.BatchSize = []int{64}, 0.003, 32
	cfg.LearningStarts, cfg.TrainFreq, cfg.TargetUpdateInterval = 500, 4, 100
	cfg.ExplorationFraction = 0.03
	learner, err := dqn.New(env, cfg, algos.Options{Steps: total, Seed: 1, Threads: 1})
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
