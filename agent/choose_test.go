package agent_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

// choose samples that many actions from an agent whose network always gives outputs; log σ may follow them.
func choose(t *testing.T, head agent.Head, action envs.Space, rows int, masks []bool, rng *rand.Rand, outputs ...float32) []float32 {
	a, actions := newAgent(t, design(head, unit(1), action)), make([]float32, rows*action.Size())
	copy(a.Params()[len(a.Params())-len(outputs):], outputs)
	a.Choose(actions, make([]float32, rows), slices.Repeat(masks, rows), rng)
	return actions
}

func TestCategoricalSamplesAtItsProbabilities(t *testing.T) {
	const draws = 40_000
	logits := []float32{1000, 1000 + math.Ln2, 5000, 1000, -3, -3}
	want := []float64{0.25, 0.5, 0, 0.25, 0.5, 0.5}
	actions := choose(t, agent.Categorical, envs.MultiDiscrete(4, 2), draws, []bool{true, true, false, true, true, true}, rand.New(rand.NewPCG(3, 4)), logits...)
	counts := make([]float64, len(want))
	for i, action := range actions {
		counts[i%2*4+int(action)]++
	}
	for i, p := range want {
		if math.Abs(counts[i]-draws*p) > 4*math.Sqrt(draws*p*(1-p)) {
			t.Errorf("option %d came %v times in %d, at probability %v", i, counts[i], draws, p)
		}
	}
}

func TestGaussianSamplesHaveItsMoments(t *testing.T) {
	const draws = 40_000
	means, logStd := []float32{3, -1}, []float32{-2, 1}
	actions := choose(t, agent.Gaussian, unit(2), draws, nil, rand.New(rand.NewPCG(5, 6)), slices.Concat(means, logStd)...)
	for j := range means {
		var z []float32
		for row := range slices.Chunk(actions, 2) {
			z = append(z, (row[j]-means[j])/float32(math.Exp(float64(logStd[j]))))
		}
		if mean, std := floats.MeanStd(z); math.Abs(mean) > 0.02 || math.Abs(std-1) > 0.015 {
			t.Errorf("element %d, standardised, has mean %v and deviation %v", j, mean, std)
		}
	}
}

func TestSquashedSamplesClampLogStd(t *testing.T) {
	sample := func(outputs ...float32) []float32 {
		return choose(t, agent.Squashed, unit(2), 1, nil, rand.New(rand.NewPCG(1, 2)), outputs...)
	}
	rng := rand.New(rand.NewPCG(1, 2))
	want := []float64{math.Tanh(0.5 + math.Exp(2)*rng.NormFloat64()), math.Tanh(math.Exp(-20) * rng.NormFloat64())}
	gradcheck.Close(t, "actions", sample(0.5, 0, 300, -300), want, 1e-6)
}
