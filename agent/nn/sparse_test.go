package nn_test

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSkippingRowsWithoutAGradientChangesNothing(t *testing.T) {
	for _, activation := range []string{"relu", "tanh"} {
		p, rng := newProblem(t, activation, 70, 9, 80, 70, 2), rand.New(rand.NewPCG(3, 4))
		pass := p.Bind(p.params, nil)
		pass.Forward(p.inputs)
		for _, share := range []float64{0.5, 0, 0.02, 1, 0.8} {
			dOutputs := slices.Clone(p.dOutputs)
			for i := range dOutputs {
				if rng.Float64() >= share {
					dOutputs[i] = 0
				}
			}
			want, got := make([]float32, 3*p.rows), slices.Repeat([]float32{7}, 3*p.rows)
			pass.Backward(make([]float32, len(p.params)), want, dOutputs) // skips no row
			if pass.Backward(nil, got, dOutputs); !slices.Equal(got, want) {
				t.Errorf("%s, with a share of %v: got %v, want %v", activation, share, got, want)
			}
		}
	}
}
