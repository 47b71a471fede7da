// Package graph lets you write a network ([Network]) or a loss ([NewLoss]) as a
// Gorgonia expression, which Gorgonia then differentiates.
//
// Your function gets float32 matrices with a row for each sample. It is called
// once for each size of batch, and must make the same graph each time. Rows
// must not affect each other, because a batch is padded, and nothing may be
// random: so no batch normalisation and no dropout. Wrap calls in
// gorgonia.Must; its panic comes back as an error.
//
// Importing this package makes Gorgonia multiply float32 matrices with
// gymbridge's kernels, throughout the program. Its other operations allocate, so
// a graph is slower than a network from nn.Define; BenchmarkStep compares them.
// Make fixed values with gorgonia.NewConstant, and use [LogSoftmax] in place of
// Gorgonia's LogSoftMax, SoftMax and LogSumExp, which are wrong on some batches
// in v0.9.18.
package graph

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// Definition maps x, which is rows × inputs, to a rows × outputs matrix. A
// learner asks for several widths: its policy's and its critics'.
type Definition func(p *Params, x *gorgonia.Node, outputs int) *gorgonia.Node

// Network returns a builder for algos.Options.Network and agent.LoadWith. It
// tries each network out, so that a mistake shows before any training. Every
// learner takes the result but TRPO, which needs forward-mode derivatives.
func Network(define Definition) nn.Builder {
	return func(inputs, outputs int) (_ nn.Network, err error) {
		defer catch(&err, "the Gorgonia network")
		n := &network{define: define, inputs: inputs, outputs: outputs}
		for _, t := range n.compile(padded(1), nil).tensors {
			n.tensors, n.params = append(n.tensors, t.span), t.hi
		}
		n.try()
		return n, nil
	}
}

// Params makes the trainable tensors of a network. They lie in its parameter
// vector, and so in a policy file, in the order in which they are made.
type Params struct {
	*machine
	x       *gorgonia.Node
	tensors []parameter
	weights []float32
}

type parameter struct {
	span
	node *gorgonia.Node
}

// span is a tensor's range of the parameters, and the range of its first values.
type span struct {
	lo, hi    int
	low, high float64
}

// Uniform returns a new trainable tensor, whose values start between low and high.
func (p *Params) Uniform(low, high float64, shape ...int) *gorgonia.Node {
	if len(shape) == 0 || slices.Min(shape) < 1 {
		panic(fmt.Errorf("a parameter has the shape %v; give one size or more, each at least 1", shape))
	}
	s, size := span{low: low, high: high}, tensor.Shape(shape).TotalSize()
	if len(p.tensors) > 0 {
		s.lo = p.tensors[len(p.tensors)-1].hi
	}
	s.hi = s.lo + size
	var values []float32
	if s.hi <= len(p.weights) {
		values = p.weights[s.lo:s.hi:s.hi]
	}
	node := p.variable(values, shape...)
	p.tensors = append(p.tensors, parameter{s, node})
	return node
}

// Linear returns x·W + b, for new weights that start as PyTorch's do.
func (p *Params) Linear(x *gorgonia.Node, outputs int) *gorgonia.Node {
	if !x.IsMatrix() {
		panic(fmt.Errorf("the input of Linear has the shape %v; reshape it to a matrix", x.Shape()))
	}
	rows, inputs := x.Shape()[0], x.Shape()[1]
	bound := 1 / math.Sqrt(float64(inputs))
	w, b := p.Uniform(-bound, bound, inputs, outputs), p.Uniform(-bound, bound, 1, outputs)
	// A product with ones is several times faster than Gorgonia's broadcast.
	ones := p.variable(slices.Repeat([]float32{1}, rows), rows, 1)
	return gorgonia.Must(gorgonia.Add(gorgonia.Must(gorgonia.Mul(x, w)), gorgonia.Must(gorgonia.Mul(ones, b))))
}

type network struct {
	define                  Definition
	inputs, outputs, params int
	tensors                 []span
}

