package ad

import (
	"fmt"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

const nilPointer = "it needs a pointer to what each run reads, not nil"

// bound is a primitive that reads the caller's memory, and so differs in every run.
type bound interface {
	bind(n *node, samples int) error
}

// Input returns a batch with rows of that width, which each run reads from
// *rows. The graph's first Input or [Graph.Gather] sets the length of the batch.
func (g *Graph) Input(rows *[]float32, cols int) Value {
	require(rows != nil, nilPointer)
	if g.length == nil {
		g.length = func(samples int) int {
			if len(*rows) == samples*cols { // spares the division
				return samples
			}
			return len(*rows) / cols
		}
	}
	return g.apply(input{rows, cols})
}

type input struct {
	rows *[]float32
	cols int
}

func (op input) shape([]*node) shape { return batchOf(op.cols) }

func (op input) bind(n *node, samples int) error {
	rows := *op.rows
	if len(rows) != samples*op.cols {
		return fmt.Errorf("an input has %d numbers, but a batch of %d rows of %d needs %d", len(rows), samples, op.cols, samples*op.cols)
	}
	// A needless write would cost the other threads a cache miss.
	if len(n.data) != len(rows) || len(rows) > 0 && &n.data[0] != &rows[0] {
		n.data = rows
	}
	return nil
}

// Gather is like [Graph.Input] for a minibatch: the rows of *all that *indices
// names. Each call makes a copy of its own, on the thread that needs it.
func (g *Graph) Gather(all *[]float32, cols int, indices *[]int) Value {
	require(all != nil && indices != nil, nilPointer)
	if g.length == nil {
		g.length = func(int) int { return len(*indices) }
	}
	return g.apply(&gather{all, cols, indices})
}

type gather struct {
	all     *[]float32
	cols    int
	indices *[]int
}

func (op *gather) shape([]*node) shape { return batchOf(op.cols) }

func (op *gather) bind(_ *node, samples int) error {
	if len(*op.indices) != samples {
		return fmt.Errorf("there are %d indices for a batch of %d rows", len(*op.indices), samples)
	}
	return nil
}

// forward gives NaN for a row that is not there, as Pick does.
func (op *gather) forward(n *node, s span) {
	dst, all, cols := n.part(s), *op.all, op.cols
	indices, rows := (*op.indices)[s.lo:s.hi], uint(len(all)/cols)
	// On short rows a call of copy for each costs more than taking them a few columns at a time.
	switch {
	case cols > wideRow:
		for i, row := range indices {
			if uint(row) < rows {
				copy(dst[i*cols:][:cols], all[row*cols:])
			} else {
				kernel.Fill(dst[i*cols:][:cols], float32(math.NaN()))
			}
		}
	case cols >= 4:
		for j := 0; j < cols; j += 4 {
			gatherFours(dst, all, min(j, cols-4), cols, indices, rows)
		}
	default:
		for j := range cols {
			gatherColumn(dst, all, j, cols, indices, rows)
		}
	}
}

// gatherColumn is not inlined, so that its loop keeps its variables in registers.
//
//go:noinline
func gatherColumn(dst, all []float32, j, cols int, indices []int, rows uint) {
	for i, row := range indices {
		if uint(row) < rows {
			dst[i*cols+j] = all[row*cols+j]
		} else {
			dst[i*cols+j] = float32(math.NaN())
		}
	}
}

func gatherFours(dst, all []float32, j, cols int, indices []int, rows uint) {
	for i, row := range indices {
		if four := (*[4]float32)(dst[i*cols+j:]); uint(row) < rows {
			*four = [4]float32(all[row*cols+j:])
		} else {
			nan := float32(math.NaN())
			*four = [4]float32{nan, nan, nan, nan}
		}
	}
}

// Scalar returns a number that each run reads from *x, such as a scheduled setting.
func (g *Graph) Scalar(x *float64) Value {
	require(x != nil, nilPointer)
	v := g.apply(setting{x})
	if v.data == nil {
		v.data = make([]float32, 1, 16) // a cache line of its own
	}
	return v
}

type setting struct{ x *float64 }

func (setting) shape([]*node) shape { return scalar }

func (op setting) bind(n *node, _ int) error { //nolint:unparam // it implements bound
	if x := float32(*op.x); x != n.data[0] {
		n.data[0] = x
	}
	return nil
}

// Constant returns a fixed matrix with rows of that width.
func (g *Graph) Constant(values []float32, cols int) Value {
	return g.apply(&constant{slices.Clone(values), cols})
}

func (g *Graph) number(x float32) Value {
	if _, ok := g.numbers[x]; !ok {
		v := g.Constant([]float32{x}, 1)
		g.numbers[x] = v
		return v
	}
	return g.numbers[x]
}

// filled returns a value of that shape which is x throughout.
func (g *Graph) filled(x float32, s shape) Value { return expand(g.number(x), s) }

// uniform reports whether all of n is one number, known while tracing.
func (n *node) uniform() (x float32, ok bool) {
	switch op := n.op.(type) {
	case *constant:
		return op.Values[0], len(op.Values) == 1
	case broadcast:
		return n.in[0].uniform()
	}
	return 0, false
}

func (n *node) is(x float32) bool {
	value, ok := n.uniform()
	return ok && value == x
}

type constant struct {
	Values []float32 `json:"values"`
	Cols   int       `json:"cols"`
}

func (op *constant) shape(in []*node) shape {
	arity(in, 0, 0)
	require(op.Cols > 0 && len(op.Values)%op.Cols == 0, "%d numbers do not make rows of %d", len(op.Values), op.Cols)
	return shape{rows: len(op.Values) / op.Cols, cols: op.Cols}
}

func (op *constant) forward(n *node, _ span) { copy(n.data, op.Values) }

// forbidden is finite, so that p·log p is 0 for a masked action.
const forbidden = -1e30

// Masked adds -1e30 to the scores, such as logits, that *allowed forbids. Each
// run reads that afresh. If it is empty, or allows nothing in a row, all is allowed.
func Masked(scores Value, allowed *[]bool) Value {
	require(allowed != nil, nilPointer)
	return apply(masked{allowed}, scores)
}

type masked struct{ allowed *[]bool }

func (masked) shape(in []*node) shape {
	require(in[0].batch, "it needs a batch, not %v", in[0].shape)
	return in[0].shape
}

func (op masked) bind(n *node, samples int) error {
	if got, want := len(*op.allowed), samples*n.size(); got != 0 && got != want {
		return fmt.Errorf("a mask has %d entries, but its scores have %d", got, want)
	}
	return nil
}

func (op masked) forward(n *node, s span) {
	scores := n.part(s)
	if copy(scores, n.in[0].part(s)); len(*op.allowed) == 0 {
		return
	}
	for masks := (*op.allowed)[s.lo*n.size():]; len(scores) > 0; scores, masks = scores[n.cols:], masks[n.cols:] {
		if row := masks[:n.cols]; slices.Contains(row, true) {
			for j, allowed := range row {
				if !allowed {
					scores[j] += forbidden
				}
			}
		}
	}
}

func (masked) backward(_ *node, dy Value, _ int) Value { return dy }
func (masked) tangent(_ *node, dx []Value) Value       { return dx[0] }

// Result is a value that the caller reads after a run.
type Result struct{ n *node }

// Keep makes the plan compute v. It computes nothing that is neither kept nor
// needed for a gradient or an update.
func Keep(v Value) Result {
	if _, ok := v.maker.op.(param); ok { // a later update would change it
		v = Value{v.g.add(duplicate{}, v.g.operands([]Value{v}))}
	}
	v.g.roots = append(v.g.roots, v.g.operands([]Value{v})...)
	v.g.kept = append(v.g.kept, v.node)
	return Result{v.node}
}

// Floats returns the rows, end to end. They are valid until the next run, and must not be changed.
func (r Result) Floats() []float32 { return r.n.data }

// Float returns the first element: all there is of a loss.
func (r Result) Float() float64 { return float64(r.n.data[0]) }

// matrix views the samples of a span.
func (n *node) matrix(s span) kernel.Matrix {
	return kernel.Dense((s.hi-s.lo)*n.rows, n.cols, n.data[s.lo*n.size():])
}

// whole views all the rows.
func (n *node) whole() kernel.Matrix {
	if n.set != nil {
		return n.matrix(span{hi: n.place(n.g.samples * n.set.rows)})
	}
	if n.batch {
		return kernel.Dense(n.g.samples*n.rows, n.cols, n.data)
	}
	return kernel.Dense(n.rows, n.cols, n.data)
}
