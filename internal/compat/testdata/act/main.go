// Command act prints, as JSON, what each policy file in its arguments does with fixed observations.
package main

import (
	"encoding/json"
	"log"
	"math/rand/v2"
	"os"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
)

func main() {
	actions := map[string][]float64{}
	for _, path := range os.Args[1:] {
		policy, err := agent.Load(path)
		if err != nil {
			log.Fatal(err)
		}
		actor, rng := policy.Actor(1), rand.New(rand.NewPCG(1, 2))
		for range 10 {
			obs := observe(policy, rng)
			for _, act := range []func(envs.Observation) ([]float64, error){actor.Act, actor.Sample} {
				action, err := act(obs)
				if err != nil {
					log.Fatal(path, ": ", err)
				}
				actions[path] = append(actions[path], action...)
			}
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(actions); err != nil {
		log.Fatal(err)
	}
}

func observe(policy *agent.Policy, rng *rand.Rand) (obs envs.Observation) {
	spec := policy.Design().Env
	for _, leaf := range spec.Observation.Leaves() {
		for i := range leaf.Size() {
			switch x := rng.Float64(); {
			case leaf.IsImage():
				obs.Pixels = append(obs.Pixels, uint8(256*x))
			case leaf.Kind == envs.KindBox:
				obs.Values = append(obs.Values, 2*x-1)
			default:
				obs.Values = append(obs.Values, leaf.Low.At(i)+float64(int(x*float64(leaf.Choices(i)))))
			}
		}
	}
	if policy.UsesMask() {
		obs.Mask = []bool{true, false, true}
	}
	return obs
}
