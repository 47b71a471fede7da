package online_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/online"
)

// A contextual bandit pays for the action that equals the observation.
func Example() {
	dir, _ := os.MkdirTemp("", "bandit")
	defer os.RemoveAll(dir)
	l, err := online.Open(dir, envs.Spec{Observation: envs.Discrete(3), Action: envs.Discrete(3)}, online.Config{Algo: "dqn"})
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	paid := 0.0
	for i := range 12_000 {
		x, reward := float64(rand.IntN(3)), 0.0
		d, _ := l.Decide("", envs.Observation{Values: []float64{x}})
		if d.Action[0] == x {
			reward = 1
		}
		_ = l.Reward(d.ID, reward)
		if i%200 == 0 { // This loop is faster than the learner.
			_ = l.Wait(context.Background())
		}
		paid += (reward - paid) / 200
	}
	fmt.Println("nearly always right:", paid > 0.9)
	// Output: nearly always right: true
}
