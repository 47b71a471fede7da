package ad

import (
	"math"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/gpu"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// launchable is a primitive that a GPU can compute. Its launch does there what
// its forward does on the CPU. A test holds every primitive to having one.
type launchable interface {
	launch(n *node, l launcher)
}

// launcher is the program to add calls to, and the plan whose buffers they use.
type launcher struct {
	*gpu.Program
	*gpuPlan
}

func (l launcher) matrix(n *node) gpu.Matrix { return l.bufferOf(n).Rows(n.cols) }
func (l launcher) factor(n *node) gpu.Factor { return l.matrix(n).Plain() }

func (l launcher) buffersOf(nodes []*node) (buffers []gpu.Buffer) {
	for _, n := range nodes {
		buffers = append(buffers, l.bufferOf(n))
	}
	return buffers
}

func (l launcher) matrices(nodes []*node) (matrices []gpu.Matrix) {
	for _, n := range nodes {
		matrices = append(matrices, l.matrix(n))
	}
	return matrices
}

// optional returns n's input i, or no buffer if it has fewer.
func (l launcher) optional(n *node, i int) gpu.Buffer {
	if i >= len(n.in) {
		return gpu.Buffer{}
	}
	return l.bufferOf(n.in[i])
}

// scratch returns a matrix of that width, with a row for each of n's.
func (l launcher) scratch(n *node, cols int) gpu.Matrix {
	return l.Scratch(l.matrix(n).Rows * cols).Rows(cols)
}

func (op *launched) launch(n *node, l launcher) {
	op.step.Launch(l.Program, l.bufferOf(n), l.buffersOf(n.in))
}

// What comes from the CPU.

func (l launcher) send(n *node) {
	dst := l.bufferOf(n)
	l.senders = append(l.senders, func() { l.device.Write(dst, n.data) })
}

func (input) launch(n *node, l launcher)        { l.send(n) }
func (setting) launch(n *node, l launcher)      { l.send(n) }
func (op *constant) launch(n *node, l launcher) { l.device.Write(l.bufferOf(n), op.Values) }

func (op rowCount) launch(n *node, l launcher) {
	floats.Resize(&n.data, 1)
	op.forward(n, span{})
	l.device.Write(l.bufferOf(n), n.data)
}

func (op *gather) launch(n *node, l launcher) {
	dst, missing := l.bufferOf(n), make([]float32, op.cols)
	kernel.Fill(missing, float32(math.NaN()))
	l.senders = append(l.senders, func() {
		for i, at := range *op.indices {
			row := missing
			if uint(at) < uint(len(*op.all)/op.cols) {
				row = floats.Row(*op.all, at, op.cols)
			}
			l.device.Write(dst.Slice(i*op.cols, dst.Len()), row)
		}
	})
}

func (op masked) launch(n *node, l launcher) {
	mask, allowed := l.scratch(n, n.cols), make([]float32, n.elements())
	l.senders = append(l.senders, func() {
		clear(allowed)
		for i, yes := range *op.allowed {
			if yes {
				allowed[i] = 1
			}
		}
		l.device.Write(mask.Data, allowed)
	})
	l.Rowwise(l.matrix(n), gpu.Mask, l.matrix(n.in[0]), mask)
}

// Copies.

func (duplicate) launch(n *node, l launcher) { l.Copy(l.matrix(n), l.matrix(n.in[0])) }
func (concat) launch(n *node, l launcher)    { l.Copy(l.matrix(n), l.matrices(n.in)...) }
func (broadcast) launch(n *node, l launcher) { l.Broadcast(l.matrix(n), l.matrix(n.in[0])) }

func (op columns) launch(n *node, l launcher) {
	l.Copy(l.matrix(n), l.matrix(n.in[0]).ColRange(op.From, op.To))
}

// copies lists, for each element of a block of the result, the one that it is a copy of.
func (op *strided) copies() (sources []int32) {
	op.locate()
	for _, start := range op.starts {
		for i := range int32(op.run) {
			sources = append(sources, start+i)
		}
	}
	return sources
}

func (op *strided) launch(n *node, l launcher) {
	l.Take(l.bufferOf(n), l.bufferOf(n.in[0]).Rows(op.Size), op.copies())
}

func (op stridedGradient) launch(n *node, l launcher) {
	l.AddBack(l.bufferOf(n).Rows(op.of.Size), l.bufferOf(n.in[0]), op.of.copies())
}

func (op repeat) launch(n *node, l launcher) { l.Repeat(l.matrix(n), l.bufferOf(n.in[0]), op.Rows) }

func (op blend) launch(n *node, l launcher) {
	if op.tau == 1 {
		duplicate{}.launch(n, l)
	} else {
		l.Blend(l.bufferOf(n), l.bufferOf(n.in[0]), op.tau)
	}
}

// Element by element.

func (l launcher) each(n *node, op gpu.Op, act activation) {
	l.Elementwise(l.matrix(n), op, kernel.Activation(act), l.buffersOf(n.in)...)
}

func (add) launch(n *node, l launcher)                { l.each(n, gpu.Add, none) }
func (sub) launch(n *node, l launcher)                { l.each(n, gpu.Sub, none) }
func (mul) launch(n *node, l launcher)                { l.each(n, gpu.Mul, none) }
func (div) launch(n *node, l launcher)                { l.each(n, gpu.Div, none) }
func (minimum) launch(n *node, l launcher)            { l.each(n, gpu.Min, none) }
func (maximum) launch(n *node, l launcher)            { l.each(n, gpu.Max, none) }
func (gate) launch(n *node, l launcher)               { l.each(n, gpu.Gate, none) }
func (exp) launch(n *node, l launcher)                { l.each(n, gpu.Exp, none) }
func (log) launch(n *node, l launcher)                { l.each(n, gpu.Log, none) }
func (sqrt) launch(n *node, l launcher)               { l.each(n, gpu.Sqrt, none) }
func (elu) launch(n *node, l launcher)                { l.each(n, gpu.ELU, none) }
func (eluSlope) launch(n *node, l launcher)           { l.each(n, gpu.ELUSlope, none) }
func (op curve) launch(n *node, l launcher)           { l.each(n, curves[op.Name].onGPU, none) }
func (geluSlope) launch(n *node, l launcher)          { l.each(n, gpu.GELUSlope, none) }
func (op nonlinearity) launch(n *node, l launcher)    { l.each(n, gpu.Activate, op.Activation) }
func (op slope) launch(n *node, l launcher)           { l.each(n, gpu.Slope, op.act) }
func (standardizeColumns) launch(n *node, l launcher) { l.each(n, gpu.StandardizeColumns, none) }

func (op standardizeColumnsGradient) launch(n *node, l launcher) {
	l.each(n, gpu.StandardizeColumnsGradient, op.act)
}

func (op scale) launch(n *node, l launcher) {
	if len(n.in) < 3 {
		l.each(n, gpu.Scale, op.Activation)
	} else {
		l.each(n, gpu.ScaleShift, op.Activation)
	}
}

// Row by row.

func (l launcher) rowwise(n *node, op gpu.RowOp) { l.Rowwise(l.matrix(n), op, l.matrices(n.in)...) }

func (rowSum) launch(n *node, l launcher)        { l.rowwise(n, gpu.RowSum) }
func (argMax) launch(n *node, l launcher)        { l.rowwise(n, gpu.ArgMax) }
func (pick) launch(n *node, l launcher)          { l.rowwise(n, gpu.Pick) }
func (scatter) launch(n *node, l launcher)       { l.rowwise(n, gpu.Scatter) }
func (sorted) launch(n *node, l launcher)        { l.rowwise(n, gpu.Sort) }
func (projection) launch(n *node, l launcher)    { l.rowwise(n, gpu.Project) }
func (quantileHuber) launch(n *node, l launcher) { l.rowwise(n, gpu.QuantileHuber) }

func (l launcher) normalize(n *node, op gpu.Norm, eps float32) {
	l.Normalize(l.matrix(n), op, eps, l.buffersOf(n.in)...)
}

func (softmax) launch(n *node, l launcher)        { l.normalize(n, gpu.Softmax, 0) }
func (logSoftmax) launch(n *node, l launcher)     { l.normalize(n, gpu.LogSoftmax, 0) }
func (op standardize) launch(n *node, l launcher) { l.normalize(n, gpu.Standardize, op.Eps) }

func (op standardizeGradient) launch(n *node, l launcher) {
	l.normalize(n, gpu.StandardizeGradient, op.eps)
}

// Sums.

func (op sum) launch(n *node, l launcher) {
	l.Sum(l.bufferOf(n), gpu.Sum{X: l.bufferOf(n.in[0]).Rows(1), Average: op.Mean})
}

func (dot) launch(n *node, l launcher) {
	l.Sum(l.bufferOf(n), gpu.Sum{X: l.bufferOf(n.in[0]).Rows(1), Y: l.bufferOf(n.in[1])})
}

func (chunkSquares) launch(n *node, l launcher) {
	x := l.bufferOf(n.in[0])
	l.Sum(l.bufferOf(n), gpu.Sum{X: x.Rows(1), Y: x, Run: squaresChunk})
}

func (columnSum) launch(n *node, l launcher) { l.Sum(l.bufferOf(n), gpu.Sum{X: l.matrix(n.in[0])}) }

func (centredSums) launch(n *node, l launcher) {
	l.Sum(l.bufferOf(n), gpu.Sum{X: l.matrix(n.in[0]), Mean: l.bufferOf(n.in[1]), Y: l.optional(n, 2)})
}

func (op reduce) launch(n *node, l launcher) {
	l.Reduce(l.matrix(n), l.bufferOf(n.in[0]), op.Rows, op.Kind != sumKind)
}

func (op maxGradient) launch(n *node, l launcher) {
	l.MaxGradient(l.matrix(n), l.bufferOf(n.in[1]), l.bufferOf(n.in[0]), op.of.Rows, op.of.Kind == sharedMaxKind)
}

// Products.

func (op matmul) launch(n *node, l launcher) {
	l.MultiplyEach(l.bufferOf(n), l.bufferOf(n.in[0]), l.bufferOf(n.in[1]), gpu.Products(op))
}

func (l launcher) withBias(n *node, act activation) gpu.Finish {
	return gpu.WithBias(l.optional(n, 2), kernel.Activation(act))
}

// withSlope is for a [slopeTaker].
func (l launcher) withSlope(n *node, act activation) gpu.Finish {
	return gpu.WithSlope(l.bufferOf(n.in[len(n.in)-1]), kernel.Activation(act))
}

func (op dense) launch(n *node, l launcher) {
	l.Multiply(l.matrix(n), l.factor(n.in[0]), l.factor(n.in[1]), l.withBias(n, op.Activation))
}

func (op denseInputGradient) launch(n *node, l launcher) {
	l.Multiply(l.matrix(n), l.factor(n.in[0]), l.matrix(n.in[1]).RowRange(op.from, op.to).Plain().T(), l.withSlope(n, op.act))
}

func (denseWeightGradient) launch(n *node, l launcher) {
	l.Multiply(l.matrix(n), l.factor(n.in[0]).T(), l.factor(n.in[1]), gpu.Finish{})
}

// A GPU multiplies all the blocks sooner than it would group the rows by theirs.
func (pickedDense) launch(n *node, l launcher) {
	all := l.scratch(n, n.in[1].cols)
	l.Multiply(all, l.factor(n.in[0]), l.factor(n.in[1]), l.withBias(n, none))
	l.Rowwise(l.matrix(n), gpu.Pick, all, l.matrix(n.in[3]))
}

func (l launcher) scattered(dy, indices *node, cols int) gpu.Factor {
	all := l.scratch(dy, cols)
	l.Rowwise(all, gpu.Scatter, l.matrix(dy), l.matrix(indices))
	return all.Plain()
}

func (op pickedInputGradient) launch(n *node, l launcher) {
	l.Multiply(l.matrix(n), l.scattered(n.in[0], n.in[2], n.in[1].cols), l.factor(n.in[1]).T(), l.withSlope(n, op.act))
}

func (pickedWeightGradient) launch(n *node, l launcher) {
	l.Multiply(l.matrix(n), l.factor(n.in[0]).T(), l.scattered(n.in[1], n.in[2], n.cols), gpu.Finish{})
}

// Images.

func (w window) onGPU() gpu.Window {
	return gpu.Window{Image: gpu.Image(w.Image), Height: w.Height, Width: w.Width, Stride: w.Stride}
}

func (op conv) launch(n *node, l launcher) {
	l.Multiply(l.bufferOf(n).Rows(n.in[1].cols), op.onGPU().Of(l.matrix(n.in[0])), l.factor(n.in[1]), l.withBias(n, op.Activation))
}

func (op convWeightGradient) launch(n *node, l launcher) {
	l.Multiply(l.matrix(n), op.onGPU().Of(l.matrix(n.in[0])).T(), l.bufferOf(n.in[1]).Rows(n.cols).Plain(), gpu.Finish{})
}

// Its one reader takes the weights as they lie.
func (transposeRuns) launch(*node, launcher) {}

func (op convInputGradient) launch(n *node, l launcher) {
	weights := n.in[1].in[0]
	delta := l.bufferOf(n.in[0]).Rows(weights.cols)
	dWindows := l.Scratch(delta.Rows * weights.rows)
	l.Multiply(dWindows.Rows(weights.rows), delta.Plain(), l.factor(weights).T(), gpu.Finish{})
	l.Fold(l.bufferOf(n), dWindows, op.onGPU(), l.optional(n, 2), kernel.Activation(op.act))
}

func (op pad) launch(n *node, l launcher) {
	l.Pad(l.bufferOf(n), l.bufferOf(n.in[0]), gpu.Image(op.padded()), op.Border)
}

// Recurrences.

func (l launcher) recurrence(c cell, records, weights, keep *node) gpu.Recurrence {
	return gpu.Recurrence{LSTM: c == lstm{}, Steps: records.rows, Records: l.matrix(records), Weights: l.matrix(weights), Keep: l.bufferOf(keep)}
}

func (op recurrence) launch(n *node, l launcher) {
	l.Recur(l.recurrence(op.cell, n, n.in[1], n.in[4]), l.bufferOf(n.in[0]), l.bufferOf(n.in[2]), l.matrix(n.in[3]))
}

func (op recurrenceGradient) launch(n *node, l launcher) {
	l.RecurGradient(l.matrix(n), l.recurrence(op.cell, n.in[0], n.in[1], n.in[3]), l.bufferOf(n.in[2]))
}
