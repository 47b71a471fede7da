package agent_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
)

// BenchmarkAgentStep does what a collector asks of an agent in one step of eight envs.
func BenchmarkAgentStep(b *testing.B) {
	const rows = 8
	for name, d := range map[string]agent.Design{
		"CartPole":    design(agent.Categorical, unit(4), envs.Discrete(2)),
		"HalfCheetah": design(agent.Gaussian, unit(17), unit(6)),
		"Squashed":    design(agent.Squashed, unit(17), unit(6)),
	} {
		b.Run(name, func(b *testing.B) {
			d.Normalize, d.Robust = true, true
			a, rng, size := newAgent(b, d, 64, 64), rand.New(rand.NewPCG(1, 2)), d.Env.Action.Size()
			obs, inputs := values(slices.Repeat([]float64{0.3}, a.Width())...), make([]float32, rows*a.Width())
			chosen, actions := make([]float32, rows*size), make([]float64, rows*size)
			b.ReportAllocs()
			for b.Loop() {
				for row := range slices.Chunk(inputs, a.Width()) {
					a.Encode(row, obs)
				}
				a.Observe(inputs)
				a.Normalize(inputs, inputs)
				a.Choose(chosen, inputs, nil, rng)
				a.Decode(actions, chosen)
			}
		})
	}
}
