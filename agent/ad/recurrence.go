package ad

import "github.com/gymbridge/gymbridge/internal/compute/kernel"

// Sequences are what a recurrent cell runs over. Each sample is one sequence.
type Sequences struct {
	// LSTM makes the cell an LSTM. Otherwise it is a GRU.
	LSTM bool
	// Gates has a row for each step, with what its input adds to each gate, in PyTorch's order.
	Gates Value
	// First is the state before the first step: h, and for an LSTM then c. It gets no gradient.
	First Value
	// Keep has a row for each step: 0 to clear the state before it, and else 1.
	Keep Value
}

// Recur returns the output h of each step. Weights and bias take h to the gates.
// It equals a cell that is unrolled, in one step of a plan.
func Recur(s Sequences, weights, bias Value) Value {
	var c cell = gru{}
	if s.LSTM {
		c = lstm{}
	}
	return Columns(apply(recurrence{c}, s.Gates, weights, bias, Detach(s.First), Detach(s.Keep)), 0, weights.rows)
}

// cell is one step of a recurrence. Its record of a step has blocks as wide as
// h: the next state, the state before, the gates, and what else it needs again.
type cell interface {
	// sizes counts the blocks of the state, the gates, a record and a gradient.
	sizes() (state, gates, record, gradient int)
	// step completes a record, whose gates hold what h adds to them.
	step(record, fromInput []float32, h int)
	// unstep writes the gradients of the gates: those of the input's part, and
	// last those of h's. It turns dState into that of the state before, less what
	// comes through the weights.
	unstep(gradient, dState, record []float32, h int)
}

// recurrence gives the record of each step. Its inputs are those of Recur.
type recurrence struct{ cell }

func (op recurrence) shape(in []*node) shape {
	x, weights, bias, first, keep := in[0], in[1], in[2], in[3], in[4]
	state, gates, record, _ := op.sizes()
	h := weights.rows
	require(!weights.batch && weights.cols == gates*h && bias.shape == shape{rows: 1, cols: gates * h},
		"a cell with %d gates cannot have weights of %v and a bias of %v", gates, weights.shape, bias.shape)
	require(x.batch && x.cols == gates*h && keep.shape == x.withCols(1) && first.shape == batchOf(state*h),
		"a cell of %d units cannot take gates of %v, a first state of %v and flags of %v", h, x.shape, first.shape, keep.shape)
	return x.withCols(record * h)
}

func (recurrence) plan(n *node) work {
	return work{block: rowBlock, owner: n.in[1].params}.costing(n, n.rows*n.in[1].size())
}

// atStep views some columns of one step of each sequence in a span.
func (n *node) atStep(s span, t, from, cols int) kernel.Matrix {
	return kernel.Matrix{Rows: s.hi - s.lo, Cols: cols, Stride: n.size(), Data: n.data[s.lo*n.size()+t*n.cols+from:]}
}

func (n *node) row(sample, t int) []float32 { return n.data[sample*n.size()+t*n.cols:][:n.cols] }

func (op recurrence) forward(n *node, s span) {
	x, weights, bias, first, keep := n.in[0], n.in[1], n.in[2], n.in[3], n.in[4]
	h, state := weights.rows, first.cols
	for t := range n.rows {
		for i := s.lo; i < s.hi; i++ {
			switch before := n.row(i, t)[state:][:state]; {
			case keep.row(i, t)[0] == 0:
				clear(before)
			case t == 0:
				copy(before, first.row(i, 0))
			default:
				copy(before, n.row(i, t-1))
			}
		}
		kernel.Mul(n.atStep(s, t, 2*state, weights.cols), n.atStep(s, t, state, h), weights.whole(), bias.data, kernel.Identity)
		for i := s.lo; i < s.hi; i++ {
			op.step(n.row(i, t), x.row(i, t), h)
		}
	}
}

func (op recurrence) backward(n *node, dy Value, i int) Value {
	h, gates, state := n.in[1].rows, n.in[1].cols, n.in[3].cols
	all := apply(recurrenceGradient(op), Value{n}, n.input(1), Columns(dy, 0, h), n.input(4))
	ofHidden := Columns(all, all.cols-gates, all.cols)
	switch i {
	case 0:
		return Columns(all, 0, gates)
	case 1:
		return apply(denseWeightGradient{}, Columns(Value{n}, state, state+h), ofHidden)
	}
	return columnSums(ofHidden)
}

func (recurrence) tangent(*node, []Value) Value {
	Failf("a recurrence has no forward-mode derivatives")
	return Value{}
}

// recurrenceGradient is backpropagation through time. Its inputs are the
// records, the weights, the gradient of each h, and the flags.
type recurrenceGradient struct{ cell }

func (op recurrenceGradient) shape(in []*node) shape {
	_, _, _, gradient := op.sizes()
	return in[0].withCols(gradient * in[1].rows)
}

func (op recurrenceGradient) plan(n *node) work {
	state, _, _, _ := op.sizes()
	w := recurrence(op).plan(n)
	w.scratch, w.scratchPerSample = n.in[1].size(), state*n.in[1].rows
	return w
}

func (op recurrenceGradient) forward(n *node, s span) {
	records, weights, dy, keep := n.in[0], n.in[1], n.in[2], n.in[3]
	blocks, _, _, _ := op.sizes()
	h, state := weights.rows, blocks*weights.rows
	transposed := kernel.Dense(weights.cols, h, s.scratch)
	kernel.Transpose(transposed, weights.whole())
	dStates := kernel.Dense(s.hi-s.lo, state, s.scratch[weights.size():])
	dState := func(i int) []float32 { return dStates.Data[(i-s.lo)*state:][:state] }
	for t := n.rows - 1; t >= 0; t-- {
		for i := s.lo; i < s.hi; i++ {
			d := dState(i)
			if t == n.rows-1 || keep.row(i, t+1)[0] == 0 {
				clear(d)
			}
			kernel.Add(d[:h], d[:h], dy.row(i, t))
			op.unstep(n.row(i, t), d, records.row(i, t), h)
		}
		kernel.MulAdd(dStates.ColRange(0, h), n.atStep(s, t, n.cols-weights.cols, weights.cols), transposed)
	}
}
