package dist_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

const rows, width = 7, 6

func add(a, b *G.Node) *G.Node { return G.Must(G.Add(a, b)) }
func sub(a, b *G.Node) *G.Node { return G.Must(G.Sub(a, b)) }
func mul(a, b *G.Node) *G.Node { return G.Must(G.HadamardProd(a, b)) }
func exp(a *G.Node) *G.Node    { return G.Must(G.Exp(a)) }
func log(a *G.Node) *G.Node    { return G.Must(G.Log(a)) }
func number(x float64) *G.Node { return G.NewConstant(x) }

func filled(value float32, n int) []float32 { return slices.Repeat([]float32{value}, n) }

// data adds a matrix to the graph of a node.
func data(beside *G.Node, rows int, values []float32) *G.Node {
	return gradcheck.Of(rows, values).Add(beside.Graph())
}

func rowSums(a *G.Node) *G.Node { return G.Must(G.Mul(a, data(a, width, filled(1, width)))) }

func normalLogDensity(x, mean, logStd *G.Node) *G.Node {
	z := G.Must(G.HadamardDiv(sub(x, mean), exp(logStd)))
	return sub(sub(mul(G.Must(G.Square(z)), number(-0.5)), logStd), number(math.Log(2*math.Pi)/2))
}

// family is a distribution with its textbook formulas. They take the outputs
// and any log σ, and give a term for each output, to be summed over a row.
type family struct {
	space   envs.Space
	logStds int
	masks   []bool
	logProb func(params []*G.Node, actions []float32) *G.Node
	entropy func(params []*G.Node) *G.Node
	kl      func(old, params []*G.Node) *G.Node
}

func categorical(masks []bool, choices ...int) family {
	var groups []int
	for group, n := range choices {
		groups = append(groups, slices.Repeat([]int{group}, n)...)
	}
	together, allowed := make([]float32, width*width), filled(1, rows*width)
	for i := range together {
		if groups[i/width] == groups[i%width] {
			together[i] = 1
		}
	}
	for i := range masks {
		if !masks[i] {
			allowed[i] = 0
		}
	}
	only := func(x *G.Node) *G.Node { return mul(x, data(x, rows, allowed)) }
	logP := func(params []*G.Node) *G.Node {
		return sub(params[0], log(G.Must(G.Mul(only(exp(params[0])), data(params[0], width, together)))))
	}
	return family{
		space: envs.MultiDiscrete(choices...), masks: masks,
		logProb: func(params []*G.Node, actions []float32) *G.Node {
			var oneHot []float32
			for i, action := range actions {
				choice := make([]float32, choices[i%len(choices)])
				choice[int(action)] = 1
				oneHot = append(oneHot, choice...)
			}
			return mul(logP(params), data(params[0], rows, oneHot))
		},
		entropy: func(params []*G.Node) *G.Node { return mul(mul(only(exp(logP(params))), logP(params)), number(-1)) },
		kl:      func(old, params []*G.Node) *G.Node { return mul(only(exp(logP(old))), sub(logP(old), logP(params))) },
	}
}

func gaussian() family {
	logStd := func(params []*G.Node) *G.Node {
		return G.Must(G.Mul(data(params[1], rows, filled(1, rows)), params[1]))
	}
	return family{
		space: envs.Box([]float64{-1}, []float64{1}, width), logStds: width,
		logProb: func(params []*G.Node, actions []float32) *G.Node {
			return normalLogDensity(data(params[0], rows, actions), params[0], logStd(params))
		},
		entropy: func(params []*G.Node) *G.Node {
			return add(add(logStd(params), number(math.Log(2*math.Pi*math.E)/2)), mul(params[0], number(0)))
		},
		kl: func(old, params []*G.Node) *G.Node {
			spread := add(exp(mul(logStd(old), number(2))), G.Must(G.Square(sub(old[0], params[0]))))
			ratio := G.Must(G.HadamardDiv(spread, exp(mul(logStd(params), number(2)))))
			return add(sub(logStd(params), logStd(old)), mul(sub(ratio, number(1)), number(0.5)))
		},
	}
}

// point is a value of a family's parameters.
type point struct{ outputs, logStd []float32 }

func (f family) draw(rng *rand.Rand) point {
	return point{gradcheck.Normal(rng, rows*width, 1.5), gradcheck.Normal(rng, f.logStds, 0.5)}
}

