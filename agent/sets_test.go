package agent_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
)

func TestPaddingStaysZeroAndAnAverageEntityStaysPresent(t *testing.T) {
	table := envs.Box([]float64{0}, []float64{9}, 3, 1)
	table.Entities = true
	design := agent.Design{Head: agent.QValues, Normalize: true, Env: envs.Spec{Observation: table, Action: envs.Discrete(3), ActionOver: "observation"}}
	a, err := agent.New(design, nn.Architecture{Activation: "relu"}.Build, rand.New(rand.NewPCG(1, 2)))
	if err != nil {
		t.Fatal(err)
	}
	features, inputs := make([]float32, a.Width()), make([]float32, a.Width())
	a.Encode(features, envs.Observation{Values: []float64{0, 3, 5}})
	a.Observe(features)
	mask := a.Encode(features, envs.Observation{Values: []float64{4, 0, 5}, Mask: []bool{true, true, false}})
	if !slices.Equal(mask, []bool{true, false, false}) {
		t.Errorf("the mask is %v", mask)
	}
	a.Normalize(inputs, features)
	var formula ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) { formula = ad.Keep(a.Normalized(g.Input(&features, a.Width()))) })
	if err == nil {
		err = plan.Run()
	}
	if err != nil {
		t.Fatal(err)
	}
	near := func(got, want float32) bool { return math.Abs(float64(got-want)) < 1e-3 }
	for _, got := range [][]float32{inputs, formula.Floats()} {
		if !slices.EqualFunc(got, []float32{0, 1, 0, 0, 1, 1}, near) || got[2] != 0 {
			t.Errorf("the inputs are %v", got)
		}
	}
}
