// Train trains PPO on CartPole, into a new folder under runs/.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/experiment"
)

func main() {
	config, err := experiment.NewConfig("ppo", "CartPole-v1", "steps=100_000")
	if err != nil {
		log.Fatal(err)
	}
	result, err := experiment.Train(context.Background(), config, experiment.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s has a return of %.4g\n", result.PolicyPath(), *result.EvalReturnMean)
}