// at traces the distribution at p. It also returns what that is made from, and their parameters.
func (f family) at(g *ad.Graph, p point) (dist.Distribution, []ad.Value, *ad.Params) {
	params := ad.NewParams(slices.Concat(p.outputs, p.logStd))
	outputs := g.Param(params, 0, rows, width)
	if f.logStds > 0 {
		logStd := g.Param(params, rows*width, 1, width)
		return dist.Gaussian{Mean: outputs, LogStd: logStd}, []ad.Value{outputs, logStd}, params
	}
	penalties := make([]float32, rows*width)
	for i, allowed := range f.masks {
		if !allowed {
			penalties[i] = -1e30
		}
	}
	return dist.NewCategorical(ad.Add(outputs, g.Constant(penalties, width)), f.space.Options()...), []ad.Value{outputs}, params
}

// actions returns some that the masks allow.
func (f family) actions(rng *rand.Rand) []float32 {
	choices := f.space.Options()
	actions := gradcheck.Normal(rng, rows*f.space.Size(), 1)
	for i := 0; choices != nil && i < len(actions); i++ {
		action := rng.IntN(choices[i%len(choices)])
		for f.masks != nil && !f.masks[i*width+action] {
			action = rng.IntN(width)
		}
		actions[i] = float32(action)
	}
	return actions
}

// run returns the values of a formula, end to end.
func run(t *testing.T, formula func(g *ad.Graph) []ad.Value) (values []float32) {
	t.Helper()
	var results []ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		for _, v := range formula(g) {
			results = append(results, ad.Keep(v))
		}
	})
	if err == nil {
		err = plan.Run()
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range results {
		values = append(values, r.Floats()...)
	}
	return values
}

func gradients(loss ad.Value, by []ad.Value) (all []ad.Value) {
	for _, x := range by {
		all = append(all, ad.Grad(loss, x))
	}
	return all
}

// moved returns p + step·direction, in float64.
func (p point) moved(step float64, direction point) []gradcheck.Matrix {
	matrices := []gradcheck.Matrix{gradcheck.Of(rows, p.outputs), gradcheck.Of(1, p.logStd)}
	for i, slopes := range [][]float32{direction.outputs, direction.logStd} {
		for j, slope := range slopes {
			matrices[i].Values[j] += step * float64(slope)
		}
	}
	return matrices[:1+min(1, len(p.logStd))]
}

// meanOf returns the mean of a formula over the rows, and its gradient.
func meanOf(t *testing.T, formula func([]*G.Node) *G.Node, at []gradcheck.Matrix) (mean float64, gradient []float64) {
	values, grads := gradcheck.Differentiate(t, func(params []*G.Node) *G.Node { return rowSums(formula(params)) }, filled(1.0/rows, rows), at...)
	for _, value := range values {
		mean += value / rows
	}
	return mean, slices.Concat(grads...)
}

func (f family) klFrom(old point) func([]*G.Node) *G.Node {
	return func(params []*G.Node) *G.Node {
		var nodes []*G.Node
		for _, m := range old.moved(0, point{}) {
			nodes = append(nodes, m.Add(params[0].Graph()))
		}
		return f.kl(nodes, params)
	}
}

func eachFamily(t *testing.T, check func(t *testing.T, f family, rng *rand.Rand)) {
	masks := make([]bool, rows*width)
	for i := range masks {
		masks[i] = i%4 == 1 || i%5 == 0 && i >= width
	}
	copy(masks[(rows-1)*width:], []bool{false, false, false, true, false, false})
	for name, f := range map[string]family{
		"categorical": categorical(nil, width), "several choices": categorical(nil, 2, 1, 3), "masked": categorical(masks, width), "gaussian": gaussian(),
	} {
		t.Run(name, func(t *testing.T) { check(t, f, rand.New(rand.NewPCG(1, 2))) })
	}
}

