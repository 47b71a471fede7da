//go:build gpu

package ad_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/compute/gpu"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

func openGPU(t *testing.T) *gpu.Device {
	device, err := gpu.Open()
	must(t, err)
	t.Cleanup(device.Close)
	return device
}

func sameBits(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) })
}

// growUnchecked adds what the float64 reference lacks.
func (e *everything) growUnchecked() {
	x, rows := e.earlier(), &e.rows
	traced := func(cols int, f func(t *tracing) ad.Value) *expression { return &expression{cols: cols, trace: f} }
	// fresh follows the length of the batch. Its first rows are always the same.
	fresh := func(cols int, draw func(*rand.Rand) float32) func(*tracing) ad.Value {
		seed, values := e.Uint64(), new([]float32)
		e.refills = append(e.refills, func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			for *values = nil; len(*values) < *rows*cols; {
				*values = append(*values, draw(rng))
			}
		})
		return func(t *tracing) ad.Value { return t.g.Input(values, cols) }
	}
	y := x
	switch e.IntN(9) {
	case 0:
		in, gain, bias := e.activate(e.dense(x, x.cols)), e.param(0, 1, x.cols), e.param(1, 1, x.cols)
		y = traced(x.cols, func(t *tracing) ad.Value { return ad.StandardizeColumns(t.of(in), t.of(gain), t.of(bias), 0.1) })
	case 1:
		steps, units, gates := 1+e.IntN(4), e.width(), 3
		if e.IntN(2) == 0 {
			gates = 4
		}
		in, first := e.dense(x, steps*gates*units), e.dense(x, (gates-2)*units)
		weights, bias := e.param(0, units, gates*units), e.param(0, 1, gates*units)
		keep := fresh(steps, func(rng *rand.Rand) float32 { return float32(min(1, rng.IntN(4))) })
		y, e.tangents = traced(steps*units, func(t *tracing) ad.Value {
			s := ad.Sequences{LSTM: gates == 4, Gates: ad.Reshape(t.of(in), gates*units), First: t.of(first), Keep: ad.Reshape(keep(t), 1)}
			return ad.Reshape(ad.Recur(s, ad.Mul(t.of(weights), 0.3), t.of(bias)), steps*units)
		}), false
	case 2:
		targets := e.dense(x, e.width())
		y = traced(x.cols, func(t *tracing) ad.Value { return ad.QuantileHuber(t.of(x), ad.Sort(ad.Mul(3, t.of(targets)))) })
	case 3:
		start, step := e.dense(x, 1), fresh(1, func(rng *rand.Rand) float32 { return float32(rng.IntN(3)) * 0.7 })
		y = traced(2*x.cols+2, func(t *tracing) ad.Value {
			projected, lost := ad.Project(ad.Softmax(t.of(x)), ad.Mul(3, t.of(start)), step(t))
			return ad.Concat(ad.Mul(t.of(x), projected), lost, ad.Sort(t.of(x)))
		})
	case 4:
		seed, allowed := e.Uint64(), new([]bool)
		e.refills = append(e.refills, func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			for *allowed = nil; len(*allowed) < *rows*x.cols && *rows%5 > 0; {
				*allowed = append(*allowed, rng.IntN(3) > 0)
			}
		})
		y = traced(x.cols, func(t *tracing) ad.Value { return ad.Softmax(ad.Masked(t.of(x), allowed)) })
	case 5:
		all, indices, factor := gradcheck.Normal(e.Rand, 9*x.cols, 1), new([]int), new(float64)
		e.refills = append(e.refills, func() {
			for *indices, *factor = nil, 1/float64(*rows); len(*indices) < *rows; {
				*indices = append(*indices, len(*indices)*4%9)
			}
		})
		y = traced(x.cols, func(t *tracing) ad.Value {
			return ad.Add(ad.Mul(t.of(x), t.g.Gather(&all, x.cols, indices)), t.g.Scalar(factor))
		})
	case 6:
		a, b := e.param(0, 3, 7), e.param(1, 3, 7)
		y = traced(x.cols, func(t *tracing) ad.Value { return ad.Mul(t.of(x), ad.Sum(ad.Mul(t.of(a), t.of(b)))) })
	case 7: // an activation that no layer takes in
		y = e.activate(e.arithmetic(x))
	case 8: // sums that are cut into pieces
		y = e.activate(e.dense(e.activate(e.dense(x, 260+e.IntN(200))), e.width()))
	}
	e.made = append(e.made, y)
}

