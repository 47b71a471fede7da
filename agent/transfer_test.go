package agent_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
)

func TestAWarmStartForgetsAConstantFeatureOnlyIfThatChangesNothing(t *testing.T) {
	d := design(agent.Categorical, unit(2), envs.Discrete(2))
	d.Normalize, d.Robust = true, true
	for _, swapped := range []bool{false, true} {
		build := nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
			if swapped { // The second row of weights then belongs to the first feature.
				x = ad.Concat(ad.Columns(x, 1, 2), ad.Columns(x, 0, 1))
			}
			return l.Dense(x, outputs)
		})
		rng := rand.New(rand.NewPCG(1, 2))
		source, a := must(agent.New(d, build, rng)), must(agent.New(d, build, rng))
		for range 100 {
			source.Observe([]float32{rng.Float32(), 0.5})
		}
		if err := a.StartFrom(source.Policy()); err != nil {
			t.Fatal(err)
		}
		if kept := slices.Equal(a.Params(), source.Params()); kept != swapped {
			t.Errorf("swapped=%t: the weights %v became %v", swapped, source.Params(), a.Params())
		}
	}
}