func TestLogProbAndEntropyMatchGorgonia(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, rng *rand.Rand) {
		const entropyWeight = -3
		p, weights, actions := f.draw(rng), gradcheck.Normal(rng, rows, 1), f.actions(rng)
		got := run(t, func(g *ad.Graph) []ad.Value {
			d, arguments, _ := f.at(g, p)
			logProb, entropy := d.LogProb(g.Constant(actions, f.space.Size())), ad.Mean(d.Entropy())
			loss := ad.Add(ad.Sum(ad.Mul(logProb, g.Constant(weights, 1))), ad.Mul(entropyWeight, entropy))
			return append([]ad.Value{logProb, entropy}, gradients(loss, arguments)...)
		})
		wantLogProb, dLogProb := gradcheck.Differentiate(t, func(params []*G.Node) *G.Node {
			return rowSums(f.logProb(params, actions))
		}, weights, p.moved(0, point{})...)
		wantEntropy, dEntropy := meanOf(t, f.entropy, p.moved(0, point{}))
		gradcheck.Close(t, "logProb", got[:rows], wantLogProb, 1e-5)
		gradcheck.Close(t, "entropy", got[rows:rows+1], []float64{wantEntropy}, 1e-5)

		want := slices.Concat(dLogProb...)
		for i := range want {
			want[i] += entropyWeight * dEntropy[i]
		}
		gradcheck.Close(t, "gradient", got[rows+1:], want, 1e-5)
	})
}

func TestKLMatchesGorgonia(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, rng *rand.Rand) {
		old, direction := f.draw(rng), f.draw(rng)
		klFromOld := func(p point) float64 {
			return float64(run(t, func(g *ad.Graph) []ad.Value {
				from, _, _ := f.at(g, old)
				to, _, _ := f.at(g, p)
				return []ad.Value{ad.Mean(from.KL(to))}
			})[0])
		}
		for _, step := range []float32{1, 0.02, 0.001} { // a trust region's KL is tiny
			p := point{slices.Clone(old.outputs), slices.Clone(old.logStd)}
			for i := range p.outputs {
				p.outputs[i] += step * direction.outputs[i]
			}
			for i := range p.logStd {
				p.logStd[i] += step * direction.logStd[i]
			}
			want, _ := meanOf(t, f.klFrom(old), p.moved(0, point{}))
			if got := klFromOld(p); !(math.Abs(got/want-1) < 1e-3) {
				t.Errorf("at a step of %v, KL = %v, want %v", step, got, want)
			}
		}
		if kl := klFromOld(old); kl != 0 {
			t.Errorf("the KL from itself is %v", kl)
		}
	})
}

// The Hessian times a direction is the change of the gradient along it.
func TestFisherMatchesGorgonia(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, rng *rand.Rand) {
		const step = 1e-5
		p, direction := f.draw(rng), f.draw(rng)
		_, want := meanOf(t, f.klFrom(p), p.moved(step, direction))
		_, below := meanOf(t, f.klFrom(p), p.moved(-step, direction))
		for i := range want {
			want[i] = (want[i] - below[i]) / (2 * step)
		}
		got := run(t, func(g *ad.Graph) (products []ad.Value) {
			old, _, _ := f.at(g, p)
			d, arguments, params := f.at(g, p)
			for _, gradient := range gradients(ad.Mean(old.KL(d)), arguments) {
				products = append(products, ad.Tangent(gradient, params, slices.Concat(direction.outputs, direction.logStd)))
			}
			return products
		})
		gradcheck.Close(t, "Fisher product", got, want, 1e-5)
	})
}

func TestAtomsGiveMeans(t *testing.T) {
	got := run(t, func(g *ad.Graph) []ad.Value {
		atoms := dist.NewAtoms(3, -2, 6)
		p := atoms.Probabilities(g.Constant([]float32{7, 7, 7, 0, -200, math.Ln2 * 2}, 6))
		return []ad.Value{p, atoms.Means(p)}
	})
	gradcheck.Close(t, "P", got[:6], []float64{1.0 / 3, 1.0 / 3, 1.0 / 3, 0.2, 0, 0.8}, 1e-6)
	gradcheck.Close(t, "Q", got[6:], []float64{2, 4.4}, 1e-6)
}

func TestShortfallCountsOnlyTheAllowedOptionsBelowTheFloor(t *testing.T) {
	logits, masks := []float32{0, -30, 0, 0, 0, 0, -30, 0, 0, 1}, []bool{true, true, false, true, true, true, false, true, true, false}
	got := run(t, func(g *ad.Graph) []ad.Value {
		return []ad.Value{dist.NewCategorical(ad.Masked(g.Input(&logits, 5), &masks), 3, 2).Shortfall(0.3)}
	})
	gradcheck.Close(t, "the shortfall", got, []float64{0.1 * (math.Log(0.1) + 30), 0}, 1e-5)
}