// everything is a random update with any of the primitives.
type everything struct {
	*generator
	output   *expression
	tangents bool
	rows     int
	refills  []func() // of the other inputs, for that many rows
	x        []float32
	params   [2][]float32
}

func newEverything(seed uint64) *everything {
	r := &generator{Rand: rand.New(rand.NewPCG(seed, 1))}
	e := &everything{generator: r, tangents: true}
	r.made = []*expression{{cols: inputWidth, trace: func(t *tracing) ad.Value { return t.x }}}
	for range 3 + r.IntN(8) {
		if r.IntN(3) > 0 {
			r.grow()
		} else {
			e.growUnchecked()
		}
	}
	e.output = add(r.dense(r.made[len(r.made)-1], 3), r.dense(r.earlier(), 3))
	for i := range e.params {
		unread := 70
		if seed%20 == 0 { // a gradient that is summed in chunks
			unread = 300_000
		}
		e.params[i] = gradcheck.Normal(r.Rand, r.size(i)+unread, 0.3)
	}
	return e
}

// run returns all that the update gives on batches of each length in turn.
func (e *everything) run(t *testing.T, device *gpu.Device, lengths ...int) (results [][]float32, plan *ad.Plan) {
	tr := &tracing{memo: map[*expression]ad.Value{}}
	for i, values := range e.params {
		tr.params[i] = &ad.Params{Values: values, Grads: slices.Repeat([]float32{float32(math.NaN())}, len(values))}
	}
	target := &ad.Params{Values: make([]float32, 140)}
	var kept []ad.Result
	plan, err := ad.TraceOn(device, nil, func(g *ad.Graph) {
		tr.g, tr.x = g, g.Input(&e.x, inputWidth)
		y := tr.of(e.output)
		loss := ad.Add(ad.Mean(ad.Square(y)), ad.Mean(ad.Columns(y, 1, 2)))
		for _, p := range tr.params {
			loss = ad.Add(loss, ad.Mul(0, g.Param(p, 0, 1, 1)))
			if e.tangents {
				kept = append(kept, ad.Keep(ad.Tangent(y, p, slices.Concat(p.Values[1:], p.Values[:1]))))
			}
		}
		kept = append(kept, ad.Keep(y), ad.Keep(loss), ad.Keep(ad.Grad(loss, tr.x)))
		ad.Backward(loss, tr.params[:]...)
		kept = append(kept, ad.Keep(ad.Sum(ad.Square(g.Gradient(tr.params[0])))))
		ad.Blend(g.Param(target, 0, 1, 70), g.Param(tr.params[0], 0, 1, 70), 0.3)
		ad.Blend(g.Param(target, 70, 1, 70), g.Param(target, 0, 1, 70), 1)
	})
	must(t, err)
	for _, e.rows = range lengths {
		e.x = gradcheck.Normal(rand.New(rand.NewPCG(uint64(e.rows), 0)), e.rows*inputWidth, 1)
		for _, refill := range e.refills {
			refill()
		}
		must(t, plan.Run())
		for _, result := range kept {
			results = append(results, slices.Clone(result.Floats()))
		}
		// The gradient is judged as a whole: one network's part may be a tiny difference of large terms.
		results = append(results, slices.Concat(tr.params[0].Grads, tr.params[1].Grads), slices.Clone(target.Values))
	}
	return results, plan
}

