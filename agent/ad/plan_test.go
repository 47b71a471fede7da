package ad_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

func newParams(n int) *ad.Params {
	return ad.NewParams(gradcheck.Normal(rand.New(rand.NewPCG(uint64(n), 0)), n, 0.1))
}

// mlp is ReLU layers of those widths, and a linear one at the end.
func mlp(x ad.Value, p *ad.Params, widths ...int) ad.Value {
	g, offset := x.Graph(), 0
	for i, width := range widths {
		inputs := x.Cols()
		x = ad.Add(ad.MatMul(x, g.Param(p, offset, inputs, width)), g.Param(p, offset+inputs*width, 1, width))
		if offset += (inputs + 1) * width; i < len(widths)-1 {
			x = ad.ReLU(x)
		}
	}
	return x
}

func TestAMistakeNamesItsOperationAndItsLine(t *testing.T) {
	var rows []float32
	p, foreign := newParams(100), ad.Value{}
	_, err := ad.Trace(nil, func(g *ad.Graph) { foreign = g.Input(&rows, 3) })
	must(t, err)
	_, _, first, _ := runtime.Caller(0)
	for i, c := range []struct {
		mistake func(g *ad.Graph, x ad.Value)
		want    string
	}{
		{func(g *ad.Graph, x ad.Value) { ad.Add(x, g.Input(&rows, 4)) }, "ad.Add: the shapes [batch×3 batch×4] do not agree"},
		{func(g *ad.Graph, x ad.Value) { ad.Mul(x, g.Param(p, 0, 2, 3)) }, "ad.Mul: the shapes [batch×3 2×3] do not agree"},
		{func(g *ad.Graph, x ad.Value) { ad.MatMul(x, g.Param(p, 0, 4, 2)) }, "ad.MatMul: batch×3 cannot be multiplied by 4×2"},
		{func(_ *ad.Graph, x ad.Value) { ad.MSE(x, ad.Reshape(x, 1)) }, "ad.MSE: the shapes [batch×3 (batch·3)×1] do not agree"},
		{func(_ *ad.Graph, x ad.Value) { ad.Reshape(x, 2) }, "ad.Reshape: batch×3 does not fill rows of 2"},
		{func(_ *ad.Graph, x ad.Value) { ad.Columns(x, 2, 4) }, "ad.Columns: batch×3 has no columns from 2 up to 4"},
		{func(_ *ad.Graph, x ad.Value) { ad.Pick(x, x) }, "ad.Pick: batch×3 needs indices of batch×1"},
		{func(_ *ad.Graph, x ad.Value) { ad.Pad(x, 1) }, "ad.Pad: batch×3 is not an image"},
		{func(g *ad.Graph, _ ad.Value) { g.Param(p, 90, 4, 3) }, "ad.Graph.Param: 4×3 parameters from 90 on do not fit among 100"},
		{func(_ *ad.Graph, x ad.Value) { ad.Backward(x, p) }, "ad.Backward: a loss must be one number, not batch×3"},
		{func(_ *ad.Graph, x ad.Value) { ad.Grad(ad.Sum(x), ad.Exp(x)) }, "ad.Grad: it differentiates by an input or a parameter"},
		{func(_ *ad.Graph, x ad.Value) { ad.Add(x, foreign) }, "ad.Add: an operand is a zero Value, or belongs to another trace"},
		{func(_ *ad.Graph, _ ad.Value) { ad.Exp(ad.Value{}) }, "ad.Exp: an operand is a zero Value"},
		{func(_ *ad.Graph, _ ad.Value) { ad.Add(1, 2) }, "ad.Add: it needs a Value"},
		{func(_ *ad.Graph, x ad.Value) { ad.MSE(x, ad.RowSum(x)) }, "ad.MSE: the shapes [batch×3 batch×1] do not agree"},
		{func(_ *ad.Graph, x ad.Value) { ad.Backward(ad.Sum(x), p) }, "ad.Backward: the loss is not computed from"},
		{func(_ *ad.Graph, x ad.Value) { ad.Grad(ad.Sum(x), ad.Watch(x)) }, "ad.Grad: the loss is not computed from"},
		{func(g *ad.Graph, _ ad.Value) { g.Scalar(nil) }, "ad.Graph.Scalar: it needs a pointer"},
		{func(_ *ad.Graph, _ ad.Value) { ad.ReLU(ad.Value{}) }, "ad.ReLU: it was given a zero Value"},
		{func(_ *ad.Graph, _ ad.Value) { ad.Failf("mine") }, "mine"},
	} {
		_, err := ad.Trace(nil, func(g *ad.Graph) { c.mistake(g, g.Input(&rows, 3)) })
		if want := fmt.Sprintf("plan_test.go:%d: %s", first+5+i, c.want); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestParametersAreReadAndWrittenInTheOrderTraced(t *testing.T) {
	ad.ShareEverything(t)
	p, x := ad.NewParams(slices.Repeat([]float32{1}, 100)), slices.Repeat([]float32{1}, 20*100)
	var before, after ad.Result
	plan, err := ad.TraceSplit(3, func(g *ad.Graph) {
		sum := func() ad.Result { return ad.Keep(ad.MatMul(g.Input(&x, 100), g.Param(p, 0, 100, 1))) }
		before = sum()
		g.Modify(p, func(lo, hi int) {
			for i := lo; i < hi; i++ {
				p.Values[i] *= 2
			}
		})
		first := g.Param(p, 0, 1, 1)
		ad.Assign(first, ad.Add(first, 1))
		after = sum()
	})
	must(t, err)
	for _, want := range [][2]float64{{100, 201}, {201, 403}} {
		if must(t, plan.Run()); before.Float() != want[0] || after.Float() != want[1] {
			t.Errorf("got %g and %g, want %v", before.Float(), after.Float(), want)
		}
	}
}

// The gradient would be that of other weights than the loss was computed with.
func TestDifferentiatingAfterAnUpdateIsRefused(t *testing.T) {
	p, x := newParams(100), []float32(nil)
	_, err := ad.Trace(nil, func(g *ad.Graph) {
		loss := ad.Mean(mlp(g.Input(&x, 3), p, 4, 1))
		g.Modify(p, func(int, int) {})
		ad.Backward(loss, p)
	})
	if err == nil || !strings.Contains(err.Error(), "updated since they were read") {
		t.Errorf("got %v", err)
	}
}

func TestValuesAreThoseOfTheMomentTheyWereTraced(t *testing.T) {
	p := ad.NewParams([]float32{3})
	var square ad.Value
	var kept, slope ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		w := g.Param(p, 0, 1, 1)
		square, kept = ad.Square(w), ad.Keep(w)
		slope = ad.Keep(ad.Grad(square, g.Param(p, 0, 1, 1)))
		ad.Assign(w, ad.Add(w, 1))
	})
	must(t, err)
	if must(t, plan.Run()); kept.Float() != 3 || slope.Float() != 6 || p.Values[0] != 4 {
		t.Errorf("w was %g with a slope of %g, and is %g", kept.Float(), slope.Float(), p.Values[0])
	}
	if _, err := plan.Then(func(*ad.Graph) { ad.Keep(square) }); err == nil {
		t.Error("a later plan would square the updated w")
	}
}

