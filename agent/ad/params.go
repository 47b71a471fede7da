package ad

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// Params are the parameters of one network, as a flat vector. A plan works on
// different Params side by side, each on a thread of its own.
type Params struct {
	Values []float32
	// Grads receives the gradient from [Backward]. It may be nil until then.
	Grads []float32
}

// NewParams returns Params on values, with room for their gradient.
func NewParams(values []float32) *Params { return &Params{values, make([]float32, len(values))} }

// Param returns the matrix of parameters that starts at offset. It has the
// values that they hold at this point in the traced function.
func (g *Graph) Param(p *Params, offset, rows, cols int) Value {
	size := product(rows, cols)
	require(0 <= offset && offset <= len(p.Values)-size, "%d×%d parameters from %d on do not fit among %d", rows, cols, offset, len(p.Values))
	return g.borrow(param{offset, rows, cols}, p, p.Values[offset:][:size])
}

// Gradient returns, as one row, what the last [Backward] has put in p.Grads.
func (g *Graph) Gradient(p *Params) Value { return g.borrow(memory{1, len(p.Grads)}, p, p.Grads) }

// param is a trainable tensor, and memory any other matrix that the plan does not own.
type (
	param  struct{ offset, rows, cols int }
	memory struct{ rows, cols int }
)

func (op param) shape([]*node) shape  { return shape{rows: op.rows, cols: op.cols} }
func (op memory) shape([]*node) shape { return shape{rows: op.rows, cols: op.cols} }

func (g *Graph) borrow(op primitive, p *Params, data []float32) Value {
	n := g.add(op, nil)
	n.data, n.params = data, p
	return Value{n}
}

// Assign overwrites a [Graph.Param] with x, as a running statistic needs.
func Assign(dst, x Value) { assign(duplicate{}, 0, dst, x) }

// assign writes the result of op to a parameter. A stored function holds only the tau of a blend.
func assign(op primitive, tau float64, dst, x Value) {
	_, isParam := dst.maker.op.(param)
	_, isStored := dst.maker.op.(tensor)
	require((isParam || isStored) && dst.shape == x.shape, "it needs a parameter and a value of its shape, not %v and %v", dst, x)
	in := x.g.operands([]Value{x})
	if isStored {
		op, in = assignment{tau}, []*node{dst.node, x.node}
	}
	x.g.write(x.g.add(op, in), dst.params, dst.data)
}

type duplicate struct{}

func (duplicate) shape(in []*node) shape  { return in[0].shape }
func (duplicate) forward(n *node, _ span) { copy(n.data, n.in[0].data) }

// Blend moves a [Graph.Param] the share tau of the way to x, as a target network needs.
func Blend(dst, x Value, tau float64) {
	require(0 < tau && tau <= 1, "tau must be in (0, 1], not %g", tau)
	assign(blend{float32(tau)}, tau, dst, x)
}

type blend struct{ tau float32 }

func (blend) shape(in []*node) shape { return in[0].shape }

// A target network follows its source on the thread that has just updated that.
func (blend) plan(n *node) work { return updateWork(n, cmp.Or(n.in[0].params, n.params)) }

func (op blend) forward(n *node, s span) {
	if dst, x := n.data[s.lo:s.hi], n.in[0].data[s.lo:s.hi]; op.tau == 1 {
		copy(dst, x)
	} else {
		kernel.Polyak(dst, x, op.tau)
	}
}

// Modify makes the plan call change, at this point in the traced function, on
// ranges that together cover p.Values. Calls may overlap in time. Change may
// write that range of p.Values, and read the memory behind the given values.
// A GPU waits while the CPU does that.
func (g *Graph) Modify(p *Params, change func(lo, hi int), reads ...Value) {
	g.write(g.add(&modify{p, change}, g.operands(reads)), p, p.Values)
}

type modify struct {
	params *Params
	change func(lo, hi int)
}

func (op *modify) shape([]*node) shape     { return shape{rows: 1, cols: len(op.params.Values)} }
func (op *modify) forward(_ *node, s span) { op.change(s.lo, s.hi) }

func (op *modify) plan(n *node) work {
	if i := slices.IndexFunc(n.in, func(x *node) bool { return x.params != nil }); i >= 0 {
		return updateWork(n, n.in[i].params) // that thread has them in its cache
	}
	return updateWork(n, op.params)
}

// updateWork is that of changing each of some parameters.
func updateWork(n *node, owner *Params) work {
	const adamCost = 24
	return work{fixed: adamCost * n.size(), units: n.size(), grain: 16, owner: owner}
}

// write makes n's result land in memory that belongs to p.
func (g *Graph) write(n *node, p *Params, data []float32) {
	delete(g.known, identify(n.op, n.in))
	n.data, n.params = data, p
	g.roots, g.writes = append(g.roots, n), append(g.writes, n)
}

// overwritten reports whether n's memory has been written since n was traced.
func (n *node) overwritten() bool { return n.overwrittenBy(n.g.writes) }

func (n *node) overwrittenBy(writes []*node) bool {
	return n.params != nil && slices.ContainsFunc(writes, func(w *node) bool { return w.id > n.maker.id && w.overlaps(n.buffer) })
}

func (b *buffer) overlaps(o *buffer) bool {
	start := func(b *buffer) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b.data))) / 4 }
	return b.params != nil && b.params == o.params && start(b) < start(o)+uintptr(len(o.data)) && start(o) < start(b)+uintptr(len(b.data))
}
