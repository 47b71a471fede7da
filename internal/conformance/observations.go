package conformance

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gymbridge/gymbridge/envs"
)

// Observations returns about that many from random play. It returns fewer if the envs are slow, or fail.
func Observations(ctx context.Context, vector envs.Vector, count int) (seen []envs.Observation) {
	spec, random, end := vector.Spec(), rand.New(&envs.Rand{}), time.Now().Add(2*time.Second)
	current, err := vector.Reset(ctx, envs.Seeds(0, "examples", vector.Len()))
	for check := envs.NewChecker(spec); err == nil; {
		var actions []float64
		for _, obs := range current {
			seen = append(seen, envs.Observation{Values: slices.Clone(obs.Values), Pixels: slices.Clone(obs.Pixels)})
			if len(seen) >= count || check.Stuck(obs.Mask) || time.Now().After(end) {
				return seen
			}
			actions = appendAction(actions, spec.Action.Leaves(), obs.Mask, random)
		}
		var results []envs.Result
		results, err = vector.Step(ctx, actions)
		current = nil
		for _, result := range results {
			current = append(current, result.Next)
		}
	}
	return seen
}
