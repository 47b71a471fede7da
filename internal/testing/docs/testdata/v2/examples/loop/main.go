// Loop drives a learner itself: it prints what it likes, and stops at the first
// hundred episodes that average 475.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic" // registers CartPole-v1
)

func main() {
	const maxSteps = 500_000
	env, err := envs.MakeVector("CartPole-v1", nil, 8) // bridge.Open gives a Python env
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()
	config := ppo.Default()
	config.NSteps = 256
	learner, err := ppo.New(env, config, algos.Options{Steps: maxSteps})
	if err != nil {
		log.Fatal(err)
	}
	defer learner.Close()

	var returns []float64
	for mean := 0.0; mean < 475 && learner.Steps() < maxSteps; {
		report, err := learner.Iterate(context.Background())
		if err != nil {
			log.Fatal(err)
		}
		for _, episode := range report.Episodes {
			returns = append(returns, episode.Return)
		}
		mean = meanOfLast(100, returns)
		fmt.Printf("%6d steps: a return of %.4g\n", learner.Steps(), mean)
	}
	if err := learner.Policy().Save("cartpole.safetensors"); err != nil {
		log.Fatal(err)
	}
}

func meanOfLast(n int, values []float64) (mean float64) {
	last := values[max(0, len(values)-n):]
	for _, value := range last {
		mean += value / float64(len(last))
	}
	return mean
}
