package dist_test

import (
	"fmt"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
)

// A masked choice among three actions, for a batch of two states.
func ExampleCategorical() {
	logits := []float32{0, 0, 0, 0, 0, 0}
	allowed := []bool{true, true, true, true, false, true}
	actions := []float32{1, 2}

	var probability, entropy ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		policy := dist.NewCategorical(ad.Masked(g.Input(&logits, 3), &allowed))
		probability = ad.Keep(ad.Exp(policy.LogProb(g.Input(&actions, 1))))
		entropy = ad.Keep(policy.Entropy())
	})
	if err != nil {
		panic(err)
	}
	if err := plan.Run(); err != nil {
		panic(err)
	}
	fmt.Printf("%.2f %.2f\n", probability.Floats(), entropy.Floats())
	// Output: [0.33 0.50] [1.10 0.69]
}

// Between normals of σ = 1, the KL divergence is half the squared distance of the means.
func ExampleGaussian_KL() {
	before, after := []float32{0, 0}, []float32{1, 3}
	var kl ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		logStd := g.Constant([]float32{0}, 1)
		p := dist.Gaussian{Mean: g.Input(&before, 1), LogStd: logStd}
		q := dist.Gaussian{Mean: g.Input(&after, 1), LogStd: logStd}
		kl = ad.Keep(p.KL(q))
	})
	if err != nil {
		panic(err)
	}
	if err := plan.Run(); err != nil {
		panic(err)
	}
	fmt.Printf("%.2f\n", kl.Floats())
	// Output: [0.50 4.50]
}

// SAC's actions are tanh(mean + σ·noise).
func ExampleSquashed_Sample() {
	outputs, noise := []float32{0.5, 0}, []float32{1.5} // a mean and a log σ
	var action, logProb ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		a, p := dist.NewSquashed(g.Input(&outputs, 2)).Sample(g.Input(&noise, 1))
		action, logProb = ad.Keep(a), ad.Keep(p)
	})
	if err != nil {
		panic(err)
	}
	if err := plan.Run(); err != nil {
		panic(err)
	}
	fmt.Printf("%.2f %.2f\n", action.Float(), logProb.Float())
	// Output: 0.96 0.61
}

func ExampleNewAtoms() {
	fmt.Println(dist.NewAtoms(5, -10, 10))
	// Output: [-10 -5 0 5 10]
}