func TestTailsKeepTheirDigits(t *testing.T) {
	x := []float32{-60, -17, -4, -3, 0, 20, 200}
	var sigmoid, softplus ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		sigmoid, softplus = ad.Keep(ad.Sigmoid(g.Input(&x, 1))), ad.Keep(ad.Softplus(g.Input(&x, 1)))
	})
	must(t, err)
	must(t, plan.Run())
	for i, x := range gradcheck.Widen(x) {
		for _, ratio := range []float64{float64(sigmoid.Floats()[i]) * (1 + math.Exp(-x)), float64(softplus.Floats()[i]) / math.Log1p(math.Exp(x))} {
			if !(math.Abs(ratio-1) < 1e-5) {
				t.Errorf("at %g, a result is %g times the true one", x, ratio)
			}
		}
	}
}

func TestTheGradientSkipsWhatNobodyReads(t *testing.T) {
	actor, critic, x := newParams(10_000), newParams(10_000), []float32(nil)
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		obs := g.Input(&x, 20)
		unweighted := ad.Mul(0, ad.Mean(mlp(obs, actor, 2)))
		ad.Backward(ad.Add(ad.Mean(mlp(ad.Concat(obs, mlp(obs, actor, 2)), critic, 50, 1)), unweighted), actor)
	})
	must(t, err)
	// The loss and the critic's last layer are not needed, nor its gradient for obs or its own weights.
	if got, want := plan.MultiplyAdds(), (20*2+22*50)+(50+50*2+20*2); got != want {
		t.Errorf("a sample takes %d multiply-adds, want %d", got, want)
	}
}

