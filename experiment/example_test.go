package experiment_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
)

// A run leaves its config, metrics, checkpoint and policies in a folder.
func ExampleTrain() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	config, err := experiment.NewConfig("ppo", "CartPole-v1", "steps=1024", "envs=4", "n_steps=64")
	if err != nil {
		log.Fatal(err)
	}
	result, err := experiment.Train(context.Background(), config, experiment.Options{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	policy, err := agent.Load(result.PolicyPath())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Steps, "steps of", policy.Design().Algo, "on", policy.Design().Env.ID)
	// Output: 1024 steps of ppo on CartPole-v1
}

// A hook sees each row of metrics and each evaluation, and can stop the run.
func ExampleOptions_hook() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	hook := func(event experiment.Event) error {
		if event.Evaluation == nil {
			return nil // event.Metrics has the row
		}
		fmt.Println("step", event.Step, "has", event.Evaluation.Episodes, "evaluation episodes")
		if event.Step >= 1024 { // or when event.Evaluation.Mean is too poor to go on
			return experiment.ErrStop
		}
		return nil
	}
	config, err := experiment.NewConfig("ppo", "CartPole-v1", "steps=1e6", "envs=4", "n_steps=64", "eval_every=512", "eval_episodes=3")
	if err != nil {
		log.Fatal(err)
	}
	result, err := experiment.Train(context.Background(), config, experiment.Options{Dir: dir, Hook: hook})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("stopped:", result.Stopped, "at step", result.Steps)
	// Output:
	// step 512 has 3 evaluation episodes
	// step 1024 has 3 evaluation episodes
	// stopped: true at step 1024
}

// Resume continues a run that was stopped, or gives a finished one more steps.
func ExampleResume() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, opts := context.Background(), experiment.Options{Dir: dir}

	config, err := experiment.NewConfig("ppo", "CartPole-v1", "steps=512", "envs=4", "n_steps=64")
	if err != nil {
		log.Fatal(err)
	}
	first, err := experiment.Train(ctx, config, opts)
	if err != nil {
		log.Fatal(err)
	}
	second, err := experiment.Resume(ctx, opts, "steps=1024")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(first.Steps, second.Steps)
	// Output: 512 1024
}

// Evaluate plays a policy on any env with its spaces: here under more gravity
// than in training.
func ExampleEvaluate() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx := context.Background()

	config, err := experiment.NewConfig("ppo", "Pendulum-v1", "steps=256", "envs=4", "n_steps=64")
	if err != nil {
		log.Fatal(err)
	}
	result, err := experiment.Train(ctx, config, experiment.Options{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	policy, err := agent.Load(result.BestPath())
	if err != nil {
		log.Fatal(err)
	}
	env, err := envs.MakeVector("Pendulum-v1", envs.Args{"g": 12}, 1)
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()
	evaluation, err := experiment.Evaluate(ctx, policy, env, experiment.EvalOptions{Episodes: 3})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(evaluation.Lengths)
	// Output: [200 200 200]
}

// Settings are text, as on the command line, and then typed fields.
func ExampleNewConfig() {
	config, err := experiment.NewConfig("ppo", "CartPole-v1", "steps=1e5", "net_arch=32,32")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(config.Steps, config.Learner.(*ppo.Config).NetArch)

	_, err = experiment.NewConfig("ppo", "CartPole-v1", "gamma=2")
	fmt.Println(errors.Is(err, experiment.ErrSetup))
	// Output:
	// 100000 [32 32]
	// true
}