func (n *network) Shape() (inputs, outputs, params int) { return n.inputs, n.outputs, n.params }

func (n *network) Init(params []float32, rng *rand.Rand) {
	for _, t := range n.tensors {
		for i := t.lo; i < t.hi; i++ {
			params[i] = float32(t.low + (t.high-t.low)*rng.Float64())
		}
	}
}

// Bind ignores the pool: a pass runs on one thread.
func (n *network) Bind(params []float32, _ *ad.Pool) nn.Pass {
	return &pass{network: n, weights: params, machines: map[int]*Params{}}
}

// compile builds the graph on weights, which are nil while their number is unknown.
func (n *network) compile(rows int, weights []float32) *Params {
	p := &Params{weights: weights}
	compile(rows, func(m *machine) (*gorgonia.Node, gorgonia.Nodes) {
		p.machine, p.x = m, m.variable(nil, rows, n.inputs)
		y := n.define(p, p.x, n.outputs)
		switch {
		case y == nil || len(p.tensors) == 0:
			panic(errors.New("it must return a node that depends on some parameters"))
		case !slices.Equal(y.Shape(), tensor.Shape{rows, n.outputs}):
			panic(fmt.Errorf("it maps the shape %v to %v; return one of (%d, %d)", p.x.Shape(), y.Shape(), rows, n.outputs))
		case weights != nil && !slices.EqualFunc(p.tensors, n.tensors, func(a parameter, b span) bool { return a.span == b }):
			panic(errors.New("its parameters changed between calls; make the same ones for any number of rows"))
		}
		by := gorgonia.Nodes{p.x}
		for _, t := range p.tensors {
			by = append(by, t.node)
		}
		return y, by
	})
	return p
}

// try runs both passes at two sizes, and checks that a row's output depends on
// that row alone.
func (n *network) try() {
	const rows = 4
	rng := rand.New(rand.NewPCG(0, 0))
	weights, inputs := make([]float32, n.params), make([]float32, rows*n.inputs)
	n.Init(weights, rng)
	floats.FillNormal(inputs, rng)
	p := n.Bind(weights, nil)
	p.Backward(make([]float32, n.params), make([]float32, n.inputs), p.Forward(inputs[:n.inputs]))
	before := slices.Clone(p.Forward(inputs)[:n.outputs])
	floats.FillNormal(inputs[n.inputs:], rng)
	for i, after := range p.Forward(inputs)[:n.outputs] {
		if math.Abs(float64(after-before[i])) > 1e-4*(1+math.Abs(float64(after))) {
			panic(errors.New("a row's output depends on chance or on other rows; take out dropout, batch normalisation and the like"))
		}
	}
}

type pass struct {
	network  *network
	weights  []float32
	machines map[int]*Params // by their rows

	rows int // of the last Forward
}

func (p *pass) Forward(inputs []float32) []float32 {
	if p.rows = len(inputs) / p.network.inputs; p.rows == 0 {
		return nil
	}
	m := p.machines[padded(p.rows)]
	if m == nil {
		m = p.network.compile(padded(p.rows), p.weights)
		p.machines[m.rows] = m
	}
	m.set(m.x, inputs)
	return m.run()[:p.rows*p.network.outputs]
}

func (p *pass) Backward(grads, dInputs, dOutputs []float32) {
	if p.rows == 0 {
		clear(grads)
		return
	}
	m := p.machines[padded(p.rows)]
	m.setSeed(dOutputs[:p.rows*p.network.outputs])
	for i := 0; grads != nil && i < len(m.tensors); i++ {
		t := m.tensors[i]
		copy(grads[t.lo:t.hi], m.gradient(t.node))
	}
	if wanted, width := len(dInputs)/p.rows, p.network.inputs; wanted > 0 {
		all := m.gradient(m.x)
		for row := range p.rows {
			copy(floats.Row(dInputs, row, wanted), floats.Row(all, row, width)[width-wanted:])
		}
	}
}
