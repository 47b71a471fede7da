package algos_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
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

// A collector and a rollout give an on-policy learner its batch.
func ExampleRollout_Collect() {
	env, err := envs.MakeVector("CartPole-v1", nil, 2)
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()
	settings := algos.DefaultSettings(1e-3, "tanh", 16)
	collector, err := algos.NewCollector(env, agent.Design{Algo: "mine", Head: agent.Categorical}, settings, algos.Options{Steps: 6})
	if err != nil {
		log.Fatal(err)
	}
	defer collector.Close()

	var rollout algos.Rollout
	collector.Begin()
	if err := rollout.Collect(context.Background(), collector, 3); err != nil {
		log.Fatal(err)
	}
	// With values of 0 and λ = 1, an advantage is the discounted reward-to-go.
	advantages, values := make([]float32, rollout.Len()), make([]float32, len(rollout.Inputs)/collector.Width())
	rollout.GAE(advantages, values, 0.5, 1)
	fmt.Println(rollout.Rewards, advantages)
	// Output: [1 1 1 1 1 1] [1.75 1.75 1.5 1.5 1 1]
}

// Fit a critic to the rewards in a replay buffer, with a loss that is traced once.
func ExampleCollector_Trace() {
	env, err := envs.MakeVector("CartPole-v1", nil, 1)
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()
	settings := algos.DefaultSettings(0.01, "tanh", 16)
	c, err := algos.NewCollector(env, agent.Design{Algo: "mine", Head: agent.Categorical}, settings, algos.Options{Steps: 500})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	replay, err := algos.NewReplay(c, 500)
	if err != nil {
		log.Fatal(err)
	}
	value, err := c.NewValue()
	if err != nil {
		log.Fatal(err)
	}

	var batch algos.Batch
	var mean ad.Result
	update, err := c.Trace(func(u *algos.Update) {
		b := u.Transitions(&batch)
		prediction := value.Train(b.Obs)
		mean = u.Log("values/mean", prediction)
		u.Minimize(ad.MSE(prediction, b.Reward), &settings.LearningRate, value)
	})
	if err != nil {
		log.Fatal(err)
	}
	for c.Steps() < 500 {
		c.Begin()
		transition, err := c.Step(context.Background(), c.Agent.Choose)
		if err != nil {
			log.Fatal(err)
		}
		if err := replay.Add(transition); err != nil {
			log.Fatal(err)
		}
		if err := replay.Sample(&batch, 32, 1, settings.Gamma); err != nil {
			log.Fatal(err)
		}
		if err := update.Run(); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("a step pays %.1f\n", mean.Float())
	// Output: a step pays 1.0
}
