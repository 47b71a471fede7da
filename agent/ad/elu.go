package ad

import (
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// ELU returns x where that is positive, and elsewhere eˣ - 1.
func ELU(x Value) Value { return apply(elu{}, x) }

// eluPiece elements go through all of ELU's kernels while they are in the cache.
const eluPiece = 1024

var eluZeros, eluOnes = make([]float32, eluPiece), slices.Repeat([]float32{1}, eluPiece)

type elu struct{ unary }

// forward is max(x, exp(min(x, 0)) - 1), since eˣ - 1 is never below x.
func (elu) forward(n *node, s span) {
	x := n.in[0].part(s)
	for y := range slices.Chunk(n.part(s), eluPiece) {
		kernel.Min(y, x[:len(y)], eluZeros[:len(y)])
		kernel.Exp(y, y)
		kernel.Sub(y, y, eluOnes[:len(y)])
		kernel.Max(y, x[:len(y)], y)
		x = x[len(y):]
	}
}

func (elu) backward(n *node, dy Value, _ int) Value { return apply(eluSlope{}, dy, Value{n}) }

// eluSlope is dy·(min(y, 0) + 1), given y = ELU(x).
type eluSlope struct{}

func (eluSlope) shape(in []*node) shape { return sameShape(in, 2) }

func (eluSlope) forward(n *node, s span) {
	all, dy, y := n.parts(s)
	for dx := range slices.Chunk(all, eluPiece) {
		kernel.Min(dx, y[:len(dx)], eluZeros[:len(dx)])
		kernel.Add(dx, dx, eluOnes[:len(dx)])
		kernel.Times(dx, dx, dy[:len(dx)])
		dy, y = dy[len(dx):], y[len(dx):]
	}
}
