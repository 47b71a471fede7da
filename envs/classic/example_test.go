package classic_test

import (
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic"
)

// The seed gives what Gymnasium's env.reset(seed=42) does.
func Example() {
	env, err := envs.Make("CartPole-v1", nil)
	if err != nil {
		log.Fatal(err)
	}
	env.Seed(42)
	obs, err := env.Reset()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.4f\n", obs.Values)
	// Output: [0.0274 -0.0061 0.0359 0.0197]
}

// A snapshot holds the whole state, so a step can be taken back.
func Example_snapshot() {
	env, err := envs.Make("Pendulum-v1", envs.Args{"g": 9.81})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := env.Reset(); err != nil {
		log.Fatal(err)
	}
	state := env.(envs.Snapshotter)
	snapshot, err := state.Snapshot()
	if err != nil {
		log.Fatal(err)
	}
	var speeds []float64
	for range 2 {
		step, err := env.Step([]float64{2})
		if err != nil {
			log.Fatal(err)
		}
		speeds = append(speeds, step.Observation.Values[2])
		if err := state.Restore(snapshot); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(speeds[0] == speeds[1])
	// Output: true
}
