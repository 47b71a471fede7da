// Algorithm is the gymbridge command with one more learner, that of a2c.go:
//
//	go build ./examples/algorithm
//	./algorithm list a2c
//	./algorithm train a2c CartPole-v1 --set ent_coef=0.01
//	./algorithm sweep --algos a2c,ppo --env-ids CartPole-v1 --seeds 1-3
//	./algorithm compare runs/sweep
package main

import (
	"log"
	"os"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/cli"
	"github.com/gymbridge/gymbridge/experiment"
)

const presets = `
reference:
  envs: 8
CartPole:
  steps: 200_000
`

func main() {
	err := experiment.Register(experiment.Algo[config]{
		Name: "a2c", Summary: "advantage actor-critic", Heads: []agent.Head{agent.Categorical},
		Default: defaults, New: newA2C, Presets: presets,
	})
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(cli.Main(os.Args[1:]))
}
