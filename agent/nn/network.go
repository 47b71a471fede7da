// Package nn provides the networks, their layers and the optimiser that the
// learners train. To write a network of your own, see [Define].
//
// A [Network] is an architecture and holds no weights. The weights are one flat
// []float32, so a target network is just a second slice, and an optimizer or a
// line search works on any network. A batch is a flat slice in row-major order.
package nn

import (
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent/ad"
)

// Network is a differentiable function with trainable parameters. It is safe
// for concurrent use.
type Network interface {
	// Shape returns the width of an input row and of an output row, and the
	// number of parameters.
	Shape() (inputs, outputs, params int)
	// Init draws initial parameters.
	Init(params []float32, rng *rand.Rand)
	// Bind returns a Pass that reads params afresh on every call, and that
	// spreads large batches over pool, which may be nil.
	Bind(params []float32, pool *ad.Pool) Pass
}

// Builder makes a network with the given input and output widths.
type Builder func(inputs, outputs int) (Network, error)

// Pass evaluates a network. It holds scratch space, so it belongs to one
// goroutine at a time.
type Pass interface {
	// Forward returns the outputs, which are valid until the next Forward. If a
	// row's depend on the other rows, results depend on the number of workers.
	Forward(inputs []float32) []float32
	// Backward takes the gradient of a loss with respect to the outputs of the
	// last Forward, whose inputs must be unchanged. It overwrites grads with the
	// gradient for the parameters, and dInputs with that for the last
	// len(dInputs)/rows inputs of each row. Either may be nil, to skip the work.
	Backward(grads, dInputs, dOutputs []float32)
}

// TangentPass is a [Pass] with forward-mode differentiation, which TRPO needs.
type TangentPass interface {
	Pass
	// Tangent returns the derivative of the last Forward's outputs as the
	// parameters move along direction. It is valid until the next Tangent.
	Tangent(direction []float32) []float32
}
