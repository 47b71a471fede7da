package ad

import (
	"math"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// pickedDense is a PickBlock of a dense layer, which computes only the block
// that each row picks: one action's distribution, say. It and its gradients
// group the rows by block, and multiply each group with that block's weights.
// Its inputs are x, the weights, the bias and the indices.
type pickedDense struct{ width int }

func (op pickedDense) shape(in []*node) shape { return in[0].withCols(op.width) }

func (op pickedDense) plan(n *node) work { return pickedWork(n.in[1], op.width) }

func pickedWork(weights *node, width int) work {
	return work{perSample: weights.rows * width, block: rowBlock, scratch: rowBlock * (weights.rows + width), owner: weights.params}
}

func (op pickedDense) forward(n *node, s span) {
	dst, indices := n.matrix(s), n.in[3].part(s)
	kernel.Fill(dst.Data, float32(math.NaN()))
	for lo := 0; lo < n.in[1].cols; lo += op.width {
		block := float32(lo / op.width)
		x := packPicked(s.scratch, n.in[0].matrix(s), indices, block)
		y := kernel.Dense(x.Rows, op.width, s.scratch[len(x.Data):])
		kernel.Mul(y, x, n.in[1].whole().ColRange(lo, lo+op.width), n.in[2].data[lo:], kernel.Identity)
		unpackPicked(dst, y, indices, block)
	}
}

// picks reports whether an index names a block, as it does for Pick.
func picks(index, block float32) bool { return block <= index && index < block+1 }

// packPicked copies to scratch the rows that pick a block.
func packPicked(scratch []float32, x kernel.Matrix, indices []float32, block float32) kernel.Matrix {
	rows := 0
	for i, index := range indices {
		if picks(index, block) {
			copy(scratch[rows*x.Cols:], x.Data[i*x.Stride:][:x.Cols])
			rows++
		}
	}
	return kernel.Dense(rows, x.Cols, scratch)
}

func unpackPicked(dst, packed kernel.Matrix, indices []float32, block float32) {
	for i, index := range indices {
		if picks(index, block) {
			packed.Data = packed.Data[copy(dst.Data[i*dst.Cols:][:dst.Cols], packed.Data):]
		}
	}
}

func (op pickedDense) backward(n *node, dy Value, i int) Value {
	x, weights, index := n.input(0), n.input(1), n.input(3)
	switch i {
	case 0:
		return apply(pickedInputGradient{}, dy, weights, index)
	case 1:
		return apply(pickedWeightGradient{weights.cols}, x, dy, index)
	case 2: // a bias is the weights of an input that is always 1
		return apply(pickedWeightGradient{weights.cols}, n.g.filled(1, index.shape), dy, index)
	}
	return Value{}
}

func (op pickedDense) tangent(n *node, dx []Value) Value {
	all := apply(dense{}, n.inputs()[:3]...)
	return apply(pick{op.width}, orZeros(dense{}.tangent(all.node, dx[:3]), all.node), n.input(3))
}

// pickedInputGradient takes the gradient, the weights and the indices.
type pickedInputGradient struct{ act activation }

func (pickedInputGradient) shape(in []*node) shape { return in[0].withCols(in[1].rows) }
func (pickedInputGradient) plan(n *node) work      { return pickedWork(n.in[1], n.in[0].cols) }

func (op pickedInputGradient) withSlope(act activation) (primitive, bool) {
	return pickedInputGradient{act}, op.act == none
}

func (op pickedInputGradient) forward(n *node, s span) {
	dst, indices, width := n.matrix(s), n.in[2].part(s), n.in[0].cols
	clear(dst.Data)
	for lo := 0; lo < n.in[1].cols; lo += width {
		block := float32(lo / width)
		dy := packPicked(s.scratch, n.in[0].matrix(s), indices, block)
		dx := kernel.Dense(dy.Rows, n.cols, s.scratch[len(dy.Data):])
		kernel.MulTransB(dx, dy, n.in[1].whole().ColRange(lo, lo+width), kernel.Matrix{}, kernel.Identity)
		unpackPicked(dst, dx, indices, block)
	}
	if op.act != none {
		kernel.MulSlope(dst.Data, n.in[3].part(s), kernel.Activation(op.act))
	}
}

// pickedWeightGradient takes x, the gradient and the indices. Threads split the blocks.
type pickedWeightGradient struct{ cols int }

func (op pickedWeightGradient) shape(in []*node) shape { return shape{rows: in[0].cols, cols: op.cols} }

func (op pickedWeightGradient) plan(n *node) work {
	width := n.in[1].cols
	return work{perSample: n.rows * width, units: op.cols / width, grain: 1, scratchPerSample: n.rows + width, owner: n.params}
}

func (pickedWeightGradient) forward(n *node, s span) {
	indices, width := n.in[2].data, n.in[1].cols
	for block := s.lo; block < s.hi; block++ {
		x := packPicked(s.scratch, n.in[0].whole(), indices, float32(block))
		dy := packPicked(s.scratch[len(x.Data):], n.in[1].whole(), indices, float32(block))
		kernel.MulTransA(n.whole().ColRange(block*width, (block+1)*width), x, dy)
	}
}
