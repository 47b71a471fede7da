package ad

import "github.com/gymbridge/gymbridge/internal/compute/kernel"

// ELU returns x where that is positive, and elsewhere eˣ - 1.
func ELU(x Value) Value { return apply(elu{}, x) }

type elu struct{ unary }

func (elu) forward(n *node, s span)                 { kernel.ELU(n.part(s), n.in[0].part(s)) }
func (elu) backward(n *node, dy Value, _ int) Value { return apply(eluSlope{}, dy, Value{n}) }

// eluSlope is dy·(min(y, 0) + 1), given y = ELU(x).
type eluSlope struct{}

func (eluSlope) shape(in []*node) shape  { return sameShape(in, 2) }
func (eluSlope) forward(n *node, s span) { kernel.ELUSlope(n.parts(s)) }
