package ad

import (
	"math"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// ArgMax returns a column with the index of the first largest element of each row.
func ArgMax(x Value) Value { return apply(argMax{}, x) }

type argMax struct{}

func (argMax) shape(in []*node) shape { return sameShape(in, 1).withCols(1) }
func (argMax) isOpaque()              {}

func (argMax) forward(n *node, s span) {
	dst, x := n.part(s), n.in[0].part(s)
	for i := range dst {
		dst[i] = float32(floats.ArgMax(floats.Row(x, i, n.in[0].cols), nil))
	}
}

// Pick returns the element of each row that a column of indices names, as in
// Q(s, a). An index that is out of range gives NaN.
func Pick(x, index Value) Value { return PickBlock(x, index, 1) }

// PickBlock is like [Pick] for rows that are made of blocks of that width.
func PickBlock(x, index Value, width int) Value {
	op := pick{width}
	op.shape(x.g.operands([]Value{x, index}))
	if _, ok := x.fusable(); ok && !x.g.storing && width >= wideRow && x.shape == batchOf(x.cols) && x.op == (dense{}) && len(x.in) == 3 {
		return apply(pickedDense{width}, append(x.inputs(), index)...)
	}
	return apply(op, x, index)
}

type pick struct {
	Width int `json:"width"`
}

func (op pick) shape(in []*node) shape {
	arity(in, 2, 2)
	require(in[1].shape == in[0].withCols(1), "%v needs indices of %v, not %v", in[0].shape, in[0].withCols(1), in[1].shape)
	require(op.Width > 0 && in[0].cols%op.Width == 0, "%v is not made of blocks of %d", in[0].shape, op.Width)
	return in[0].withCols(op.Width)
}

func (op pick) forward(n *node, s span) {
	dst, x, cols := n.part(s), n.in[0].part(s), n.in[0].cols
	kernel.Fill(dst, float32(math.NaN()))
	indices, blocks := n.in[1].part(s), float32(cols/op.Width)
	if op.Width == 1 { // a loop without calls keeps its variables in registers
		for i, index := range indices {
			if 0 <= index && index < blocks {
				dst[i] = x[i*cols+int(index)]
			}
		}
		return
	}
	for i, index := range indices {
		if 0 <= index && index < blocks {
			copy(floats.Row(dst, i, op.Width), x[i*cols+int(index)*op.Width:])
		}
	}
}

func (op pick) backward(n *node, dy Value, i int) Value {
	if i > 0 {
		return Value{}
	}
	return apply(scatter{n.in[0].cols}, dy, n.input(1))
}

func (op pick) tangent(n *node, dx []Value) Value {
	return apply(op, orZeros(dx[0], n.in[0]), n.input(1))
}

// scatter undoes a pick, into rows of zeros.
type scatter struct {
	Cols int `json:"cols"`
}

func (op scatter) shape(in []*node) shape {
	arity(in, 2, 2)
	s := in[0].withCols(op.Cols)
	pick{in[0].cols}.shape([]*node{{shape: s}, in[1]})
	return s
}

func (op scatter) forward(n *node, s span) {
	dst, x, width := n.part(s), n.in[0].part(s), n.in[0].cols
	clear(dst)
	indices, blocks := n.in[1].part(s), float32(op.Cols/width)
	if width == 1 {
		for i, index := range indices {
			if 0 <= index && index < blocks {
				dst[i*op.Cols+int(index)] = x[i]
			}
		}
		return
	}
	for i, index := range indices {
		if 0 <= index && index < blocks {
			copy(dst[i*op.Cols+int(index)*width:], floats.Row(x, i, width))
		}
	}
}

func (scatter) backward(n *node, dy Value, i int) Value {
	if i > 0 {
		return Value{}
	}
	return PickBlock(dy, n.input(1), n.in[0].cols)
}

func (op scatter) tangent(n *node, dx []Value) Value {
	return apply(op, orZeros(dx[0], n.in[0]), n.input(1))
}
