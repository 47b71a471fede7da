// Network trains a residual network with layer norm, with PPO. The saved policy
// holds the whole network, so it opens anywhere without this code. The run folder
// holds the value network too, so plain `gymbridge resume` can continue the run.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
)

// residual is both the policy and the value network, each with its own weights.
func residual(l *nn.Layers, x ad.Value, outputs int) ad.Value {
	const width = 128
	h := l.Dense(x, width)
	h = ad.Add(h, l.Dense(ad.ReLU(l.Dense(l.LayerNorm(h), 2*width)), width))
	l.Init, l.Gain = "orthogonal", 0.01 // so that the policy starts near uniform
	return l.Dense(l.LayerNorm(h), outputs)
}

func main() {
	ctx := context.Background()
	config, err := experiment.NewConfig("ppo", "CartPole-v1",
		"steps=50_000", "n_steps=128", "n_epochs=10", "gamma=0.99", "gae_lambda=0.95", "learning_rate=3e-4", "normalize_reward=true")
	if err != nil {
		log.Fatal(err)
	}
	result, err := experiment.Train(ctx, config, experiment.Options{Network: nn.Define(residual)})
	if err != nil {
		log.Fatal(err)
	}

	policy, err := agent.Load(result.PolicyPath())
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
	fmt.Printf("%s has a return of %.4g\n", result.PolicyPath(), evaluation.Mean)
}
