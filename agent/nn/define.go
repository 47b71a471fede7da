package nn

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
)

const maxParams = 1 << 28

// Definition maps the batch x to a batch with that many outputs. A learner asks
// for several widths: its policy's and its critics'. It must make the same
// parameters on every call.
type Definition func(l *Layers, x ad.Value, outputs int) ad.Value

// Define returns a builder for algos.Options.Network. Every learner takes it,
// and its policies open anywhere without the definition.
func Define(define Definition) Builder {
	return func(inputs, outputs int) (Network, error) {
		n, err := newLayered(define, inputs, outputs)
		if err != nil {
			return nil, err
		}
		return n, nil
	}
}

// Layered is a [Network] made of [Layers]: one from [Define] or an [Architecture].
// Its passes are each a [TangentPass].
type Layered struct {
	define          Definition
	arch            *Architecture
	inputs, outputs int
	// acting is the definition as traced outside training, by layers.
	acting    *ad.Function
	signature ad.Signature
	layers    *Layers
}

func newLayered(define Definition, inputs, outputs int) (*Layered, error) {
	if define == nil {
		return nil, errors.New("the network's definition is nil")
	}
	n := &Layered{define: define, inputs: inputs, outputs: outputs}
	var err error
	n.acting, err = ad.Record(inputs, func(x ad.Value, tensor func(ad.Tensor) ad.Value) []ad.Value {
		n.layers = &Layers{tensor: tensor, counts: map[string]int{}}
		y := define(n.layers, x, outputs)
		if y == (ad.Value{}) || y.Cols() != outputs || n.layers.size == 0 {
			ad.Failf("the network must have parameters, and end in the %d outputs asked for, as l.Dense(h, outputs) does", outputs)
		}
		if features := n.layers.features; features != (ad.Value{}) {
			return []ad.Value{y, features}
		}
		return []ad.Value{y}
	})
	if err != nil {
		return nil, err
	}
	isTensor := func(i int) bool { return n.acting.Nodes[i].Op == "tensor" }
	if !slices.ContainsFunc(n.acting.Nodes, func(node ad.Node) bool { return slices.ContainsFunc(node.In, isTensor) }) {
		return nil, errors.New("the network's outputs are computed from none of its parameters")
	}
	n.layers.tensor, n.layers.features = nil, ad.Value{} // lets go of the graph
	n.signature, err = n.acting.Check(inputs)
	return n, err
}

// Shape implements [Network].
func (n *Layered) Shape() (inputs, outputs, params int) { return n.inputs, n.outputs, n.layers.size }

// Init implements [Network].
func (n *Layered) Init(params []float32, rng *rand.Rand) {
	clear(params[:n.layers.size])
	for _, init := range n.layers.inits {
		init(params, rng)
	}
}

// Function returns the network as it acts. Its second output, if it has one, is
// its [Layers.Features]. Do not change what it points to.
func (n *Layered) Function() (*ad.Function, ad.Signature) { return n.acting, n.signature }

// Buffers returns the parts of the parameters that are not trained.
func (n *Layered) Buffers() []Span { return slices.Clone(n.layers.buffers) }

// HasTrainingMode reports whether the network differs in training, as with batch norm.
func (n *Layered) HasTrainingMode() bool { return n.layers.askedMode }

// Trace applies the network to x, with the parameters at the start of p. In
// training it uses and updates a batch's statistics. Features is the zero Value
// unless the definition marks some.
func (n *Layered) Trace(x ad.Value, p *ad.Params, training bool) (y, features ad.Value) {
	next := n.tensorsIn(x.Graph(), p)
	if training && n.HasTrainingMode() {
		l := &Layers{tensor: next, training: true, counts: map[string]int{}}
		y = n.define(l, x, n.outputs)
		return y, l.features
	}
	outputs := append(n.acting.Apply(x, next), ad.Value{})
	return outputs[0], outputs[1]
}

// tensorsIn returns what hands out the network's tensors, in their order, from the start of p.
func (n *Layered) tensorsIn(g *ad.Graph, p *ad.Params) func(ad.Tensor) ad.Value {
	offset, tensors := 0, n.signature.Tensors
	return func(t ad.Tensor) ad.Value {
		if len(tensors) == 0 || t != tensors[0] {
			ad.Failf("the network makes %s only in training; make the same parameters on every call", t.Name)
		}
		param := g.Param(p, offset, t.Rows, t.Cols)
		offset, tensors = offset+t.Rows*t.Cols, tensors[1:]
		return param
	}
}

// Build calls the builder, and checks that the network has the widths asked for.
func (build Builder) Build(inputs, outputs int) (Network, error) {
	if build == nil {
		return nil, errors.New("no network was given; pass a builder, such as an nn.Architecture's Build")
	}
	network, err := build(inputs, outputs)
	if err != nil {
		return nil, err
	}
	if in, out, _ := network.Shape(); in != inputs || out != outputs {
		return nil, fmt.Errorf("the network has %d inputs and %d outputs; build it with the %d and %d asked for", in, out, inputs, outputs)
	}
	return network, nil
}
