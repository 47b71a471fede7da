package ad

import (
	"cmp"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// wideRow is the width from which a kernel call for each row beats a plain loop.
const wideRow = 16

// jointShape returns the shape that all the operands can be repeated to.
func jointShape(operands ...Value) shape {
	s := scalar
	for _, x := range operands {
		s = shape{s.batch || x.batch, max(s.rows, x.rows), max(s.cols, x.cols), cmp.Or(s.set, x.set)}
	}
	for _, x := range operands {
		require(x.repeatsTo(s), "the shapes %v do not agree", operands)
	}
	return s
}

func (s shape) repeatsTo(to shape) bool {
	return (s.cols == to.cols || s.cols == 1) && (s.sameRows(to) || !s.batch && s.rows == 1)
}

func expand(x Value, s shape) Value {
	if x.shape == s {
		return x
	}
	return apply(broadcast{Batch: s.batch, Rows: s.rows, Cols: s.cols, set: s.set}, x)
}

// broadcast repeats a number, a fixed row or a column.
type broadcast struct {
	linear
	Batch bool `json:"batch"`
	Rows  int  `json:"rows"`
	Cols  int  `json:"cols"`
	set   *node
}

func (op broadcast) shape(in []*node) shape {
	arity(in, 1, 1)
	s := shape{op.Batch, op.Rows, op.Cols, op.set}
	require(in[0].repeatsTo(s), "%v cannot be repeated to %v", in[0].shape, s)
	return s
}

func (broadcast) forward(n *node, s span) {
	switch dst, x := n.part(s), n.in[0]; {
	case x.shape == scalar:
		kernel.Fill(dst, x.data[0])
	case !x.sameRows(n.shape):
		for done := copy(dst, x.data); done < len(dst); {
			done += copy(dst[done:], dst[:done])
		}
	case x.cols == n.cols:
		copy(dst, x.part(s))
	default:
		kernel.Spread(dst, x.part(s))
	}
}

func (broadcast) backward(n *node, dy Value, _ int) Value {
	switch x := n.in[0]; {
	case x.shape == n.shape:
		return dy
	case x.shape == scalar:
		return Sum(dy)
	case x.sameRows(n.shape):
		return RowSum(dy)
	}
	return columnSums(dy)
}

// Reshape lays the elements of x out in rows of another width. Each sample of
// a batch must fill whole rows, so that it may have several: one for each
// action's distribution, say.
func Reshape(x Value, cols int) Value {
	if x.cols == cols {
		return x
	}
	require(cols > 0, "%v does not fill rows of %d", x, cols)
	return apply(reshape{Cols: cols}, x)
}

// reshape makes rows of Cols elements, or one row of each sample if that is 0.
type reshape struct {
	linear
	Cols int `json:"cols,omitempty"`
}

func (reshape) isView() {}

func (op reshape) shape(in []*node) shape {
	arity(in, 1, 1)
	cols := cmp.Or(op.Cols, in[0].size())
	require(cols > 0 && in[0].size()%cols == 0, "%v does not fill rows of %d", in[0].shape, cols)
	return in[0].withRows(in[0].size() / cols).withCols(cols)
}

func (reshape) backward(n *node, dy Value, _ int) Value { return Reshape(dy, n.in[0].cols) }

// Columns returns columns from to to-1 of x.
func Columns(x Value, from, to int) Value {
	op := columns{From: from, To: to}
	if op.shape([]*node{x.node}) == x.shape {
		return x
	}
	// Where it can, this takes the columns earlier, so that the rest are never computed.
	switch source := x.op.(type) {
	case concat:
		var parts []Value
		for _, part := range x.inputs() {
			if lo, hi := max(from, 0), min(to, part.cols); lo < hi {
				parts = append(parts, Columns(part, lo, hi))
			}
			from, to = from-part.cols, to-part.cols
		}
		return Concat(parts...)
	case denseInputGradient:
		if isInputGradient(x.node) {
			source.from, source.to = source.from+from, source.from+to
			return apply(source, x.inputs()...)
		}
	case add:
		if isInputGradient(x.node) {
			return Add(Columns(x.input(0), from, to), Columns(x.input(1), from, to))
		}
	}
	return apply(op, x)
}

// isInputGradient reports whether n is a sum of dense layers' gradients for their input.
func isInputGradient(n *node) bool {
	switch op := n.op.(type) {
	case denseInputGradient:
		return op.act == none && !n.in[1].overwritten()
	case add:
		return isInputGradient(n.in[1]) && isInputGradient(n.in[0])
	}
	return false
}

type columns struct {
	linear
	From int `json:"from"`
	To   int `json:"to"`
}

func (op columns) shape(in []*node) shape {
	arity(in, 1, 1)
	require(0 <= op.From && op.From < op.To && op.To <= in[0].cols, "%v has no columns from %d up to %d", in[0].shape, op.From, op.To)
	return in[0].withCols(op.To - op.From)
}

func (op columns) forward(n *node, s span) {
	kernel.Copy(n.matrix(s), n.in[0].matrix(s).ColRange(op.From, op.To))
}

func (op columns) backward(n *node, dy Value, _ int) Value {
	parts := []Value{dy}
	if op.From > 0 {
		parts = []Value{n.g.filled(0, n.withCols(op.From)), dy}
	}
	if after := n.in[0].cols - op.To; after > 0 {
		parts = append(parts, n.g.filled(0, n.withCols(after)))
	}
	return Concat(parts...)
}

// Concat lays the rows of its arguments side by side.
func Concat(parts ...Value) Value {
	require(len(parts) > 0, "it needs something to join")
	if len(parts) == 1 {
		return parts[0]
	}
	tallest := parts[0].shape
	for _, part := range parts {
		if !tallest.batch && tallest.rows == 1 {
			tallest = part.shape
		}
	}
	expanded := make([]Value, len(parts))
	for i, part := range parts {
		require(part.repeatsTo(tallest.withCols(part.cols)), "the shapes %v have different rows", parts)
		expanded[i] = expand(part, tallest.withCols(part.cols))
	}
	return apply(concat{}, expanded...)
}

type concat struct{ linear }

func (concat) shape(in []*node) shape {
	arity(in, 1, maxSize)
	cols := 0
	for _, x := range in {
		require(x.sameRows(in[0].shape), "%v and %v have different rows", in[0].shape, x.shape)
		cols += x.cols
	}
	return in[0].withCols(cols)
}

func (concat) forward(n *node, s span) {
	dst, from := n.matrix(s), 0
	for _, x := range n.in {
		kernel.Copy(dst.ColRange(from, from+x.cols), x.matrix(s))
		from += x.cols
	}
}

func (concat) backward(n *node, dy Value, i int) Value {
	from := 0
	for _, x := range n.in[:i] {
		from += x.cols
	}
	return Columns(dy, from, from+n.in[i].cols)
}
