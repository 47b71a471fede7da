package sac_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/sac"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic"
)

// Train small networks for two episodes, with a fixed α. Swinging the
// pendulum up takes some thousands of steps more.
func ExampleNew() {
	env, err := envs.MakeVector("Pendulum-v1", nil, 1)
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()

	const total = 400
	cfg := sac.Default()
	cfg.NetArch, cfg.BatchSize, cfg.BufferSize, cfg.LearningStarts = []int{32, 32}, 32, total, 100
	cfg.EntCoef = new(0.2) // nil learns it
	learner, err := sac.New(env, cfg, algos.Options{Steps: total, Seed: 1, Threads: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer learner.Close()

	for learner.Steps() < total {
		report, err := learner.Iterate(context.Background())
		if err != nil {
			log.Fatal(err)
		}
		for _, episode := range report.Episodes {
			fmt.Println("an episode of", episode.Length, "steps")
		}
	}
	design := learner.Policy().Design()
	fmt.Println(design.Head, "policy in", design.Env.Action)
	// Output:
	// an episode of 200 steps
	// an episode of 200 steps
	// squashed policy in Box(-2, 2, shape=[1], float32)
}