func TestTangentsAlongOneDirectionShareTheirWork(t *testing.T) {
	p, x, direction := newParams(100), []float32(nil), make([]float32, 100)
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		y := mlp(g.Input(&x, 5), p, 3)
		ad.Keep(ad.Add(ad.Tangent(ad.Neg(y), p, direction), ad.Tangent(ad.Mul(y, 2), p, direction)))
	})
	if must(t, err); plan.MultiplyAdds() != 5*3 {
		t.Errorf("a sample takes %d multiply-adds", plan.MultiplyAdds())
	}
}

func TestALayerIsOneStepAndTwinsRunSideBySide(t *testing.T) {
	a, b, x := newParams(10_000), newParams(10_000), make([]float32, 256*8)
	plan, err := ad.TraceSplit(2, func(g *ad.Graph) {
		ad.Keep(ad.Min(mlp(g.Input(&x, 8), a, 64, 64, 1), mlp(g.Input(&x, 8), b, 64, 64, 1)))
	})
	must(t, err)
	if must(t, plan.Run()); plan.Steps() != 7 || !slices.Equal(plan.Abreast(), []int{2, 0}) {
		t.Errorf("it has %d steps, and phases with %v tasks abreast", plan.Steps(), plan.Abreast())
	}
}

func TestThenReusesWhatItsParentComputed(t *testing.T) {
	x, factor, calls := []float32{1, 2}, 3.0, 0
	var doubled ad.Value
	parent, err := ad.Trace(nil, func(g *ad.Graph) {
		doubled = ad.Map(func(dst []float32, rows [][]float32) { dst[0], calls = 2*rows[0][0], calls+1 }, 1, g.Input(&x, 1))
		ad.Keep(doubled)
	})
	must(t, err)
	var sum ad.Result
	child, err := parent.Then(func(g *ad.Graph) { sum = ad.Keep(ad.Sum(ad.Mul(doubled, g.Scalar(&factor)))) })
	must(t, err)
	if child.Run() == nil {
		t.Error("it ran before its parent")
	}
	must(t, parent.Run())
	for _, factor = range []float64{3, 10} {
		if must(t, child.Run()); sum.Float() != 6*factor || calls != 2 {
			t.Errorf("the sum is %g after %d calls", sum.Float(), calls)
		}
	}
}

func TestInputsOfTheWrongLengthAreAnError(t *testing.T) {
	var a, b []float32
	var allowed []bool
	plan, err := ad.Trace(nil, func(g *ad.Graph) { ad.Keep(ad.Masked(ad.Add(g.Input(&a, 2), g.Input(&b, 1)), &allowed)) })
	must(t, err)
	for _, lengths := range [][3]int{{4, 1, 0}, {5, 2, 0}, {4, 2, 3}} {
		if a, b, allowed = make([]float32, lengths[0]), make([]float32, lengths[1]), make([]bool, lengths[2]); plan.Run() == nil {
			t.Errorf("it ran on %v", lengths)
		}
	}
}

func TestMasksTiesAndIndices(t *testing.T) {
	x, allowed, index := []float32{1, 2, 1, 2, 1, 1}, []bool{true, false, false, false, true, true}, []float32{1, 2, -1}
	var best, picked, tied, detached ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		in := g.Input(&x, 2)
		best, picked = ad.Keep(ad.ArgMax(ad.Masked(in, &allowed))), ad.Keep(ad.Pick(in, g.Input(&index, 1)))
		tied, detached = ad.Keep(ad.Grad(ad.Sum(ad.Clamp(in, 0, 1)), in)), ad.Keep(ad.Grad(ad.Sum(ad.Mul(in, ad.Detach(in))), in))
	})
	must(t, err)
	must(t, plan.Run())
	if got := fmt.Sprint(best.Floats(), picked.Floats(), tied.Floats(), detached.Floats()); got != "[0 1 0] [2 NaN NaN] [1 0 1 0 1 1] [1 2 1 2 1 1]" {
		t.Errorf("got %s", got)
	}
}

