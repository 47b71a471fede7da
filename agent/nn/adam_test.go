package nn_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/compute/parallel"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

func TestAdamFollowsItsFormula(t *testing.T) {
	const n, rate = 37, 0.01
	for _, c := range []struct{ eps, decay, gradScale float64 }{{1e-8, 0, 1}, {0.1, 0, 0.3}, {1e-5, 0.2, 1}} {
		rng := rand.New(rand.NewPCG(3, 4))
		params := gradcheck.Normal(rng, n, 0.01)
		want, m, v := gradcheck.Widen(params), make([]float64, n), make([]float64, n)
		adam := nn.NewAdam(n, c.eps, nil)
		adam.WeightDecay = c.decay
		for step := 1.0; step <= 200; step++ {
			grads := gradcheck.Normal(rng, n, 1)
			grads[0] = 0
			adam.Step(params, grads, rate, c.gradScale)
			for i := range want {
				g := float64(grads[i]) * c.gradScale
				m[i], v[i] = 0.9*m[i]+0.1*g, 0.999*v[i]+0.001*g*g
				mHat, vHat := m[i]/(1-math.Pow(0.9, step)), v[i]/(1-math.Pow(0.999, step))
				want[i] -= rate * (c.decay*want[i] + mHat/(math.Sqrt(vHat)+c.eps))
			}
			if gradcheck.Close(t, "params", params, want, 2e-5); t.Failed() {
				t.Fatalf("with %+v, at step %v", c, step)
			}
		}
	}
}

func TestAdamIsTheSameOnThreads(t *testing.T) {
	const n = 100_003
	pool := parallel.New(2)
	defer pool.Close()
	train := func(pool *ad.Pool) []float32 {
		rng := rand.New(rand.NewPCG(5, 6))
		params, adam := gradcheck.Normal(rng, n, 1), nn.NewAdam(n, 1e-8, pool)
		for range 3 {
			adam.Step(params, gradcheck.Normal(rng, n, 1), 0.01, 1)
		}
		return params
	}
	if !slices.Equal(train(nil), train(pool)) {
		t.Error("a pool changes the parameters")
	}
}
