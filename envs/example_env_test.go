package envs_test

import (
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/envs"
)

// corridor ends, with a reward, when the walker reaches its far end.
type corridor struct{ length, position int }

func (c *corridor) Spec() envs.Spec {
	return envs.Spec{Observation: envs.Discrete(c.length + 1), Action: envs.Discrete(2), MaxSteps: 100}
}

func (c *corridor) Seed(uint64) {} // nothing here is random

func (c *corridor) Reset() (envs.Observation, error) {
	c.position = 0
	return envs.Observation{Values: []float64{0}}, nil
}

func (c *corridor) Step(action []float64) (step envs.Step, _ error) {
	c.position = max(c.position+2*int(action[0])-1, 0)
	step.Observation.Values = []float64{float64(c.position)}
	if c.position == c.length {
		step.Reward, step.Terminated = 1, true
	}
	return step, nil
}

// A registered env can be trained on by its id. To use structs in place of
// slices of numbers, see package typed.
func ExampleRegister() {
	envs.Register("Corridor-v0", func(args envs.Args) (envs.Env, error) {
		c := &corridor{length: 10}
		return c, args.Read(map[string]any{"length": &c.length})
	})

	env, err := envs.Make("Corridor-v0", envs.Args{"length": 2})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := env.Reset(); err != nil {
		log.Fatal(err)
	}
	for range 2 {
		step, err := env.Step([]float64{1})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(step.Observation.Values, step.Reward, step.Terminated)
	}
	// Output:
	// [1] 0 false
	// [2] 1 true
}
