package nn_test

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

// trainOnce returns a module's first parameters, and its outputs, gradient and parameters after one batch in training mode.
func trainOnce(t *testing.T, m *nn.Module) []float32 {
	rng := rand.New(rand.NewPCG(1, 2))
	_, _, n := m.Shape()
	params, batch := ad.NewParams(make([]float32, n)), gradcheck.Normal(rng, 5*m.Inputs, 1)
	m.Init(params.Values, rng)
	first := slices.Clone(params.Values)
	var outputs ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		y, _ := m.Trace(g.Input(&batch, m.Inputs), params, true)
		outputs = ad.Keep(y)
		ad.Backward(ad.Sum(ad.Square(y)), params)
	})
	must(t, err)
	must(t, plan.Run())
	return slices.Concat(first, outputs.Floats(), params.Grads, params.Values)
}

func TestAStoredModuleTrainsAsItsDefinitionDoes(t *testing.T) {
	// This uses every primitive that only training may have.
	define := func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		l.Init = "lecun"
		h, level := l.BatchRenorm(l.Dense(x, 20), 0.1, 0), l.Buffer("level", 20, 2)
		y, gain := ad.Add(h, level), l.Param("gain", 1, 20, nil)
		if l.Training() {
			ad.Blend(level, ad.ColumnMean(h), 0.25)
			y = ad.Add(ad.Add(ad.ReLU(y), ad.Pick(ad.Sort(h), ad.ArgMax(h))), ad.Add(ad.Mean(h), ad.Sum(ad.Mul(gain, gain))))
		}
		return l.Dense(y, outputs)
	}
	recorded, err := nn.Define(define).Build(3, 2)
	must(t, err)
	text, err := json.Marshal(recorded.Description)
	must(t, err)
	var description netfile.Description
	must(t, json.Unmarshal(text, &description))
	stored, err := nn.NewModule(description)
	must(t, err)
	// A Map cannot be recorded, so this module runs the definition itself in training.
	direct, err := nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		if l.Training() {
			ad.Map(func([]float32, [][]float32) {}, 1, x)
		}
		return define(l, x, outputs)
	}).Build(3, 2)
	must(t, err)
	if stored.Training == nil || direct.Training != nil || !direct.HasTrainingMode() {
		t.Fatal("only the first training mode should be data")
	}
	if got, want := trainOnce(t, stored), trainOnce(t, direct); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOutputLayer(t *testing.T) {
	defined := func(end func(l *nn.Layers, h ad.Value) ad.Value) nn.Builder {
		return nn.Define(func(l *nn.Layers, x ad.Value, _ int) ad.Value { return end(l, l.BatchNorm(x, 0.1)) })
	}
	for name, c := range map[string]struct {
		build           nn.Builder
		inputs, outputs int
		weights         int // of the layer, or 0 if there is none
	}{
		"built-in":      {nn.Architecture{Hidden: []int{4}, Activation: "tanh"}.Build, 3, 1, 4},
		"recurrent":     {nn.Architecture{Hidden: []int{4}, Activation: "tanh", Memory: nn.Memory{Cell: "gru", Hidden: 2}}.Build, 5, 3, 4},
		"two outputs":   {nn.Architecture{Activation: "tanh"}.Build, 3, 2, 0},
		"training mode": {defined(func(l *nn.Layers, h ad.Value) ad.Value { return l.Dense(h, 1) }), 3, 1, 3},
		"an activation": {defined(func(l *nn.Layers, h ad.Value) ad.Value { return ad.Tanh(l.Dense(h, 1)) }), 3, 1, 0},
		"read twice":    {defined(func(l *nn.Layers, h ad.Value) ad.Value { y := l.Dense(h, 1); return ad.Concat(y, y) }), 3, 2, 0},
	} {
		m, err := c.build.Build(c.inputs, c.outputs)
		must(t, err)
		_, _, n := m.Shape()
		weights, bias, ok := m.OutputLayer()
		if ok != (c.weights > 0) || ok && (weights != netfile.Span{Lo: n - 1 - c.weights, Hi: n - 1} || bias != netfile.Span{Lo: n - 1, Hi: n}) {
			t.Errorf("%s: got %v, %v and %t among %d parameters", name, weights, bias, ok, n)
		}
	}
}
