package agent_test

import (
	"fmt"
	"log"
	"os"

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

// A struct names the values of a Dict, in any order. An action's fields take
// the numbers of a Box in turn.
func ExampleNewTypedActor() {
	type Arm struct {
		Gear   int
		Angles [3]float64
	}
	type Torque struct{ Shoulder, Elbow float32 }

	policy, err := agent.Load("testdata/v1.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	actor, err := agent.NewTypedActor[Arm, Torque](policy, 0)
	if err != nil {
		log.Fatal(err)
	}
	torque, err := actor.Act(Arm{Gear: 1, Angles: [3]float64{0.38, -0.4, 1.92}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f %.2f\n", torque.Shoulder, torque.Elbow)
	// Output: 10.58 -0.91
}

// Types that do not match the policy fail when the actor is made.
func ExampleNewTypedActor_mismatch() {
	type Arm struct {
		Gear   float64
		Angles [3]float64
	}
	policy, err := agent.Load("testdata/v1.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	_, err = agent.NewTypedActor[Arm, [2]float32](policy, 0)
	fmt.Println(err)
	// Output: the types do not match the policy: observation field Gear is of type float64, but its space is Discrete(2, start=1); use an integer type
}

// Parse takes a policy from memory, such as one that go:embed has put in the program.
func ExampleParse() {
	data, err := os.ReadFile("testdata/v1.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	policy, err := agent.Parse(data)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(policy.Design().Head, policy.Design().Env.Action)
	// Output: gaussian Box([10 -3], [12 1], shape=[2], float32)
}

// A batch takes one pass through the network. Its actions lie end to end.
func ExampleActor_ActBatch() {
	policy, err := agent.Load("testdata/v1.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	obs := envs.Observation{Values: []float64{0.38, -0.4, 1.92, 1}}
	actions, err := policy.Actor(0).ActBatch([]envs.Observation{obs, obs})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f\n", actions)
	// Output: [10.58 -0.91 10.58 -0.91]
}
