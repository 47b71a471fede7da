package c51

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

func TestUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "c51", algotest.MakerOf(Default, New), func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		for batch := range c.Replay(t, l.loop.Collector, l.cfg.OffPolicySettings) {
			l.loop.Batch, l.loop.LearningRate = *batch, l.cfg.LearningRate
			algotest.Must(t, l.Learn())
		}
		return &l.Report, algotest.Gradients{"q": l.q.Online.Params.Grads}
	})
}

// Whole rewards and discounts of 0 and 1 put targets exactly on atoms.
func TestProjectionKeepsTheMassAndTheMean(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, low := rapid.IntRange(2, 101).Draw(t, "atoms"), float64(rapid.IntRange(-100, 10).Draw(t, "v_min"))
		high := low + float64(n-1)*rapid.SampledFrom([]float64{0.4, 1, 2}).Draw(t, "spacing")
		reward := rapid.OneOf(rapid.Float32Range(-300, 300), rapid.SampledFrom([]float32{-2, 0, 1, 1e30})).Draw(t, "reward")
		discount := rapid.SampledFrom([]float32{0, 0.5, 0.99, 1}).Draw(t, "discount")
		p := rapid.SliceOfN(rapid.Float32Range(-5, 5), n, n).Draw(t, "logits")
		kernel.Softmax(kernel.Dense(1, n, p), kernel.Dense(1, n, p))

		var result ad.Result
		plan, err := ad.Trace(nil, func(g *ad.Graph) {
			targets, _ := dist.NewAtoms(n, low, high).Project(g.Input(&p, n), g.Input(&[]float32{reward}, 1), g.Input(&[]float32{discount}, 1))
			result = ad.Keep(targets)
		})
		if err != nil || plan.Run() != nil {
			t.Fatal("the projection does not run: ", err)
		}
		projected := result.Floats()
		var mass, mean, wantMean float64
		for j, z := range dist.NewAtoms(n, low, high) {
			mass, mean = mass+float64(projected[j]), mean+float64(projected[j]*z)
			wantMean += float64(p[j]) * floats.Clamp(float64(reward+discount*z), low, high)
		}
		if math.Abs(mass-1) > 1e-5 || math.Abs(mean-wantMean) > 1e-3 {
			t.Errorf("the mass is %g and the mean %g, want 1 and %g", mass, mean, wantMean)
		}
	})
}

func TestPrioritizedUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "c51+prioritized", algotest.MakerOf(Default, New), func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		priorities := c.ByPriority(t, l.loop, l, l.cfg.OffPolicySettings)
		return &l.Report, algotest.Gradients{"q": l.q.Online.Params.Grads, "priorities": priorities}
	})
}
