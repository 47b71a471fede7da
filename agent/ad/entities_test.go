package ad_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// maxima returns the maximum of each run of three numbers.
func maxima(x ad.Value, kind string) ad.Value {
	nodes := []netfile.Node{node("input", `"cols":3`), node("reshape", `"cols":1`, 0), node("reduce", fmt.Sprintf(`"kind":%q`, kind), 1)}
	return ad.Replay(&netfile.Function{Nodes: nodes, Outputs: []int{2}}, x, nil)[0]
}

func TestTiedMaximaGetPyTorchsGradients(t *testing.T) {
	lowest := float32(math.Inf(-1))
	x := []float32{1, 2, 2, lowest, 0, lowest, lowest, lowest, lowest}
	for kind, want := range map[string][]float32{"max": {0, 6, 0, 0, 6, 0, 6, 0, 0}, "amax": {0, 3, 3, 0, 6, 0, 2, 2, 2}} {
		var got ad.Result
		plan, err := ad.Trace(nil, func(g *ad.Graph) {
			in := g.Input(&x, 3)
			got = ad.Keep(ad.Grad(ad.Sum(ad.Mul(maxima(in, kind), 6)), in))
		})
		must(t, err)
		if must(t, plan.Run()); !slices.Equal(got.Floats(), want) {
			t.Errorf("%s has the gradient %v, want %v", kind, got.Floats(), want)
		}
	}
}

func TestZeroedPaddingSharesATiedMaximum(t *testing.T) {
	x := []float32{0, 1, -1, 1, 7, 0, 7, 0} // four values, each followed by whether it is present
	var got ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		slots := ad.Reshape(g.Input(&x, 8), 2)
		values := ad.Watch(ad.Columns(slots, 0, 1))
		got = ad.Keep(ad.Grad(ad.Sum(ad.Mul(ad.PoolMax(ad.ZeroPadding(values, ad.Columns(slots, 1, 2)), ad.Value{}), 6)), values))
	})
	must(t, err)
	if must(t, plan.Run()); !slices.Equal(got.Floats(), []float32{2, 0, 0, 0}) {
		t.Errorf("the gradient is %v", got.Floats())
	}
}

func TestAPlanCanGoOnFromAnUpdateOverEntities(t *testing.T) {
	x, params := []float32{1, 2, 3, 4}, ad.NewParams([]float32{2})
	var doubled ad.Value
	first, err := ad.Trace(nil, func(g *ad.Graph) {
		doubled = ad.MatMul(ad.Reshape(g.Input(&x, 2), 1), g.Param(params, 0, 1, 1))
		loss := ad.Sum(ad.PoolSum(ad.Mul(ad.Add(ad.Mul(doubled, 3), 1), 5), ad.Value{}))
		ad.Keep(loss)
		ad.Backward(loss, params)
	})
	must(t, err)
	must(t, first.Run())
	var got ad.Result
	second, err := first.Then(func(*ad.Graph) { got = ad.Keep(doubled) })
	must(t, err)
	if second.Run() == nil {
		t.Error("the second plan ran on a value that the first had written over")
	}
	must(t, first.Run())
	if must(t, second.Run()); !slices.Equal(got.Floats(), []float32{2, 4, 6, 8}) || params.Grads[0] != 150 {
		t.Errorf("got %v and a gradient of %v", got.Floats(), params.Grads)
	}
}

