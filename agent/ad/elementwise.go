package ad

import (
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// Operand is a Value or a number. An operation needs at least one Value.
type Operand interface {
	Value | float64 | float32 | int
}

// values makes Values of operands.
func values(operands ...any) []Value {
	first := slices.IndexFunc(operands, func(x any) bool { _, ok := x.(Value); return ok })
	require(first >= 0, "it needs a Value among its operands")
	g, all := operands[first].(Value).g, make([]Value, len(operands))
	for i, operand := range operands {
		switch x := operand.(type) {
		case Value:
			all[i] = x
		case float64:
			all[i] = g.number(float32(x))
		case float32:
			all[i] = g.number(x)
		case int:
			all[i] = g.number(float32(x))
		}
	}
	g.operands(all)
	return all
}

func pair(a, b any) (x, y Value) {
	both := values(a, b)
	return both[0], both[1]
}

// combine applies an elementwise primitive to operands that it first makes one shape.
func combine(op primitive, operands ...Value) Value {
	s := jointShape(operands...)
	expanded := make([]Value, len(operands))
	for i, x := range operands {
		expanded[i] = expand(x, s)
	}
	return apply(op, expanded...)
}

func sameShape(in []*node, count int) shape {
	arity(in, count, count)
	for _, x := range in {
		require(x.shape == in[0].shape, "the shapes %v and %v differ", in[0].shape, x.shape)
	}
	return in[0].shape
}

// Add returns a + b.
func Add[A, B Operand](a A, b B) Value {
	x, y := pair(a, b)
	if y.is(0) {
		return expand(x, jointShape(x, y))
	}
	if biased, ok := fuseBias(x, y); ok {
		return biased
	}
	return combine(add{}, x, y)
}

// Sub returns a - b.
func Sub[A, B Operand](a A, b B) Value { return combine(sub{}, values(a, b)...) }

// Mul returns a·b, element by element.
func Mul[A, B Operand](a A, b B) Value {
	x, y := pair(a, b)
	s := jointShape(x, y)
	if _, ok := x.uniform(); ok || y.batch && !x.batch {
		x, y = y, x
	}
	// Folding constants lets a gradient skip a term whose weight is 0.
	left, leftKnown := x.uniform()
	right, rightKnown := y.uniform()
	switch {
	case leftKnown && rightKnown:
		return x.g.filled(left*right, s)
	case y.is(1):
		return expand(x, s)
	case x.batch && x.cols >= wideRow && y.shape == (shape{rows: 1, cols: x.cols}):
		return apply(scale{}, x, y)
	}
	return combine(mul{}, x, y)
}

// Div returns a/b.
func Div[A, B Operand](a A, b B) Value { return combine(div{}, values(a, b)...) }

// Min returns the smaller of a and b. Where they are equal, a gets the gradient.
func Min[A, B Operand](a A, b B) Value { return combine(minimum{}, values(a, b)...) }

// Max returns the larger of a and b. Where they are equal, a gets the gradient.
func Max[A, B Operand](a A, b B) Value { return combine(maximum{}, values(a, b)...) }

// Less returns 1 where a < b, and 0 elsewhere.
func Less[A, B Operand](a A, b B) Value { return combine(gate{}, values(1, b, a)...) }

// Where returns a where the condition is 1, and b where it is 0.
func Where[A, B Operand](condition Value, a A, b B) Value {
	return Add(combine(gate{}, values(a, condition, 0)...), combine(gate{}, values(b, 1, condition)...))
}

// Clamp limits x to [low, high].
func Clamp[L, H Operand](x Value, low L, high H) Value { return Min(Max(x, low), high) }

// Neg returns -x.
func Neg(x Value) Value { return Mul(x, -1) }

// Abs returns |x|.
func Abs(x Value) Value { return Max(x, Neg(x)) }

// Square returns x².
func Square(x Value) Value { return Mul(x, x) }

// Exp returns eˣ.
func Exp(x Value) Value { return apply(exp{}, x) }

// Log returns the natural logarithm.
func Log(x Value) Value { return apply(log{}, x) }

// Sqrt returns √x.
func Sqrt(x Value) Value { return apply(sqrt{}, x) }

// Sigmoid returns 1/(1 + e⁻ˣ).
func Sigmoid(x Value) Value {
	const lowest = -80 // e⁻ˣ would overflow
	return Div(1, Add(Exp(Neg(Max(x, lowest))), 1))
}

// Softplus returns log(1 + eˣ), without overflow.
func Softplus(x Value) Value {
	e := Exp(Neg(Abs(x)))
	// Adding 1 would round a small e away.
	series := Mul(e, Sub(1, Mul(e, Sub(0.5, Mul(e, Sub(1.0/3, Mul(e, 0.25)))))))
	return Add(Max(x, 0), Where(Less(e, 1.0/32), series, Log(Add(e, 1))))
}

type unary struct{ elementwise }

func (unary) shape(in []*node) shape { return sameShape(in, 1) }

type dyadic struct{ elementwise }

func (dyadic) shape(in []*node) shape { return sameShape(in, 2) }

// parts returns a span of the result and of both operands.
func (n *node) parts(s span) (dst, a, b []float32) {
	size := n.size()
	lo, hi := s.lo*size, s.hi*size
	return n.data[lo:hi], n.in[0].data[lo:hi], n.in[1].data[lo:hi]
}

type add struct{ dyadic }

func (add) forward(n *node, s span)                 { kernel.Add(n.parts(s)) }
func (add) backward(_ *node, dy Value, _ int) Value { return dy }

type sub struct{ dyadic }

func (sub) forward(n *node, s span) { kernel.Sub(n.parts(s)) }

func (sub) backward(_ *node, dy Value, i int) Value { return Mul(dy, 1-2*i) }

type mul struct{ dyadic }

func (mul) forward(n *node, s span)                 { kernel.Times(n.parts(s)) }
func (mul) backward(n *node, dy Value, i int) Value { return Mul(dy, n.input(1-i)) }

type div struct{ dyadic }

func (div) forward(n *node, s span) { kernel.Div(n.parts(s)) }

func (div) backward(n *node, dy Value, i int) Value {
	if i == 0 {
		return Div(dy, n.input(1))
	}
	return Neg(Mul(Div(dy, n.input(1)), Value{n}))
}

type minimum struct{ dyadic }

func (minimum) forward(n *node, s span) { kernel.Min(n.parts(s)) }

func (minimum) backward(n *node, dy Value, i int) Value {
	return chosen(dy, apply(gate{}, dy, n.input(0), n.input(1)), i)
}

type maximum struct{ dyadic }

func (maximum) forward(n *node, s span) { kernel.Max(n.parts(s)) }

func (maximum) backward(n *node, dy Value, i int) Value {
	return chosen(dy, apply(gate{}, dy, n.input(1), n.input(0)), i)
}

// chosen returns operand i's share of dy, given the second's.
func chosen(dy, second Value, i int) Value {
	if i == 0 {
		return Sub(dy, second)
	}
	return second
}

// gate is its first input, but 0 where the second is at most the third.
type gate struct{ elementwise }

func (gate) shape(in []*node) shape { return sameShape(in, 3) }

func (gate) forward(n *node, s span) {
	dst, x, a := n.parts(s)
	kernel.Gate(dst, x, a, n.in[2].part(s))
}

func (gate) backward(n *node, dy Value, i int) Value {
	if i > 0 {
		return Value{}
	}
	return apply(gate{}, dy, n.input(1), n.input(2))
}

type exp struct{ unary }

func (exp) forward(n *node, s span)                 { kernel.Exp(n.part(s), n.in[0].part(s)) }
func (exp) backward(n *node, dy Value, _ int) Value { return Mul(dy, Value{n}) }

type log struct{ unary }

func (log) forward(n *node, s span)                 { kernel.Log(n.part(s), n.in[0].part(s)) }
func (log) backward(n *node, dy Value, _ int) Value { return Div(dy, n.input(0)) }

type sqrt struct{ unary }

func (sqrt) forward(n *node, s span)                 { kernel.Sqrt(n.part(s), n.in[0].part(s)) }
func (sqrt) backward(n *node, dy Value, _ int) Value { return Div(Mul(dy, 0.5), Value{n}) }
