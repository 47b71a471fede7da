package nn

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// Module is the one form in which learners and policies hold a [Network].
// [Builder.Build] returns it. Do not change its fields.
//
// A module from [Define] or an [Architecture] is data: its description lists its
// parameters, their initialisers, and its graphs for acting and for training.
// Any other network is opaque. It has no Acting graph, and is traced as one node.
type Module struct {
	netfile.Description
	// Signature has the cost of Acting, and its Widths: of the outputs, and of any [Layers.Features].
	netfile.Signature
	// Architecture is what the module was built from, or nil.
	Architecture *Architecture

	// These hold the Go code that a description cannot.
	opaque       Network
	trainingCode traced
	customInits  map[string]func(values []float32, rng *rand.Rand)
	initAll      func(params []float32, rng *rand.Rand) // It takes the place of each parameter's initialiser.
}

// NewModule checks a description, such as one from a file, and returns its module.
func NewModule(d netfile.Description) (*Module, error) {
	m := &Module{Description: d}
	var err error
	if m.Signature, err = m.check(d.Acting, false); err == nil && d.Training != nil {
		_, err = m.check(d.Training, true)
	}
	return m, err
}

// check traces one of the module's graphs, which must fit its widths and its parameters.
func (m *Module) check(f *netfile.Function, training bool) (s netfile.Signature, err error) {
	if f == nil {
		return s, errors.New("the network has no graph")
	}
	if err := f.CheckLength(); err != nil {
		return s, err
	}
	_, s, err = ad.Record(m.Inputs, training, func(x ad.Value, tensor func(netfile.Tensor) ad.Value) []ad.Value {
		l := newLayers(tensor, training) // which limits the number of weights
		return ad.Replay(f, x, func(t netfile.Tensor) ad.Value { return l.Param(t.Name, t.Rows, t.Cols, nil) })
	})
	fits := func(t netfile.Tensor, p netfile.Parameter) bool {
		return t == p.Tensor && (p.Init == "" || p.Init == netfile.CustomInit || initializers[p.Init] != nil)
	}
	switch {
	case err != nil:
	case len(s.Widths) == 0 || s.Widths[0] != m.Outputs:
		err = fmt.Errorf("the network's graph gives outputs of %v, not %d", s.Widths, m.Outputs)
	case !slices.EqualFunc(f.Tensors(), m.Parameters, fits):
		err = errors.New("the network's parameters are not those of its graph, or have an unknown initialiser")
	}
	return s, err
}

// Build calls the builder, and checks that the network has the widths asked for.
func (build Builder) Build(inputs, outputs int) (*Module, error) {
	if build == nil {
		return nil, errors.New("no network was given; pass a builder, such as an nn.Architecture's Build")
	}
	network, err := build(inputs, outputs)
	if err != nil {
		return nil, err
	}
	in, out, size := network.Shape()
	if in != inputs || out != outputs {
		return nil, fmt.Errorf("the network has %d inputs and %d outputs; build it with the %d and %d asked for", in, out, inputs, outputs)
	}
	if m, ok := network.(*Module); ok {
		return m, nil
	}
	weights := netfile.Parameter{Tensor: netfile.Tensor{Name: "weights", Rows: 1, Cols: size}, Init: netfile.CustomInit}
	return &Module{
		Description: netfile.Description{Inputs: inputs, Outputs: outputs, Parameters: []netfile.Parameter{weights}},
		opaque:      network, initAll: network.Init,
	}, nil
}

// WithInit returns a copy of the module whose parameters all start as init draws them.
func (m *Module) WithInit(init func(params []float32, rng *rand.Rand)) *Module {
	copied := *m
	copied.initAll = init
	return &copied
}

// Init implements [Network]. A module from a file leaves at zero what only Go code could initialise.
func (m *Module) Init(params []float32, rng *rand.Rand) {
	_, _, size := m.Shape()
	if clear(params[:size]); m.initAll != nil {
		m.initAll(params[:size], rng)
		return
	}
	for span, p := range m.Spans() {
		values := params[span.Lo:span.Hi]
		if init := m.customInits[p.Name]; init != nil {
			init(values, rng)
		} else if init := initializers[p.Init]; init != nil {
			init(kernel.Dense(p.Rows, p.Cols, values), p.Scale, rng)
		}
	}
}

// HasTrainingMode reports whether the network differs in training, as with batch norm.
func (m *Module) HasTrainingMode() bool { return m.Training != nil || m.trainingCode != nil }

// Trace applies the network to x, with the parameters at the start of p. In
// training it uses and updates a batch's statistics. Features is the zero Value
// unless the definition marks some.
func (m *Module) Trace(x ad.Value, p *ad.Params, training bool) (y, features ad.Value) {
	var results []ad.Value
	switch tensor := m.tensorsIn(x.Graph(), p, 0); {
	case m.opaque != nil:
		bind := func(pool *ad.Pool) Pass { return m.Bind(p.Values, pool) }
		results = append(results, ad.Call(bind, x, tensor(m.Parameters[0].Tensor), m.Outputs))
	case training && m.trainingCode != nil:
		results = m.trainingCode(x, tensor)
	case training && m.Training != nil:
		results = ad.Replay(m.Training, x, tensor)
	default:
		results = ad.Replay(m.Acting, x, tensor)
	}
	results = append(results, ad.Value{})
	return results[0], results[1]
}

// tensorsIn returns a function that hands out the module's tensors, in their order, from an offset in p.
func (m *Module) tensorsIn(g *ad.Graph, p *ad.Params, offset int) func(netfile.Tensor) ad.Value {
	rest := m.Parameters
	return func(t netfile.Tensor) ad.Value {
		if len(rest) == 0 || t != rest[0].Tensor {
			ad.Failf("the network makes %s only in training; make the same parameters on every call", t.Name)
		}
		param := g.Param(p, offset, t.Rows, t.Cols)
		offset, rest = offset+t.Rows*t.Cols, rest[1:]
		return param
	}
}
