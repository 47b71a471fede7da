package ad

import (
	"math"

	"github.com/gymbridge/gymbridge/internal/compute/gpu"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// GELU returns x·Φ(x), where Φ is the standard normal distribution function.
func GELU(x Value) Value { return apply(curve{Name: "gelu"}, x) }

// SiLU returns x·sigmoid(x).
func SiLU(x Value) Value { return Mul(x, apply(curve{Name: "sigmoid"}, x)) }

// curve applies one of the curves to each element.
type curve struct {
	elementwise
	Name string `json:"name"`
}

// curves holds how to compute each function y = f(x), and how to trace dy·f'(x).
var curves = map[string]struct {
	onCPU    func(dst, x []float32)
	onGPU    gpu.Op
	backward func(dy, x, y Value) Value
}{
	"gelu":    {kernel.GELU, gpu.GELU, func(dy, x, _ Value) Value { return apply(geluSlope{}, dy, x) }},
	"sigmoid": {kernel.Sigmoid, gpu.Sigmoid, func(dy, _, y Value) Value { return Mul(dy, Mul(y, Sub(1, y))) }},
	"erf":     {kernel.Erf, gpu.Erf, func(dy, x, _ Value) Value { return Mul(dy, Mul(Exp(Neg(Square(x))), 2/math.SqrtPi)) }},
	"sin":     {eachElement(math.Sin), gpu.Sin, func(dy, x, _ Value) Value { return Mul(dy, apply(curve{Name: "cos"}, x)) }},
	"cos":     {eachElement(math.Cos), gpu.Cos, func(dy, x, _ Value) Value { return Mul(dy, Neg(apply(curve{Name: "sin"}, x))) }},
	"floor":   {eachElement(math.Floor), gpu.Floor, func(_, _, _ Value) Value { return Value{} }},
}

func eachElement(f func(float64) float64) func(dst, x []float32) {
	return func(dst, x []float32) {
		for i, v := range x {
			dst[i] = float32(f(float64(v)))
		}
	}
}

func (op curve) shape(in []*node) shape {
	require(curves[op.Name].onCPU != nil, "the function %.20q is unknown; upgrade gymbridge", op.Name)
	return sameShape(in, 1)
}

func (op curve) forward(n *node, s span) { curves[op.Name].onCPU(n.part(s), n.in[0].part(s)) }

func (op curve) backward(n *node, dy Value, _ int) Value {
	return curves[op.Name].backward(dy, n.input(0), Value{n})
}

// geluSlope is dy·GELU'(x).
type geluSlope struct{}

func (geluSlope) shape(in []*node) shape  { return sameShape(in, 2) }
func (geluSlope) forward(n *node, s span) { kernel.GELUSlope(n.parts(s)) }
