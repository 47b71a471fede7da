// Network trains a residual network, written as a Gorgonia graph, with PPO. It
// then loads the saved weights and plays with them.
package main

import (
	"context"
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/graph"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
)

// residual is both the policy and the value network, each with its own weights.
func residual(p *graph.Params, x *G.Node, outputs int) *G.Node {
	const width = 32
	h := G.Must(G.Tanh(p.Linear(x, width)))
	h = G.Must(G.Add(h, G.Must(G.Rectify(p.Linear(h, width)))))
	return p.Linear(h, outputs)
}

func main() {
	ctx, network := context.Background(), graph.Network(residual)
	config, err := experiment.NewConfig("ppo", "CartPole-v1",
		"steps=50_000", "n_steps=128", "n_epochs=10", "gamma=0.99", "gae_lambda=0.95", "normalize_reward=true")
	if err != nil {
		log.Fatal(err)
	}
	result, err := experiment.Train(ctx, config, experiment.Options{Network: network})
	if err != nil {
		log.Fatal(err)
	}

	// The file holds the weights, and the function above holds the rest.
	policy, err := agent.LoadWith(result.PolicyPath(), network)
	if err != nil {
		log.Fatal(err)
	}
	env, err := envs.MakeVector("CartPole-v1", nil, 1)
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()
	evaluation, err := experiment.Evaluate(ctx, policy, env, experiment.EvalOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s has a return of %.1f\n", result.PolicyPath(), evaluation.Mean)
}
