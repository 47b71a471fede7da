package ad_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

func TestQuantileHuberMatchesTheSumOverPairs(t *testing.T) {
	const rows = 6
	rng := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		quantiles, targets int
		offset             float32
	}{{1, 1, 0}, {3, 2, 0}, {25, 46, 0}, {7, 64, 1e5}} {
		q, y := gradcheck.Normal(rng, rows*c.quantiles, 2), gradcheck.Normal(rng, rows*c.targets, 2)
		q[0] = y[0]
		for _, values := range [][]float32{q, y} {
			for i := range values {
				values[i] += c.offset
			}
		}
		var losses, slopes ad.Result
		plan, err := ad.Trace(nil, func(g *ad.Graph) {
			x := g.Input(&q, c.quantiles)
			loss := ad.QuantileHuber(x, g.Input(&y, c.targets))
			losses, slopes = ad.Keep(loss), ad.Keep(ad.Grad(ad.Sum(loss), x))
		})
		must(t, err)
		must(t, plan.Run())
		wantLosses, wantSlopes := make([]float64, len(q)), make([]float64, len(q))
		for i := range q {
			for _, target := range y[i/c.quantiles*c.targets:][:c.targets] {
				miss, weight := float64(target)-float64(q[i]), (float64(i%c.quantiles)+0.5)/float64(c.quantiles)
				if miss < 0 {
					weight = 1 - weight
				}
				near := max(-1, min(1, miss))
				wantLosses[i] += weight * near * (miss - near/2) / float64(c.targets)
				wantSlopes[i] -= weight * near / float64(c.targets)
			}
		}
		gradcheck.Close(t, "losses", losses.Floats(), wantLosses, 1e-6)
		gradcheck.Close(t, "slopes", slopes.Floats(), wantSlopes, 1e-6)

		y[0] = float32(math.NaN())
		if must(t, plan.Run()); !math.IsNaN(slopes.Float()) {
			t.Error("a NaN among the targets does not reach the gradient")
		}
	}
}

func TestStandardizeColumnsMatchesItsFormula(t *testing.T) {
	const rows, cols, eps = 9, 37, 1e-3
	rng := rand.New(rand.NewPCG(1, 2))
	batch, weights := gradcheck.Normal(rng, rows*cols, 1), gradcheck.Normal(rng, rows*cols, 1)
	values, direction := gradcheck.Normal(rng, 3*cols, 1), gradcheck.Normal(rng, 3*cols, 1)
	results := func(standardize func(x, gain, bias ad.Value) ad.Value) [][]float32 {
		p := ad.NewParams(values)
		var outputs, tangent ad.Result
		plan, err := ad.Trace(nil, func(g *ad.Graph) {
			row := func(i int) ad.Value { return g.Param(p, i*cols, 1, cols) }
			y := standardize(ad.Tanh(ad.Add(g.Input(&batch, cols), row(0))), row(1), row(2))
			outputs, tangent = ad.Keep(y), ad.Keep(ad.Tangent(y, p, direction))
			ad.Backward(ad.Sum(ad.Mul(y, g.Input(&weights, cols))), p)
		})
		must(t, err)
		must(t, plan.Run())
		return [][]float32{outputs.Floats(), tangent.Floats(), p.Grads}
	}
	got := results(func(x, gain, bias ad.Value) ad.Value { return ad.StandardizeColumns(x, gain, bias, eps) })
	want := results(func(x, gain, bias ad.Value) ad.Value {
		centred := ad.Sub(x, ad.ColumnMean(x))
		return ad.Add(ad.Mul(ad.Div(centred, ad.Sqrt(ad.Add(ad.ColumnMean(ad.Square(centred)), eps))), gain), bias)
	})
	for i, name := range []string{"outputs", "tangent", "gradient"} {
		gradcheck.Close(t, name, got[i], gradcheck.Widen(want[i]), 1e-5)
	}
}