// The first plan writes over doubled, unless a later one reads it.
func TestALaterPlanNeedsEveryEarlierOneThatItChanges(t *testing.T) {
	x, params := []float32{1, 2, 3, 4}, ad.NewParams([]float32{2})
	var doubled ad.Value
	var kept, got ad.Result
	first, err := ad.Trace(nil, func(g *ad.Graph) {
		doubled = ad.MatMul(ad.Reshape(g.Input(&x, 2), 1), g.Param(params, 0, 1, 1))
		y := ad.Mul(ad.Add(ad.Mul(doubled, 3), 1), 5)
		kept = ad.Keep(y)
		ad.Backward(ad.Sum(ad.PoolSum(y, ad.Value{})), params)
	})
	must(t, err)
	second, err := first.Then(func(*ad.Graph) {})
	must(t, cmp.Or(err, first.Run(), second.Run()))
	third, err := second.Then(func(*ad.Graph) { got = ad.Keep(doubled) })
	if must(t, err); third.Run() == nil {
		t.Errorf("the third plan ran, and gave %v", got.Floats())
	}
	if !slices.Equal(kept.Floats(), []float32{35, 65, 95, 125}) {
		t.Errorf("tracing changed a result to %v", kept.Floats())
	}
	if must(t, cmp.Or(first.Run(), second.Run(), third.Run())); !slices.Equal(got.Floats(), []float32{2, 4, 6, 8}) {
		t.Errorf("got %v", got.Floats())
	}
}

func TestTwoLaterPlansMayShareAValue(t *testing.T) {
	x, params := []float32{1, 2, 3, 4}, ad.NewParams([]float32{2})
	var doubled ad.Value
	first, err := ad.Trace(nil, func(g *ad.Graph) {
		doubled = ad.MatMul(ad.Reshape(g.Input(&x, 2), 1), g.Param(params, 0, 1, 1))
		ad.Keep(doubled)
	})
	must(t, err)
	var start, end ad.Result
	chain := func() (ad.Value, ad.Value) {
		squared := ad.Mul(doubled, doubled)
		return squared, ad.Add(ad.Add(squared, doubled), doubled)
	}
	update, err := first.Then(func(*ad.Graph) {
		_, y := chain()
		loss := ad.Sum(ad.PoolSum(y, ad.Value{}))
		ad.Keep(loss)
		ad.Backward(loss, params)
	})
	must(t, err)
	reader, err := first.Then(func(*ad.Graph) {
		squared, y := chain()
		start, end = ad.Keep(squared), ad.Keep(y)
	})
	must(t, cmp.Or(err, first.Run(), update.Run(), reader.Run()))
	if !slices.Equal(start.Floats(), []float32{4, 16, 36, 64}) || !slices.Equal(end.Floats(), []float32{8, 24, 48, 80}) {
		t.Errorf("got %v and %v", start.Floats(), end.Floats())
	}
}

func TestMistakesWithEntitiesAreNamed(t *testing.T) {
	var x []float32
	for want, f := range map[string]func(x, entities, present ad.Value) ad.Value{
		"ad.PoolMean: (batch·3)×4 needs a column of (batch·3)×1":  func(x, e, _ ad.Value) ad.Value { return ad.PoolMean(e, x) },
		"ad.Attention: (batch·3)×4 cannot be split among 3 heads": func(_, e, p ad.Value) ad.Value { return ad.Attention(e, e, e, p, 3) },
		"do not fit 2 heads":                         func(x, e, p ad.Value) ad.Value { return ad.Attention(x, e, e, p, 2) },
		"ad.Repeat: (batch·3)×4 cannot be repeated":  func(x, e, _ ad.Value) ad.Value { return ad.Repeat(e, x) },
		"ad.ZeroPadding: an operand is a zero Value": func(_, e, _ ad.Value) ad.Value { return ad.ZeroPadding(e, ad.Value{}) },
	} {
		_, err := ad.Trace(nil, func(g *ad.Graph) {
			in := g.Input(&x, 12)
			entities, present := ad.Entities(in, 4)
			f(in, entities, present)
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func ExamplePoolMean() {
	x := []float32{1, 2, 0, 0, 3, 6} // three slots, the second of which is padding
	var mean ad.Result
	plan, _ := ad.Trace(nil, func(g *ad.Graph) {
		entities, present := ad.Entities(g.Input(&x, 6), 2)
		mean = ad.Keep(ad.PoolMean(entities, present))
	})
	_ = plan.Run()
	fmt.Println(mean.Floats())
	// Output: [2 4]
}
