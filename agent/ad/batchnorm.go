package ad

import (
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// ColumnMoments returns fixed rows with the mean and the variance of each
// column. To derivatives they are constants.
func ColumnMoments(x Value) (mean, variance Value) {
	x = Detach(x)
	mean = ColumnMean(x)
	return mean, Div(apply(centredSums{}, x, mean), Rows(x))
}

// StandardizeColumns is batch norm in training: (x - mean)/√(variance + eps)·gain + bias,
// for fixed rows of gains and biases. Its derivatives include those of the moments.
// It makes a few passes over the batch, where the same formula would make dozens.
func StandardizeColumns(x, gain, bias Value, eps float64) Value {
	require(eps > 0, "eps must be above 0, not %g", eps)
	mean, variance := ColumnMoments(x)
	invStd := Div(1, Sqrt(Add(variance, eps)))
	return apply(standardizeColumns{}, x, Mul(gain, invStd), bias, mean, invStd)
}

// standardizeColumns is (x - mean)·factor + bias. Its inputs are x, the factor, the
// bias, and then x's mean and 1 over its deviation, of which the factor is a multiple.
type standardizeColumns struct{}

func (standardizeColumns) shape(in []*node) shape {
	arity(in, 5, 5)
	for _, row := range in[1:] {
		require(row.shape == shape{rows: 1, cols: in[0].cols}, "%v needs a gain and a bias of 1×%d, not %v", in[0].shape, in[0].cols, row.shape)
	}
	return in[0].shape
}

func (standardizeColumns) forward(n *node, s span) {
	dst, x := n.part(s), n.in[0].part(s)
	for i := range len(dst) / n.cols {
		row := floats.Row(dst, i, n.cols)
		kernel.Sub(row, floats.Row(x, i, n.cols), n.in[3].data)
		kernel.ScaleShift(row, row, n.in[1].data, n.in[2].data, kernel.Identity)
	}
}

func (standardizeColumns) backward(n *node, dy Value, i int) Value {
	x, factor, mean, invStd := n.input(0), n.input(1), n.input(3), n.input(4)
	switch i {
	case 0: // factor·(dy - mean(dy) - x̂·mean(dy·x̂)), for the standardised x̂
		perRow := Neg(Div(factor, Rows(x)))
		ofCentred := Mul(Mul(perRow, Square(invStd)), apply(centredSums{}, x, mean, dy))
		return apply(standardizeColumnsGradient{}, dy, x, mean, factor, ofCentred, Mul(perRow, columnSums(dy)))
	case 1:
		return apply(centredSums{}, x, mean, dy)
	case 2:
		return columnSums(dy)
	}
	return Value{}
}

// tangent uses that the Jacobian for x is symmetric.
func (op standardizeColumns) tangent(n *node, dx []Value) Value {
	dy := apply(op, n.input(0), orZeros(dx[1], n.in[1]), orZeros(dx[2], n.in[2]), n.input(3), n.input(4))
	if dx[0].node != nil {
		dy = Add(dy, op.backward(n, dx[0], 0))
	}
	return dy
}

// standardizeColumnsGradient is dy·a + (x - mean)·b + c, times a slope if act is
// set. Its inputs are dy, x, and the rows mean, a, b and c.
type standardizeColumnsGradient struct{ act activation }

func (standardizeColumnsGradient) shape(in []*node) shape { return in[0].shape }

func (op standardizeColumnsGradient) withSlope(act activation) (primitive, bool) {
	return standardizeColumnsGradient{act}, op.act == none
}

func (standardizeColumnsGradient) plan(n *node) work {
	return work{scratch: n.cols}.costing(n, 3*elementCost*n.size())
}

func (op standardizeColumnsGradient) forward(n *node, s span) {
	dst, dy, x := n.parts(s)
	rest := s.scratch[:n.cols]
	for i := range len(dst) / n.cols {
		row := floats.Row(dst, i, n.cols)
		kernel.Sub(rest, floats.Row(x, i, n.cols), n.in[2].data)
		kernel.ScaleShift(rest, rest, n.in[4].data, n.in[5].data, kernel.Identity)
		kernel.ScaleShift(row, floats.Row(dy, i, n.cols), n.in[3].data, rest, kernel.Identity)
		if op.act != none {
			kernel.MulSlope(row, floats.Row(n.in[6].part(s), i, n.cols), kernel.Activation(op.act))
		}
	}
}

// centredSums is the sum down each column of (x - mean)·y. Its inputs are x, the
// row mean, and y, without which it sums (x - mean)².
type centredSums struct{}

func (centredSums) shape(in []*node) shape {
	require(in[1].shape == shape{rows: 1, cols: in[0].cols} && (len(in) < 3 || in[2].shape == in[0].shape), "its inputs do not fit %v", in[0].shape)
	return in[1].shape
}

func (centredSums) plan(n *node) work {
	return work{units: n.cols, grain: 16, scratch: n.cols}.costing(n.in[0], 2*elementCost*n.in[0].size())
}

func (centredSums) forward(n *node, s span) {
	sums, mean, centred := n.data[s.lo:s.hi], n.in[1].data[s.lo:s.hi], s.scratch[:s.hi-s.lo]
	clear(sums)
	for at, x := s.lo, n.in[0].data; at < len(x); at += n.cols {
		kernel.Sub(centred, x[at:][:len(sums)], mean)
		y := centred
		if len(n.in) > 2 {
			y = n.in[2].data[at:][:len(sums)]
		}
		kernel.ScaleShift(sums, centred, y, sums, kernel.Identity)
	}
}