func TestGPUAgreesWithTheCPUOnRandomGraphs(t *testing.T) {
	device, seen := openGPU(t), map[string]bool{}
	for seed := range uint64(200) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			e, lengths := newEverything(seed), []int{3, []int{2, 17, 45, 70, 9, 290}[seed%6], 5}
			want, _ := e.run(t, nil, lengths...)
			got, plan := e.run(t, device, lengths...)
			for i := range want {
				gradcheck.Close(t, fmt.Sprint("result ", i), got[i], gradcheck.Widen(want[i]), 1e-4)
			}
			if seed%4 == 0 {
				if again, _ := e.run(t, device, lengths...); !slices.EqualFunc(again, got, sameBits) {
					t.Error("a second plan gives other bytes")
				}
			}
			for _, name := range plan.Primitives() {
				seen[name] = true
			}
		})
	}
	for _, name := range typesWith(t, "launch") {
		if !seen[name] && name != "launched" { // the learners' tests cover its two uses
			t.Errorf("no random graph has the primitive %s", name)
		}
	}
}

// onBoth runs a function on the CPU and the GPU, and returns what each has kept.
func onBoth(t *testing.T, device *gpu.Device, f func(g *ad.Graph) ad.Value) (want, got []float32) {
	var results [2]ad.Result
	for i, device := range []*gpu.Device{nil, device} {
		plan, err := ad.TraceOn(device, nil, func(g *ad.Graph) { results[i] = ad.Keep(f(g)) })
		must(t, err)
		must(t, plan.Run())
	}
	return results[0].Floats(), results[1].Floats()
}

// A learner stops at the first NaN, so no kernel may swallow one, or make one of a finite tail.
func TestGPUTreatsExtremesAsTheCPUDoes(t *testing.T) {
	device, nan, inf := openGPU(t), float32(math.NaN()), float32(math.Inf(1))
	x := []float32{nan, inf, -inf, 0, 1e30, -1e30, 200, -200, 60, -60, 20, -17, 1e-4, -1e-20, 0.7, 0.8, -1, 2}
	indices := []int{0, -1, len(x), 3}
	for name, f := range map[string]func(x ad.Value) ad.Value{
		"relu": ad.ReLU, "tanh": ad.Tanh, "exp": ad.Exp, "log": ad.Log, "sqrt": ad.Sqrt, "elu": ad.ELU, "sigmoid": ad.Sigmoid, "softplus": ad.Softplus,
		"clamp":    func(x ad.Value) ad.Value { return ad.Clamp(x, -1, 1) },
		"less":     func(x ad.Value) ad.Value { return ad.Less(x, 1) },
		"layer":    func(x ad.Value) ad.Value { return ad.ReLU(ad.MatMul(x, x.Graph().Constant([]float32{2}, 1))) },
		"slope":    func(x ad.Value) ad.Value { return ad.Grad(ad.Sum(ad.ReLU(x)), x) },
		"pick":     func(x ad.Value) ad.Value { return ad.Pick(ad.Concat(ad.Less(x, 0), ad.Less(0, x)), x) },
		"argmax":   func(x ad.Value) ad.Value { return ad.ArgMax(ad.Concat(x, ad.Neg(x), x)) },
		"sort":     func(x ad.Value) ad.Value { return ad.Sort(ad.Concat(ad.Less(x, 0), x, ad.Less(0, x))) },
		"quantile": func(x ad.Value) ad.Value { return ad.QuantileHuber(ad.Less(x, 0), ad.Clamp(x, -300, 300)) },
		"softmax":  func(x ad.Value) ad.Value { return ad.LogSoftmax(ad.Concat(ad.Less(x, 0), ad.Clamp(x, -1e30, 1e30))) },
		"gather":   nil,
		"gelu":     ad.GELU, "silu": func(x ad.Value) ad.Value { return ad.SiLU(ad.Max(x, -1e6)) },
		"ties": func(x ad.Value) ad.Value {
			h := ad.Watch(ad.Concat(ad.Less(x, 0), ad.Less(x, 1), ad.Log(ad.Less(0, x))))
			return ad.Concat(ad.Grad(ad.Sum(maxima(h, "max")), h), ad.Grad(ad.Sum(maxima(h, "amax")), h))
		},
		"padding": func(x ad.Value) ad.Value {
			rows := ad.Reshape(ad.Concat(x, ad.Mul(x, 3)), 1)
			present := ad.Sub(1, ad.Less(2, ad.Abs(rows))) // not a NaN, an infinity or a large number
			return ad.Concat(ad.PoolMax(rows, present), ad.PoolMean(rows, present))
		},
	} {
		want, got := onBoth(t, device, func(g *ad.Graph) ad.Value {
			if f == nil {
				return g.Gather(&x, 1, &indices)
			}
			return f(g.Input(&x, 1))
		})
		for i, w := range gradcheck.Widen(want) {
			floor := map[string]float64{"elu": 1e-6, "softmax": 1e-6, "gelu": 1e-6}[name] // these subtract nearly equal numbers
			if g := float64(got[i]); g != w && !(math.IsNaN(g) && math.IsNaN(w)) && !(math.Abs(g-w) <= 2e-5*math.Abs(w)+floor && !math.IsInf(w, 0)) {
				t.Errorf("%s of %g is %g, want %g", name, x[i*len(x)/len(want)], g, w)
			}
		}
	}
}

