package nn_test

import (
	"cmp"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

func TestLayersMatchPyTorch(t *testing.T) {
	var cases map[string]struct {
		Start, DOutputs                         []float32
		Batches                                 [][]float32
		Outputs, Gradient, DInputs, End, Acting []float64
	}
	text, err := os.ReadFile("testdata/layers.json")
	must(t, cmp.Or(err, json.Unmarshal(text, &cases)))
	for name, define := range map[string]func(l *nn.Layers, x ad.Value) ad.Value{
		"layer norm":   (*nn.Layers).LayerNorm,
		"batch norm":   func(l *nn.Layers, x ad.Value) ad.Value { return l.BatchNorm(x, 0.3) },
		"batch renorm": func(l *nn.Layers, x ad.Value) ad.Value { return l.BatchRenorm(x, 0.3, 1) },
		"batch norm of images": func(l *nn.Layers, x ad.Value) ad.Value {
			return l.BatchNorm(ad.AsImage(x, ad.Image{Planes: 1, Height: 3, Width: 2, Depth: 3}), 0.3)
		},
		"GRU": func(l *nn.Layers, x ad.Value) ad.Value {
			step := l.GRU(7, 4)
			return step(ad.Columns(x, 7, 14), step(ad.Columns(x, 0, 7), ad.Columns(x, 14, 18)))
		},
		"LSTM": func(l *nn.Layers, x ad.Value) ad.Value {
			step := l.LSTM(5, 4)
			h, c := step(ad.Columns(x, 0, 5), ad.Columns(x, 10, 14), ad.Columns(x, 14, 18))
			return ad.Concat(step(ad.Columns(x, 5, 10), h, c))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, batch := cases[name], []float32(nil)
			network, err := nn.Define(func(l *nn.Layers, x ad.Value, _ int) ad.Value { return define(l, x) })(18, len(c.Outputs)/5)
			must(t, err)
			params := ad.NewParams(c.Start)
			var outputs, dInputs ad.Result
			plan, err := ad.Trace(nil, func(g *ad.Graph) {
				x := g.Input(&batch, 18)
				y, _ := network.(*nn.Module).Trace(x, params, true)
				loss := ad.Sum(ad.Mul(y, g.Input(&c.DOutputs, y.Cols())))
				outputs, dInputs = ad.Keep(y), ad.Keep(ad.Grad(loss, x))
				ad.Backward(loss, params)
			})
			must(t, err)
			for _, batch = range c.Batches {
				must(t, plan.Run())
			}
			gradcheck.Close(t, "outputs", outputs.Floats(), c.Outputs, 1e-5)
			gradcheck.Close(t, "dInputs", dInputs.Floats(), c.DInputs, 1e-5)
			gradcheck.Close(t, "gradient", params.Grads, c.Gradient, 1e-5)
			gradcheck.Close(t, "running statistics", params.Values, c.End, 1e-5)
			gradcheck.Close(t, "acting", network.Bind(params.Values, nil).Forward(c.Batches[0]), c.Acting, 1e-5)
		})
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLayerNormStartsAsPlainStandardisation(t *testing.T) {
	network, err := nn.Define(func(l *nn.Layers, x ad.Value, _ int) ad.Value { return l.BatchNorm(l.LayerNorm(x), 0.1) })(2, 2)
	must(t, err)
	params := slices.Repeat([]float32{7}, 12)
	network.Init(params, nil)
	gradcheck.Close(t, "outputs", network.Bind(params, nil).Forward([]float32{3, 9}), []float64{-1, 1}, 1e-4)
}

func TestMistakesInADefinitionAreErrors(t *testing.T) {
	for want, define := range map[string]nn.Definition{
		"definition is nil":      nil,
		"end in the 2 outputs":   func(l *nn.Layers, x ad.Value, _ int) ad.Value { return l.Dense(x, 5) },
		"must have parameters":   func(_ *nn.Layers, x ad.Value, n int) ad.Value { return ad.Columns(x, 0, n) },
		"none of its parameters": func(l *nn.Layers, x ad.Value, n int) ad.Value { l.Dense(x, n); return ad.Columns(x, 0, n) },
		"one row for each":       func(l *nn.Layers, x ad.Value, n int) ad.Value { return l.Dense(ad.Reshape(x, 1), n) },
		"ColumnMean: a policy":   func(l *nn.Layers, x ad.Value, n int) ad.Value { return l.Dense(ad.Sub(x, ad.ColumnMean(x)), n) },
		"not finite":             func(l *nn.Layers, x ad.Value, n int) ad.Value { return l.Dense(ad.Min(x, math.Inf(1)), n) },
		"momentum must be":       func(l *nn.Layers, x ad.Value, n int) ad.Value { return l.Dense(l.BatchNorm(x, 0), n) },
		"ad.Add: the shapes":     func(l *nn.Layers, x ad.Value, n int) ad.Value { return ad.Add(x, l.Dense(x, n)) },
		"nn.Layers.Conv: batch×": func(l *nn.Layers, x ad.Value, _ int) ad.Value { return l.Conv(x, nn.Conv{}) },
		"a name of its own": func(l *nn.Layers, x ad.Value, n int) ad.Value {
			return ad.Add(ad.MatMul(x, l.Param("w", 3, n, nil)), l.Param("w", 1, n, nil))
		},
	} {
		if _, err := nn.Define(define)(3, 2); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// BenchmarkTrainingStep sets the network of examples/network beside the built-in
// one with the same dense layers, and so the same multiplies.
func BenchmarkTrainingStep(b *testing.B) {
	const inputs, outputs, rows, width = 17, 6, 256, 128
	for _, c := range []struct {
		name  string
		build nn.Builder
	}{
		{"built-in", nn.Architecture{Hidden: []int{width, 2 * width, width}, Activation: "relu"}.Build},
		{"residual", nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
			return l.Dense(l.LayerNorm(l.Residual(l.Dense(x, width), 2*width)), outputs)
		})},
	} {
		b.Run(c.name, func(b *testing.B) {
			network, err := c.build(inputs, outputs)
			must(b, err)
			_, _, n := network.Shape()
			rng, params, adam := rand.New(rand.NewPCG(1, 2)), ad.NewParams(make([]float32, n)), nn.NewAdam(n, 1e-8, nil)
			network.Init(params.Values, rng)
			x, y := gradcheck.Normal(rng, rows*inputs, 1), gradcheck.Normal(rng, rows*outputs, 1)
			plan, err := ad.Trace(nil, func(g *ad.Graph) {
				prediction, _ := network.(*nn.Module).Trace(g.Input(&x, inputs), params, true)
				ad.Backward(ad.MSE(prediction, g.Input(&y, outputs)), params)
			})
			must(b, err)
			for b.Loop() {
				must(b, plan.Run())
				adam.Step(params.Values, params.Grads, 1e-5, 1)
			}
		})
	}
}
