package ad

import (
	"cmp"
	"math"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// attention is softmax(Scale·q·kᵀ)·v for each head. Its inputs are q, k, v, and optionally the
// column that says which keys are present. Each run of Queries rows attends to a run of Keys
// rows; 0 means a whole sample's. Only a stored function has it: a plan has what it lowers to.
type attention struct {
	Queries int     `json:"queries,omitempty"`
	Keys    int     `json:"keys,omitempty"`
	Heads   int     `json:"heads"`
	Scale   float32 `json:"scale"`
}

// counted returns op with its runs' lengths filled in.
func (op attention) counted(in []*node) attention {
	op.Queries, op.Keys = cmp.Or(op.Queries, in[0].unpacked().rows), cmp.Or(op.Keys, in[1].unpacked().rows)
	return op
}

func (op attention) shape(in []*node) shape {
	arity(in, 3, 4)
	op = op.counted(in)
	q, k, v := in[0].unpacked(), in[1].unpacked(), in[2].unpacked()
	require(op.Scale > 0 && op.Scale <= math.MaxFloat32, "its scale must be above 0, not %g", op.Scale)
	product(q.rows, op.Keys, op.Heads)
	require(q.cols == k.cols && k.sameRows(v) && q.batch == k.batch && q.cols%op.Heads == 0 && v.cols%op.Heads == 0,
		"queries of %v, keys of %v and values of %v do not fit %d heads", q, k, v, op.Heads)
	require(op.Queries > 0 && q.rows%op.Queries == 0 && k.rows%op.Keys == 0 && q.rows/op.Queries == k.rows/op.Keys,
		"%v and %v do not hold equally many runs of %d queries and %d keys", q, k, op.Queries, op.Keys)
	checkPresent(k, in[3:])
	return in[0].withCols(v.cols)
}

func (op attention) lower(in []Value) Value {
	q, k, v := in[0], in[1], in[2]
	operands := q.g.operands(in)
	if op.shape(operands); q.g.storing {
		return apply(op, in...)
	}
	if op = op.counted(operands); !q.canPack() {
		return op.byProducts(q, k, v, in[3:])
	}
	for _, present := range in[3:] {
		k, v = pack(k, presenceOf(present)), pack(v, presenceOf(present))
	}
	return apply(attended{attentionMix{layout: op}}, apply(attentionWeights{op}, q, k), v, q, k)
}

// byProducts traces attention from the general primitives, which a GPU has.
func (op attention) byProducts(q, k, v Value, present []Value) Value {
	depth, width, bias := q.cols/op.Heads, v.cols/op.Heads, q.g.number(0)
	for _, present := range present {
		k, v = unlessAbsent(k, present), unlessAbsent(v, present)
		bias = repeat{op.Heads * op.Queries}.into(Reshape(Where(Less(0, present), 0, forbidden), op.Keys), nil)
	}
	q, k, v = swapAxes(Mul(q, op.Scale), op.Queries, op.Heads, depth), swapAxes(k, op.Keys, op.Heads, depth), swapAxes(v, op.Keys, op.Heads, width)
	scores := apply(matmul{Rows: op.Queries, Inner: depth, Cols: op.Keys, TransposeB: true}, q, k)
	mixed := apply(matmul{Rows: op.Queries, Inner: op.Keys, Cols: width}, Softmax(Add(scores, bias)), v)
	return Reshape(swapAxes(mixed, op.Heads, op.Queries, width), op.Heads*width)
}

// work is that of one product with x for each pair of a query and a key.
func (op attention) work(weights, x *node) work {
	const inefficiency = 4 // of such small matrices
	return work{}.costing(weights, inefficiency*weights.size()*x.cols/op.Heads)
}

// attentionWeights is softmax(scale·q·kᵀ). It has a row for each run, which starts with a matrix of
// keys × (heads · queries), for those that are present. So a softmax goes down a column, and fills
// whole vectors. Given such weights as a third input, it instead multiplies scale·q·kᵀ by the
// Jacobian of the softmax that gave them.
type attentionWeights struct{ layout attention }

func (attentionWeights) isOpaque() {}

func (op attentionWeights) shape(in []*node) shape {
	a, q := op.layout, in[0].unpacked()
	return q.withRows(q.rows / a.Queries).withCols(a.Heads * a.Queries * a.Keys)
}

func (op attentionWeights) plan(n *node) work {
	w := op.layout.work(n, n.in[1])
	w.scratch = op.layout.Queries * n.in[0].cols
	return w
}

func (op attentionWeights) forward(n *node, s span) {
	a := op.layout
	for run := s.lo * n.rows; run < s.hi*n.rows; run++ {
		q, k := n.in[0].slots(run*a.Queries, a.Queries), n.in[1].slots(run*a.Keys, a.Keys)
		if q.Rows == 0 || k.Rows == 0 {
			continue
		}
		turned, all := kernel.Dense(q.Cols, q.Rows, s.scratch), kernel.Dense(k.Rows, a.Heads*q.Rows, n.data[run*n.cols:])
		kernel.Transpose(turned, q)
		kernel.Scale(turned.Data, a.Scale)
		if kernel.MulStacked(all, k, turned, a.Heads); len(n.in) == 2 {
			kernel.SoftmaxDown(all.Data, all.Cols)
		} else {
			kernel.SoftmaxDownSlope(all.Data, n.in[2].data[run*n.cols:], all.Cols)
		}
	}
}

// attentionMix multiplies some attentionWeights by its second input, head by head. That has a row for
// each key, or for each query if the result is for the keys. The result has the third input's rows.
type attentionMix struct {
	layout attention
	toKeys bool
}

func (attentionMix) countsSamples()         {}
func (attentionMix) shape(in []*node) shape { return in[2].withCols(in[1].cols) }
func (op attentionMix) plan(n *node) work   { return op.layout.work(n.in[0], n) }

func (op attentionMix) forward(n *node, s span) {
	a, all := op.layout, n.in[0]
	for run := s.lo * all.rows; run < s.hi*all.rows; run++ {
		if weights := all.data[run*all.cols:]; op.toKeys {
			dst, x := n.slots(run*a.Keys, a.Keys), n.in[1].slots(run*a.Queries, a.Queries)
			kernel.MulBlocks(dst, kernel.Dense(dst.Rows, a.Heads*x.Rows, weights), x, a.Heads)
		} else {
			dst, x := n.slots(run*a.Queries, a.Queries), n.in[1].slots(run*a.Keys, a.Keys)
			kernel.MulBlocksTransA(dst, kernel.Dense(x.Rows, a.Heads*dst.Rows, weights), x, a.Heads)
		}
	}
}

// attended is the result of attention, and has all its derivatives. Its inputs are the weights, v, q and k.
type attended struct{ attentionMix }

func (op attended) backward(n *node, dy Value, i int) Value {
	weights, v, q, k := n.input(0), n.input(1), n.input(2), n.input(3)
	toKeys := attentionMix{op.layout, true}
	if i == 1 {
		return apply(toKeys, weights, dy, v)
	}
	dScores := apply(attentionWeights{op.layout}, dy, v, weights)
	if i == 2 {
		return apply(op.attentionMix, dScores, k, q)
	}
	return apply(toKeys, dScores, q, k)
}

func (op attended) tangent(n *node, dx []Value) (dy Value) {
	weights, v, q, k := n.input(0), n.input(1), n.input(2), n.input(3)
	add := func(weights, v Value) { dy = accumulate(dy, apply(op.attentionMix, weights, v, q)) }
	if dv := dx[1]; dv.node != nil {
		add(weights, dv)
	}
	if dq := dx[2]; dq.node != nil {
		add(apply(attentionWeights{op.layout}, dq, k, weights), v)
	}
	if dk := dx[3]; dk.node != nil {
		add(apply(attentionWeights{op.layout}, q, dk, weights), v)
	}
	return dy
}