func TestGPUTakesBatchesOfAnyLength(t *testing.T) {
	device := openGPU(t)
	// The longest needs two rows of workgroups, and three levels of sums.
	for _, rows := range []int{0, 1, 70_001} {
		x := gradcheck.Normal(rand.New(rand.NewPCG(1, 2)), rows*17, 1)
		want, got := onBoth(t, device, func(g *ad.Graph) ad.Value {
			p := ad.Softmax(g.Input(&x, 17))
			w := g.Param(newParams(17), 0, 17, 1)
			return ad.Concat(ad.Sum(ad.Square(p)), ad.Reshape(ad.Grad(ad.Sum(ad.MatMul(p, w)), w), 17))
		})
		gradcheck.Close(t, fmt.Sprint(rows, " rows"), got, gradcheck.Widen(want), 1e-4)
	}
}

// doubling is a network that differentiates itself: y = 2·w·x.
type doubling struct{ w, x []float32 }

func (p *doubling) Forward(x []float32) (y []float32) {
	for p.x = x; len(y) < len(x); {
		y = append(y, 2*p.w[0]*x[len(y)])
	}
	return y
}

func (p *doubling) Backward(grads, dx, dy []float32) {
	clear(grads)
	for i, d := range dy {
		if grads != nil {
			grads[0] += 2 * p.x[i] * d
		} else {
			dx[i] = 2 * p.w[0] * d
		}
	}
}

func TestGPUWaitsForGoCode(t *testing.T) {
	train := func(device *gpu.Device, keep bool) []float32 {
		p, own, x := ad.NewParams([]float32{0.5}), ad.NewParams([]float32{0.25}), []float32{1, 2, 3}
		if keep {
			device.Keep(p.Values, p.Grads, own.Values, own.Grads)
		}
		var hidden ad.Value
		var last ad.Result
		first, err := ad.TraceOn(device, nil, func(g *ad.Graph) {
			hidden = ad.Tanh(ad.Mul(g.Input(&x, 1), g.Param(p, 0, 1, 1)))
			ad.Keep(ad.Sum(hidden))
		})
		must(t, err)
		second, err := first.Then(func(g *ad.Graph) {
			target := ad.Map(func(dst []float32, rows [][]float32) { dst[0] = rows[0][0] + rows[1][0] }, 1, hidden, g.Input(&x, 1))
			ad.Backward(ad.MSE(ad.Call(func(*ad.Pool) *doubling { return &doubling{w: own.Values} }, hidden, g.Param(own, 0, 1, 1), 1), target), p, own)
			for _, p := range []*ad.Params{p, own} {
				g.Modify(p, func(int, int) { p.Values[0] -= 0.1 * p.Grads[0] }, g.Gradient(p))
			}
			last = ad.Keep(ad.Add(g.Param(p, 0, 1, 1), g.Param(own, 0, 1, 1)))
		})
		must(t, err)
		for range 4 {
			must(t, first.Run())
			must(t, second.Run())
			x = append(x, 1)
		}
		return slices.Concat(last.Floats(), p.Values, own.Values)
	}
	for _, keep := range []bool{false, true} {
		gradcheck.Close(t, "the weights", train(openGPU(t), keep), gradcheck.Widen(train(nil, false)), 1e-5)
	}
}
