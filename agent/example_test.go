package agent_test

import (
	"fmt"
	"log"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
)

// A policy file is all that a program needs to act.
func Example() {
	policy, err := agent.Load("testdata/v1.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(policy.Design().Env.Observation)

	actor := policy.Actor(0) // one for each goroutine
	// The values of a Dict lie end to end: three angles, then the gear.
	action, err := actor.Act(envs.Observation{Values: []float64{0.38, -0.4, 1.92, 1}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f\n", action)
	// Output:
	// Dict(angles: Box([-Inf -1 0], [+Inf 1 5], shape=[3], float32), gear: Discrete(2, start=1))
	// [10.58 -0.91]
}

// An observation outside the policy's space is an error, never a panic.
func ExampleActor_Act_badObservation() {
	policy, err := agent.Load("testdata/v1.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	_, err = policy.Actor(0).Act(envs.Observation{Values: []float64{0, 0, 0, 3}})
	fmt.Println(err)
	// Output: observation["gear"] has 3 at index 0, outside Discrete(2, start=1)
}
