package study_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/study"
)

// tempDir returns a folder for an example's runs. The example removes it.
func tempDir() string {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	return dir
}

func ExampleSweep() {
	out := tempDir()
	defer os.RemoveAll(out)

	result, err := study.Sweep(context.Background(), study.SweepConfig{
		Algos:   []string{"ppo"},
		Envs:    []string{"CartPole-v1"},
		Grid:    map[string][]any{"gamma": {0.9, 0.99}},
		Seeds:   []uint64{1, 2},
		Options: study.Options{Out: out, Changes: []string{"steps=256", "envs=1", "eval_episodes=1"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, run := range result.Runs {
		fmt.Println(filepath.Base(run.Dir), run.Status, run.Result.Steps)
	}
	// Output:
	// ppo-CartPole-v1-gamma=0.9-seed1 finished 256
	// ppo-CartPole-v1-gamma=0.99-seed1 finished 256
	// ppo-CartPole-v1-gamma=0.9-seed2 finished 256
	// ppo-CartPole-v1-gamma=0.99-seed2 finished 256
}

func ExampleTune() {
	out := tempDir()
	defer os.RemoveAll(out)

	result, err := study.Tune(context.Background(), study.TuneConfig{
		Algo:       "ppo",
		Env:        "CartPole-v1",
		Search:     map[string]string{"learning_rate": "log(1e-4,1e-2)"},
		SearchOnly: true,
		Trials:     3,
		Options:    study.Options{Out: out, Changes: []string{"steps=256", "envs=1", "eval_episodes=1"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(result.Trials), "trials of", result.Steps, "steps in all")

	// Train the best settings for longer, with another seed.
	config := result.Best.Config
	config.Steps, config.Seed = 512, 7
	trained, err := experiment.Train(context.Background(), config, experiment.Options{Dir: filepath.Join(out, "longer")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(trained.Steps, "steps with the best settings")
	// Output:
	// 3 trials of 768 steps in all
	// 512 steps with the best settings
}

func ExampleCompare() {
	out := tempDir()
	defer os.RemoveAll(out)
	_, err := study.Sweep(context.Background(), study.SweepConfig{
		Algos:   []string{"ppo", "vpg"},
		Envs:    []string{"CartPole-v1"},
		Seeds:   []uint64{1, 2},
		Options: study.Options{Out: out, Changes: []string{"steps=256", "envs=1", "n_steps=128", "eval_episodes=1"}},
	})
	if err != nil {
		log.Fatal(err)
	}

	result, err := study.Compare(context.Background(), study.CompareConfig{Dirs: []string{out}})
	if err != nil {
		log.Fatal(err)
	}
	env := result.Envs[0]
	fmt.Printf("%s has %d groups of %d runs: %s\n", env.ID, len(env.Groups), env.Groups[0].N, env.Comparisons[0].Verdict)
	// Output: CartPole-v1 has 2 groups of 2 runs: too few seeds to say
}

// A program gives each run a process of its own by starting itself as the worker.
func ExampleWork() {
	ctx := context.Background()
	if len(os.Args) == 2 && os.Args[1] == "worker" {
		if err := study.Work(ctx, nil); err != nil {
			log.Fatal(err)
		}
		return
	}
	self, err := os.Executable()
	if err != nil {
		log.Fatal(err)
	}
	out := tempDir()
	defer os.RemoveAll(out)

	result, err := study.Sweep(ctx, study.SweepConfig{
		Algos:   []string{"ppo"},
		Envs:    []string{"CartPole-v1"},
		Seeds:   []uint64{1},
		Options: study.Options{Out: out, Changes: []string{"steps=256", "envs=1"}, Worker: []string{self, "worker"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Runs[0].Status)
	// Output: finished
}
