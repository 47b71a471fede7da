package ad

import (
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// On the CPU, padding is not computed. A packed value holds only the entities that are
// present, end to end. To most primitives it is simply another batch, whose samples are the
// entities. Only repeat, reduce and attention know which entities belong together.

// presence finds where each slot lies when it is packed, given the column that says which are present.
type presence struct{}

func presenceOf(present Value) *node { return apply(presence{}, present).node }

func (presence) shape(in []*node) shape { return in[0].shape }
func (presence) isOpaque()              {}

func (presence) plan(n *node) work {
	return work{units: 1, grain: 1}.costing(n, elementCost*n.rows)
}

func (presence) forward(n *node, _ span) {
	present := n.in[0].data
	places, count := floats.Resize(&n.places, len(present)+1), int32(0)
	for i, x := range present {
		if !(x <= 0) {
			count++
		}
		places[i+1] = count
	}
}

// sampleCounter is a primitive whose spans count samples even if its result is packed. Those of others then count entities.
type sampleCounter interface{ countsSamples() }

// place returns how many of n's rows lie before a slot. The slots count through the whole batch.
func (n *node) place(slot int) int {
	if n.set == nil {
		return slot
	}
	return int(n.set.places[slot])
}

// slots views the rows that are present among some slots. Each entity must be one row.
func (n *node) slots(first, count int) kernel.Matrix {
	lo := n.place(first)
	return kernel.Dense(n.place(first+count)-lo, n.cols, n.data[lo*n.cols:])
}

// unpacked returns the shape that s would have with its padding.
func (s shape) unpacked() shape {
	if s.set != nil {
		s.rows, s.set = s.rows*s.set.rows, nil
	}
	return s
}

func (n *node) canPack() bool { return n.batch && !n.g.storing && n.g.offload == nil }

// pack returns the entities of x that are present in a set, or x itself if that is nil.
func pack(x Value, set *node) Value {
	if x.set == set {
		return x
	}
	rows := x.rows / set.rows
	if number, ok := x.uniform(); ok {
		return x.g.filled(number, shape{batch: true, rows: rows, cols: x.cols, set: set})
	}
	return Reshape(repeat{1}.into(Reshape(x, rows*x.cols), set), x.cols)
}

// presentInput returns which input of a stored primitive says which rows are present, or 0 if none does.
func presentInput(op primitive, inputs int) int {
	_, pools := op.(reduce)
	_, attends := op.(attention)
	if pools && inputs == 2 || attends && inputs == 4 {
		return inputs - 1
	}
	return 0
}

// separatesEntities reports whether a stored node computes each of that many entities from that entity alone.
func separatesEntities(n *node, entities int) bool {
	divides := func(x *node) bool { return !x.batch || x.rows%entities == 0 }
	if !n.batch || !divides(n) {
		return false
	}
	switch op := n.op.(type) {
	case repeat, attention:
		return n.rows == entities
	case broadcast:
		return n.in[0].batch
	case *strided:
		return divides(n.in[0]) && n.in[0].size()/entities%op.Size == 0
	case layoutKeeper, dense, reshape, columns, concat, rowSum, logSoftmax:
		return !slices.ContainsFunc(n.in, func(x *node) bool { return !divides(x) })
	}
	return false
}

// choosePacking returns, for each node of a stored function, the set outside which nothing
// reads its rows, or nil. It knows only the sets whose columns have been traced.
func (r *replayer) choosePacking() []*node {
	const unread, everyRow = -1, -2
	// reads has one of those, or the index of a column. Stored has the nodes' shapes.
	reads, stored := slices.Repeat([]int{unread}, len(r.ops)), make([]*node, len(r.ops))
	for i, op := range r.ops {
		n := &node{op: op}
		for _, j := range r.Nodes[i].In {
			n.in = append(n.in, stored[j])
		}
		r.at, n.shape, stored[i] = i, op.shape(n.in), n
	}
	read := func(column int, nodes ...int) {
		for _, i := range nodes {
			if reads[i] == unread || reads[i] >= 0 && column >= 0 && r.traced[reads[i]] == r.traced[column] {
				reads[i] = column
			} else {
				reads[i] = everyRow
			}
		}
	}
	read(everyRow, r.Outputs...)
	sets := make([]*node, len(r.ops))
	for i, n := range slices.Backward(stored) {
		column, in := reads[i], r.Nodes[i].In
		if column >= 0 && r.traced[column].node != nil && stored[column].batch && separatesEntities(n, stored[column].rows) {
			sets[i] = presenceOf(r.traced[column])
		} else {
			column = everyRow
		}
		present := everyRow
		if at := presentInput(n.op, len(in)); at > 0 {
			present, in = in[at], in[:at]
			read(everyRow, present)
		}
		switch n.op.(type) {
		case reduce:
			read(present, in...)
		case attention:
			read(column, in[0])
			read(present, in[1:]...)
		case repeat:
			read(everyRow, in[0])
		default:
			read(column, in...)
		}
	}
	return sets
}

// replayPacked traces a stored node for only the entities that are present in a set.
func replayPacked(op primitive, in []Value, set *node) Value {
	switch op := op.(type) {
	case repeat:
		return repeat{set.rows / in[0].rows}.into(in[0], set)
	case attention:
		in[0] = pack(in[0], set)
		return op.lower(in)
	}
	for i, x := range in {
		if x.batch {
			in[i] = pack(x, set)
		}
	}
	if op, ok := op.(broadcast); ok {
		return expand(in[0], in[0].withCols(op.Cols))
	}
	return apply(op, in...)
}
