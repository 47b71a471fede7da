package ad

import (
	"math"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

const (
	// rowBlock rows go through all the layers while they are in the cache.
	rowBlock = 256
	// Above this many weights, reading them takes much of the time. Threads then
	// split the weights, not the batch.
	uncachedWeights = 1 << 19
	// minSparseWeights is the smallest layer in which skipping a row repays copying another.
	minSparseWeights = 1 << 12
)

// MatMul returns the matrix product of x and weights of a fixed shape. Adding a
// bias to it, and then ReLU or Tanh, costs no further pass over the result.
func MatMul(x, weights Value) Value { return apply(dense{}, x, weights) }

type dense struct{ fused }

func (dense) with(act activation) affine { return dense{fused{act}} }

func (dense) shape(in []*node) shape {
	checkWeights(in)
	require(in[0].cols == in[1].rows, "%v cannot be multiplied by %v", in[0].shape, in[1].shape)
	return in[0].withCols(in[1].cols)
}

func (dense) plan(n *node) work { return productWork(n, n.in[0].cols) }

// productWork is the work of a product with the weights in[1], each of whose sums has that depth.
func productWork(n *node, depth int) work {
	w := work{block: rowBlock, owner: n.in[1].params}.costing(n, n.size()*depth)
	if splitsWeights(n, depth) {
		w.units, w.grain = n.cols, 16
	}
	return w
}

func splitsWeights(n *node, depth int) bool { return n.cols*depth > uncachedWeights && n.cols >= 256 }

func (op dense) forward(n *node, s span) {
	x, w, bias, act := n.in[0], n.in[1], n.bias(), kernel.Activation(op.Activation)
	if !splitsWeights(n, x.cols) {
		// An actor spends a tenth of its time here if these views go through calls.
		rows, first := (s.hi-s.lo)*n.rows, s.lo*n.rows
		kernel.Mul(kernel.Matrix{Rows: rows, Cols: n.cols, Stride: n.cols, Data: n.data[first*n.cols:]},
			kernel.Matrix{Rows: rows, Cols: x.cols, Stride: x.cols, Data: x.data[first*x.cols:]},
			kernel.Matrix{Rows: w.rows, Cols: w.cols, Stride: w.cols, Data: w.data}, bias, act)
		return
	}
	if bias != nil {
		bias = bias[s.lo:]
	}
	kernel.Mul(n.whole().ColRange(s.lo, s.hi), x.whole(), w.whole().ColRange(s.lo, s.hi), bias, act)
}

func (dense) inputGradient(n *node, delta Value) Value {
	return apply(denseInputGradient{to: n.in[0].cols, live: liveRows(delta.node)}, delta, n.input(1))
}

func (dense) weightGradient(n *node, delta Value) Value {
	return apply(denseWeightGradient{}, n.input(0), delta)
}

// denseInputGradient is some columns of delta·Wᵀ, times a slope if act is set.
type denseInputGradient struct {
	from, to int
	act      activation
	// live, if set, is a column that is 0 in rows where delta is. In SAC's actor
	// loss each critic has a gradient in only half of the rows.
	live *node
}

// liveRows returns the single column from which a gradient has been carried back, if there is one.
func liveRows(delta *node) *node {
	switch op := delta.op.(type) {
	case denseInputGradient:
		return op.live
	case slope, eluSlope:
		return liveRows(delta.in[0])
	}
	if delta.shape == batchOf(1) {
		return delta
	}
	return nil
}

func (op denseInputGradient) shape(in []*node) shape { return in[0].withCols(op.to - op.from) }

func (op denseInputGradient) withSlope(act activation) (primitive, bool) {
	return denseInputGradient{op.from, op.to, act, op.live}, op.act == none
}

func (op denseInputGradient) plan(n *node) work {
	w := productWork(n, n.in[0].cols)
	if op.sparse(n) {
		w.scratch = rowBlock * (n.in[0].cols + n.cols)
	}
	return w
}

func (op denseInputGradient) sparse(n *node) bool {
	return op.live != nil && n.cols*n.in[0].cols >= minSparseWeights && !splitsWeights(n, n.in[0].cols)
}

func (op denseInputGradient) forward(n *node, s span) {
	delta, act := n.in[0], kernel.Activation(op.act)
	weights := n.in[1].whole().RowRange(op.from, op.to)
	y := n.in[len(n.in)-1]
	if op.act == none {
		y = n // unread, but of the right shape
	}
	switch {
	case splitsWeights(n, delta.cols):
		kernel.MulTransB(n.whole().ColRange(s.lo, s.hi), delta.whole(), weights.RowRange(s.lo, s.hi), y.whole().ColRange(s.lo, s.hi), act)
	case op.sparse(n):
		op.forwardLiveRows(n, s, weights, y)
	case n.cols <= 4 && op.act == none:
		kernel.DotRows(n.matrix(s), delta.matrix(s), weights)
	default:
		kernel.MulTransB(n.matrix(s), delta.matrix(s), weights, y.matrix(s), act)
	}
}

// forwardLiveRows multiplies only the rows that have a gradient, if enough have none to repay packing them.
func (op denseInputGradient) forwardLiveRows(n *node, s span, weights kernel.Matrix, y *node) {
	var live [rowBlock + 1]int32
	rows := 0
	for i, x := range op.live.part(s) {
		live[rows] = int32(i)
		rows += int(min(math.Float32bits(x)<<1, 1)) // a branch would be mispredicted half the time
	}
	dst, delta, act := n.matrix(s), n.in[0].matrix(s), kernel.Activation(op.act)
	if rows > dst.Rows*3/4 {
		kernel.MulTransB(dst, delta, weights, y.matrix(s), act)
		return
	}
	packedDelta, packed := kernel.Dense(rows, delta.Cols, s.scratch), kernel.Dense(rows, n.cols, s.scratch[rows*delta.Cols:])
	for i, row := range live[:rows] {
		copy(floats.Row(packedDelta.Data, i, delta.Cols), floats.Row(delta.Data, int(row), delta.Cols))
	}
	kernel.MulTransB(packed, packedDelta, weights, kernel.Matrix{}, kernel.Identity)
	clear(dst.Data)
	for i, row := range live[:rows] {
		copy(floats.Row(dst.Data, int(row), n.cols), floats.Row(packed.Data, i, n.cols))
	}
	kernel.MulSlope(dst.Data, y.part(s), act)
}

// denseWeightGradient is xᵀ·delta. Threads split the rows of the result, so no sum is ever split.
type denseWeightGradient struct{}

func (denseWeightGradient) shape(in []*node) shape { return shape{rows: in[0].cols, cols: in[1].cols} }

func (denseWeightGradient) plan(n *node) work {
	return work{block: rowBlock, units: n.rows, grain: 2, owner: n.params}.costing(n.in[0], n.in[0].rows*n.size())
}

func (denseWeightGradient) forward(n *node, s span) {
	kernel.MulTransA(n.whole().RowRange(s.lo, s.hi), n.in[0].whole().ColRange(s.lo, s.hi), n.in[1].whole())
}

func (denseWeightGradient) accumulate(n *node, s span) {
	if s.lo == 0 {
		kernel.MulTransA(n.whole(), n.in[0].matrix(s), n.in[1].matrix(s))
	} else {
		kernel.MulAddTransA(n.whole(), n.in[0].matrix(s), n.in[1].matrix(s))
	}
}
