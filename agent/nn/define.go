package nn

import (
	"errors"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

const maxParams = 1 << 28

// Definition maps the batch x to a batch with that many outputs. A learner asks
// for several widths: its policy's and its critics'. It must make the same
// parameters on every call.
//
// Outside l.Training(), it must treat each sample separately, with operations
// that a policy file can store. That rules out ad.Sum, Mean, ColumnMean, Rows,
// Sort, Masked and Map. PPO accepts a network with batch norm, but its ratio then
// compares the batch's statistics with the running ones.
type Definition func(l *Layers, x ad.Value, outputs int) ad.Value

// Define returns a builder for algos.Options.Network, which records the definition as a
// [Module]. Every learner takes it, its policies open anywhere, and any program can resume its runs.
func Define(define Definition) Builder {
	return func(inputs, outputs int) (Network, error) {
		if define == nil {
			return nil, errors.New("the network's definition is nil")
		}
		var l *Layers
		inMode := func(training bool) traced {
			return func(x ad.Value, tensor func(netfile.Tensor) ad.Value) []ad.Value {
				layers := newLayers(tensor, training)
				if !training {
					l = layers
				}
				return layers.results(define(layers, x, outputs), outputs)
			}
		}
		acting, _, err := ad.Record(inputs, false, inMode(false))
		if err != nil {
			return nil, err
		}
		isTensor := func(i int) bool { return acting.Nodes[i].Op == "tensor" }
		if !slices.ContainsFunc(acting.Nodes, func(node netfile.Node) bool { return slices.ContainsFunc(node.In, isTensor) }) {
			return nil, errors.New("the network's outputs are computed from none of its parameters")
		}
		m, err := NewModule(netfile.Description{Inputs: inputs, Outputs: outputs, Parameters: l.parameters, Acting: acting})
		if err != nil {
			return nil, err
		}
		if m.customInits = l.customInits; l.askedMode {
			m.setTrainingMode(inMode(true))
		}
		return m, nil
	}
}

// traced is a network's function in one mode. It gets its parameters from tensor, in their order.
type traced func(x ad.Value, tensor func(netfile.Tensor) ad.Value) []ad.Value

// results checks what a definition has returned, and adds any features that it has marked.
func (l *Layers) results(y ad.Value, outputs int) []ad.Value {
	if y == (ad.Value{}) || y.Cols() != outputs || l.size == 0 {
		ad.Failf("the network must have parameters, and end in the %d outputs asked for, as l.Dense(h, outputs) does", outputs)
	}
	if l.features != (ad.Value{}) {
		return []ad.Value{y, l.features}
	}
	return []ad.Value{y}
}

// setTrainingMode records f as data if it can. A function that calls ad.Map, say, stays Go
// code. So does one with a mistake, which the first loss that traces it then reports.
func (m *Module) setTrainingMode(f traced) {
	training, _, err := ad.Record(m.Inputs, true, f)
	if err == nil && training.CheckLength() == nil && slices.Equal(training.Tensors(), m.Acting.Tensors()) {
		m.Training = training
	} else {
		m.trainingCode = f
	}
}
