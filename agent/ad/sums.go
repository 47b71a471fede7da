package ad

import "github.com/gymbridge/gymbridge/internal/compute/kernel"

// Sum returns the sum of all the elements.
func Sum(x Value) Value {
	// The squared norm of a gradient is too long to square first.
	if _, ok := x.op.(mul); ok && !x.batch && !x.in[0].overwritten() && !x.in[1].overwritten() {
		if _, isGradient := x.in[0].op.(memory); isGradient && x.in[0] == x.in[1] && x.size() >= 4*squaresChunk {
			return apply(sum{}, apply(chunkSquares{}, x.input(0)))
		}
		return apply(dot{}, x.inputs()...)
	}
	return apply(sum{}, x)
}

// Mean returns the mean of all the elements.
func Mean(x Value) Value { return apply(sum{Mean: true}, x) }

// MSE returns the mean squared error. It repeats neither operand to fit the
// other, since in a loss that is nearly always a mistake.
func MSE(prediction, target Value) Value {
	require(prediction.shape == target.shape, "the shapes [%v %v] do not agree", prediction, target)
	return Mean(Square(Sub(prediction, target)))
}

type sum struct {
	linear
	Mean bool `json:"mean"`
}

func (sum) shape(in []*node) shape {
	arity(in, 1, 1)
	return scalar
}

func (op sum) forward(n *node, _ span) {
	var a, b, c, d float64 // four sums, so that none waits for another
	x := n.in[0].data
	for ; len(x) >= 4; x = x[4:] {
		a, b, c, d = a+float64(x[0]), b+float64(x[1]), c+float64(x[2]), d+float64(x[3])
	}
	for _, v := range x {
		a += float64(v)
	}
	if a += b + c + d; op.Mean {
		a /= float64(len(n.in[0].data))
	}
	n.data[0] = float32(a)
}

func (op sum) backward(n *node, dy Value, _ int) Value {
	if x := n.input(0); op.Mean {
		dy = Div(dy, Mul(Rows(x), x.cols))
	}
	return expand(dy, n.in[0].shape)
}

type dot struct{}

func (dot) shape(in []*node) shape {
	sameShape(in, 2)
	return scalar
}

func (dot) forward(n *node, _ span)                 { n.data[0] = kernel.Dot(n.in[0].data, n.in[1].data) }
func (dot) backward(n *node, dy Value, i int) Value { return Mul(dy, n.input(1-i)) }
func (dot) tangent(n *node, dx []Value) Value {
	return Add(Sum(Mul(orZeros(dx[0], n.in[0]), n.input(1))), Sum(Mul(n.input(0), orZeros(dx[1], n.in[1]))))
}

// chunkSquares is the squared norm of each chunk of a gradient, so that threads can share a long one.
type chunkSquares struct{}

const squaresChunk = 1 << 16

func (chunkSquares) shape(in []*node) shape {
	return shape{rows: 1, cols: (in[0].size() + squaresChunk - 1) / squaresChunk}
}

func (chunkSquares) plan(n *node) work {
	return work{fixed: 2 * elementCost * n.in[0].size(), units: n.cols, grain: 1}
}

func (chunkSquares) forward(n *node, s span) {
	for i, x := s.lo, n.in[0].data; i < s.hi; i++ {
		chunk := x[i*squaresChunk : min(len(x), (i+1)*squaresChunk)]
		n.data[i] = kernel.Dot(chunk, chunk)
	}
}

// Rows returns the number of rows that x has in a run.
func Rows(x Value) Value { return x.g.apply(rowCount{x.batch, x.rows}) }

type rowCount struct {
	Batch bool `json:"batch"`
	Rows  int  `json:"rows"`
}

func (rowCount) shape([]*node) shape { return scalar }

func (op rowCount) forward(n *node, _ span) {
	if n.data[0] = float32(op.Rows); op.Batch {
		n.data[0] *= float32(n.g.samples)
	}
}

// RowSum returns a column with the sum of each row.
func RowSum(x Value) Value {
	switch {
	case x.cols == 1:
		return x
	case x.cols >= wideRow:
		return MatMul(x, x.g.filled(1, shape{rows: x.cols, cols: 1}))
	}
	return apply(rowSum{}, x)
}

type rowSum struct{ linear }

func (rowSum) shape(in []*node) shape { return sameShape(in, 1).withCols(1) }

func (rowSum) forward(n *node, s span) { kernel.RowSums(n.part(s), n.in[0].part(s)) }

func (rowSum) backward(n *node, dy Value, _ int) Value { return expand(dy, n.in[0].shape) }

// ColumnMean returns one fixed row with the mean of each column.
func ColumnMean(x Value) Value { return Div(columnSums(x), Rows(x)) }

func columnSums(x Value) Value { return apply(columnSum{}, x) }

type columnSum struct{ linear }

func (columnSum) shape(in []*node) shape { return shape{rows: 1, cols: in[0].cols} }

func (columnSum) plan(n *node) work {
	return work{units: n.cols, grain: 16}.costing(n.in[0], elementCost*n.in[0].size())
}

func (columnSum) forward(n *node, s span) {
	kernel.SumRows(n.data[s.lo:s.hi], n.in[0].whole().ColRange(s.lo, s.hi))
}

func (columnSum) accumulate(n *node, s span) {
	if s.lo == 0 {
		clear(n.data)
	}
	kernel.AddRows(n.data, n.in[0].matrix(s))
}

func (columnSum) backward(n *node, dy Value, _ int) Value { return expand(dy, n.in[0].shape) }
