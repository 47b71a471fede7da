package conformance

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gymbridge/gymbridge/envs"
)

// Observed is an observation with its space, since those of a game's agents may differ.
type Observed struct {
	Space envs.Space
	envs.Observation
}

// Observations returns what some steps of random play show. It stops early if the envs are slow, or fail.
func Observations(ctx context.Context, vector envs.Vector, steps int) (seen []Observed) {
	random, end, seeds := rand.New(&envs.Rand{}), time.Now().Add(2*time.Second), envs.Seeds(0, "examples", vector.Len())
	var actions []float64
	stuck := false
	see := func(spec envs.Spec, obs envs.Observation) {
		seen = append(seen, Observed{spec.Observation, envs.Observation{Values: slices.Clone(obs.Values), Pixels: slices.Clone(obs.Pixels)}})
		if stuck = stuck || envs.NewChecker(spec).Stuck(obs.Mask); !stuck {
			actions = AppendRandom(actions, spec.Action.Leaves(), obs.Mask, random)
		}
	}
	goesOn := func() bool { steps--; return steps > 0 && !stuck && time.Now().Before(end) }

	spec := vector.Spec()
	if games, ok := vector.(envs.GameVector); ok && spec.IsGame() {
		for results, err := games.ResetGames(ctx, seeds); err == nil; results, err = games.StepGames(ctx, actions) {
			actions = nil
			for _, result := range results {
				for _, step := range result.Acting {
					see(spec.ForAgent(step.Role), step.Observation)
				}
			}
			if !goesOn() {
				break
			}
		}
		return seen
	}
	first, err := vector.Reset(ctx, seeds)
	for _, obs := range first {
		see(spec, obs)
	}
	for err == nil && goesOn() {
		var results []envs.Result
		results, err = vector.Step(ctx, actions)
		actions = nil
		for _, result := range results {
			see(spec, result.Next)
		}
	}
	return seen
}
