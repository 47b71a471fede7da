package vpg_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/vpg"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic"
)

// Train until the pole stays up, with least squares in place of a value network.
func ExampleNew() {
	env, err := envs.MakeVector("CartPole-v1", nil, 4)
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()

	const total = 100_000
	cfg := vpg.Default()
	cfg.NSteps, cfg.LearningRate, cfg.Baseline = 128, 0.01, "linear"
	learner, err := vpg.New(env, cfg, algos.Options{Steps: total, Seed: 1, Threads: 1})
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

// REINFORCE learns from whole episodes, with no baseline.
func ExampleNewReinforce() {
	env, err := envs.MakeVector("CartPole-v1", nil, 1)
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()

	const total = 100_000
	cfg := vpg.DefaultReinforce()
	cfg.LearningRate, cfg.NormalizeAdvantage = 0.005, true
	learner, err := vpg.NewReinforce(env, cfg, algos.Options{Steps: total, Seed: 1, Threads: 1})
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
