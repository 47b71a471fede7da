package xqc_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/xqc"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic"
)

// Train small networks for one episode. Swinging the pendulum up takes some thousands of steps more.
func ExampleNew() {
	env, err := envs.MakeVector("Pendulum-v1", nil, 1)
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()

	const total = 200
	cfg := xqc.Default()
	cfg.NetArch, cfg.BatchSize, cfg.BufferSize, cfg.LearningStarts = []int{32, 32}, 32, total, 100
	cfg.NetArchQF, cfg.LayerNorm = nil, true
	learner, err := xqc.New(env, cfg, algos.Options{Steps: total, Seed: 1, Threads: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer learner.Close()

	for learner.Steps() < total {
		if _, err := learner.Iterate(context.Background()); err != nil {
			log.Fatal(err)
		}
	}
	design := learner.Policy().Design()
	fmt.Println(design.Head, "policy in", design.Env.Action)
	// Output: squashed policy in Box(-2, 2, shape=[1], float32)
}
