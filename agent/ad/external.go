package ad

// Map returns rows of that width, each of which plain Go computes from the same
// row of each input. Calls of f may overlap in time. To derivatives the result is
// a constant, so this suits targets. A GPU waits while the CPU computes it.
func Map(f func(dst []float32, rows [][]float32), cols int, inputs ...Value) Value {
	require(f != nil && len(inputs) > 0, "it needs a function and an input")
	op := &mapRows{f, cols, make([][][]float32, inputs[0].g.threads.Threads())}
	for thread := range op.rows {
		op.rows[thread] = make([][]float32, len(inputs), 8*len(inputs)) // whole cache lines
	}
	return apply(op, inputs...)
}

type mapRows struct {
	f    func(dst []float32, rows [][]float32)
	cols int
	rows [][][]float32 // the arguments of f, for each thread
}

func (op *mapRows) shape(in []*node) shape {
	for _, x := range in {
		require(x.sameRows(in[0].shape), "%v and %v have different rows", in[0].shape, x.shape)
	}
	return in[0].withCols(op.cols)
}

func (*mapRows) isOpaque()             {}
func (*mapRows) bind(*node, int) error { return nil } // f may read anything
func (*mapRows) plan(n *node) work     { return scalarWork(n) }

// scalarWork is that of plain Go for each element.
func scalarWork(n *node) work {
	const scalarCost = 64
	return work{}.costing(n, scalarCost*n.size())
}

func (op *mapRows) forward(n *node, s span) {
	rows := op.rows[s.thread]
	for i := s.lo * n.rows; i < s.hi*n.rows; i++ {
		for j, x := range n.in {
			rows[j] = x.data[i*x.cols:][:x.cols]
		}
		op.f(n.data[i*op.cols:][:op.cols], rows)
	}
}

// pass is a network that differentiates itself, as nn.Pass describes.
type pass interface {
	Forward(inputs []float32) []float32
	Backward(grads, dInputs, dOutputs []float32)
}

// Call makes one node of a network that differentiates itself. It is for package
// nn. Bind returns a new pass of the network, which reads the row params.
func Call[P pass](bind func(*Pool) P, x, params Value, outputs int) Value {
	pool, _ := x.g.threads.(*Pool)
	return apply(&call{bind(pool), outputs}, x, params)
}

type call struct {
	pass    pass
	outputs int
}

func (op *call) shape(in []*node) shape {
	require(in[0].batch && !in[1].batch, "it needs a batch and parameters, not %v and %v", in[0].shape, in[1].shape)
	return in[0].withCols(op.outputs)
}

// callWork keeps the steps of a pass whole and on one thread.
func callWork(call *node) work {
	return work{units: 1, grain: 1, owner: call.in[1].params}.costing(call, call.rows*call.in[1].size())
}

func (*call) plan(n *node) work          { return callWork(n) }
func (op *call) forward(n *node, _ span) { copy(n.data, op.pass.Forward(n.in[0].data)) }

func (op *call) backward(n *node, dy Value, i int) Value {
	return apply(&callGradient{op.pass, i}, Value{n}, dy, n.input(0), n.input(1))
}

func (op *call) tangent(n *node, dx []Value) Value {
	pass, ok := op.pass.(tangentPass)
	require(ok && dx[0].node == nil, "the network has no forward-mode derivatives")
	return apply(&callTangent{pass}, Value{n}, dx[1], n.input(0), n.input(1))
}

// callGradient is the gradient for input i of a call. Its inputs are the call,
// the gradient of that, and the call's own inputs.
type callGradient struct {
	pass pass
	i    int
}

func (op *callGradient) shape(in []*node) shape { return in[2+op.i].shape }
func (*callGradient) plan(n *node) work         { return callWork(n.in[0]) }

func (op *callGradient) forward(n *node, _ span) {
	if op.i == 0 {
		op.pass.Backward(nil, n.data, n.in[1].data)
	} else {
		op.pass.Backward(n.data, nil, n.in[1].data)
	}
}

type tangentPass interface {
	Tangent(direction []float32) []float32
}

type callTangent struct{ pass tangentPass }

func (*callTangent) shape(in []*node) shape     { return in[0].shape }
func (*callTangent) plan(n *node) work          { return callWork(n.in[0]) }
func (op *callTangent) forward(n *node, _ span) { copy(n.data, op.pass.Tangent(n.in[1].data)) }