// These take paths of their own: packing the rows that have a gradient, and splitting the weights.
func TestLargeLayersMatchTheirPieces(t *testing.T) {
	for _, width := range []int{80, 800} {
		a, b, x := newParams(width*(width+20)), newParams(width*(width+20)+1), gradcheck.Normal(rand.New(rand.NewPCG(1, 2)), 40*6, 1)
		gradient := func(threads int, loss func(qa, qb ad.Value) ad.Value) []float32 {
			var dx ad.Result
			plan, err := ad.TraceSplit(threads, func(g *ad.Graph) {
				in := g.Input(&x, 6)
				dx = ad.Keep(ad.Grad(loss(mlp(in, a, width, width, 1), mlp(in, b, width, width, 1)), in))
			})
			must(t, err)
			must(t, plan.Run())
			return dx.Floats()
		}
		smaller := func(qa, qb ad.Value) ad.Value {
			return ad.Sum(ad.Min(ad.Sub(qa, ad.Detach(ad.Mean(qa))), ad.Sub(qb, ad.Detach(ad.Mean(qb)))))
		}
		// Here every row has a gradient, if only a tiny one.
		want := gradient(1, func(qa, qb ad.Value) ad.Value { return ad.Add(smaller(qa, qb), ad.Mul(1e-12, ad.Sum(ad.Add(qa, qb)))) })
		got := gradient(1, smaller)
		if gradcheck.Close(t, "the gradient", got, gradcheck.Widen(want), 1e-6); !slices.Equal(gradient(3, smaller), got) {
			t.Errorf("at width %d, three threads give other bytes", width)
		}
	}
}

func TestALongGradientHasItsNormOnAnyThreads(t *testing.T) {
	p := newParams(300_001)
	copy(p.Grads, p.Values)
	var want float64
	for _, x := range gradcheck.Widen(p.Grads) {
		want += x * x
	}
	var norms []float32
	for _, threads := range []int{1, 3} {
		ad.ShareEverything(t)
		var squares ad.Result
		plan, err := ad.TraceSplit(threads, func(g *ad.Graph) { squares = ad.Keep(ad.Sum(ad.Square(g.Gradient(p)))) })
		must(t, err)
		must(t, plan.Run())
		norms = append(norms, squares.Floats()...)
	}
	if norms[0] != norms[1] || math.Abs(float64(norms[0])/want-1) > 1e-5 {
		t.Errorf("got %v, want %g", norms, want)
	}
}

func TestALongBatchGoesThroughBothPassesInBlocks(t *testing.T) {
	ad.ShareEverything(t)
	p, rng := newParams(10_000), rand.New(rand.NewPCG(1, 2))
	x, weights := gradcheck.Normal(rng, 700*5, 1), gradcheck.Normal(rng, 700, 1)
	var outputs ad.Value
	gradient := func(threads int) (*ad.Plan, []float32) {
		plan, err := ad.TraceSplit(threads, func(g *ad.Graph) {
			outputs = mlp(g.Input(&x, 5), p, 64, 64, 2)
			w := g.Input(&weights, 1)
			ad.Backward(ad.Mean(ad.Mul(ad.Square(outputs), ad.Sub(w, ad.Mean(w)))), p)
		})
		must(t, err)
		must(t, plan.Run())
		return plan, slices.Clone(p.Grads)
	}
	_, want := gradient(3)
	plan, got := gradient(1)
	if !slices.Equal(got, want) {
		t.Error("the blocks add up to other bits than the whole batch")
	}
	if sums, kept := plan.InCache(); sums != 6 || kept != 0 {
		t.Errorf("%d of 6 gradients are summed by blocks, and %d results are kept for the whole batch", sums, kept)
	}

	var all, alone ad.Result
	later, err := plan.Then(func(*ad.Graph) { all = ad.Keep(outputs) })
	if must(t, err); later.Run() == nil {
		t.Error("a later plan ran on outputs of which only the last block was left")
	}
	must(t, plan.Run())
	must(t, later.Run())
	forward, err := ad.TraceSplit(3, func(g *ad.Graph) { alone = ad.Keep(mlp(g.Input(&x, 5), p, 64, 64, 2)) })
	must(t, err)
	if must(t, forward.Run()); !slices.Equal(all.Floats(), alone.Floats()) {
		t.Error("a later plan got other outputs")
	}
}

func TestGatherTakesRowsOfAnyWidth(t *testing.T) {
	indices := []int{2, -1, 0, 3, 2}
	for cols := 1; cols <= 18; cols++ {
		all := gradcheck.Normal(rand.New(rand.NewPCG(1, 2)), 3*cols, 1)
		var got ad.Result
		plan, err := ad.Trace(nil, func(g *ad.Graph) { got = ad.Keep(g.Gather(&all, cols, &indices)) })
		must(t, err)
		must(t, plan.Run())
		missing := slices.Repeat([]float32{float32(math.NaN())}, cols)
		if want := slices.Concat(all[2*cols:], missing, all[:cols], missing, all[2*cols:]); fmt.Sprint(got.Floats()) != fmt.Sprint(want) {
			t.Errorf("got %v, want %v", got.Floats(), want)
		}
	}
}
