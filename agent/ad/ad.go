// Package ad differentiates functions over batches.
//
// Write a function once, in terms of [Value]. [Trace] records it, with any
// gradients and parameter updates that it asks for, and returns a [Plan]. Running
// the plan computes all of that on the current inputs. It allocates nothing, and
// its results do not depend on the number of threads.
//
// A Value is a float32 matrix. It is either a batch, which has a row for each
// sample and may change in length from run to run, or of a fixed shape, as a
// parameter or a loss is. Arithmetic repeats a number, a single fixed row or a
// single column to fit its other operand. A sample may have several rows, such as
// the [Entities] of a set.
//
// Operations return no errors: a mistake ends the trace, and Trace reports it
// with the operation and the line. So call them only while tracing.
package ad

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/parallel"
)

// Pool is a set of threads that a learner shares among its plans. Results never
// depend on it, and nil means the calling goroutine alone.
type Pool = parallel.Pool

// Value stands for a matrix that a plan will compute.
type Value struct{ *node }

// Cols returns the width of a row.
func (v Value) Cols() int { return v.cols }

// Graph returns the graph that v belongs to.
func (v Value) Graph() *Graph { return v.g }

// String describes the shape, as in "batch×3".
func (v Value) String() string { return v.shape.String() }

// Graph is the record of a function that is being traced.
type Graph struct {
	threads threads
	nodes   int
	// storing means that [Record] is making data of it, and training that it may then mix samples.
	storing, training bool
	// work counts nodes and their operands. It may not pass limit, if that is set.
	work, limit int
	known       map[identity]*node
	numbers     map[float32]Value
	// What the plan that is being traced must compute, and the parameters and
	// gradients that it and its parents write.
	roots, writes []*node
	kept          []*node        // the roots that the caller reads
	moves         map[move]Value // in that plan

	// offload, if set, returns what runs a plan's nodes on a GPU.
	offload func(p *Plan, nodes []*node, invariant map[*node]bool) (run func() error)

	// length returns that of the batch now, given what it was.
	length func(samples int) int
	// samples is the length of the batch in the last run. sizing counts its changes.
	samples, sizing int
}

// primitive is an operation and its settings. Its type gathers all its rules:
// the shape here, and those of [computed], [differentiable], [planned] and [launchable] that apply.
type primitive interface {
	// shape checks the inputs, and returns the shape of the result.
	shape(in []*node) shape
}

// computed is a primitive that fills a buffer of its own.
type computed interface {
	forward(n *node, s span)
}

// view is a primitive that shares the memory of its input.
type view interface{ isView() }

// span is the part of a step to do now: samples lo to hi-1 of a batch, 0 to 1
// for a fixed shape, or a range of the step's own [work.units].
type span struct {
	lo, hi int
	*worker
}

// worker is a thread that runs steps.
type worker struct {
	thread      int
	scratch     []float32
	wideScratch []float64 // a step that needs it sizes it
}

// node starts with what a run reads, so that a small step touches few cache lines.
type node struct {
	*buffer
	shape
	in      []*node
	own     buffer   // unless it is a view
	windows *windows // of a convolution
	places  []int32  // of a presence

	op    primitive
	g     *Graph
	id    int
	image Image // zero unless the rows are images
}

type buffer struct {
	data  []float32
	maker *node
	// params is set if data lies among their values, their gradient or a direction in them.
	params *Params
}

// shape has the rows of one sample if it is a batch, and else all the rows.
type shape struct {
	batch      bool
	rows, cols int
	// set, if any, is the presence that packs the batch. The rows are then one entity's.
	set *node
}

var scalar = shape{rows: 1, cols: 1}

// maxSize bounds the floats in one sample, so that no product of sizes overflows.
const maxSize = 1 << 28

func (s shape) size() int { return s.rows * s.cols }

func batchOf(cols int) shape { return shape{batch: true, rows: 1, cols: cols} }

func (s shape) withRows(rows int) shape { return shape{s.batch, rows, s.cols, s.set} }

func (s shape) withCols(cols int) shape { return shape{s.batch, s.rows, cols, s.set} }

func (s shape) sameRows(o shape) bool {
	return s.batch == o.batch && s.rows == o.rows && s.set == o.set
}

func (s shape) String() string {
	switch {
	case !s.batch:
		return fmt.Sprintf("%d×%d", s.rows, s.cols)
	case s.rows > 1:
		return fmt.Sprintf("(batch·%d)×%d", s.rows, s.cols)
	}
	return fmt.Sprintf("batch×%d", s.cols)
}

// product multiplies sizes, each of which must be at least 1.
func product(sizes ...int) int {
	total := 1
	for _, size := range sizes {
		if size < 1 {
			Failf("sizes of %v are not possible: each must be at least 1", slices.Clone(sizes))
		} else if size > maxSize/total {
			Failf("sizes of %v are too large: their product may be at most %d", slices.Clone(sizes), maxSize)
		}
		total *= size
	}
	return total
}

// part returns the samples of a span.
func (n *node) part(s span) []float32 {
	size := n.size()
	return n.data[s.lo*size : s.hi*size]
}

// identity is equal for nodes that compute the same thing.
type identity struct {
	op     primitive
	inputs string
}

func identify(op primitive, in []*node) identity {
	var ids []byte
	for _, x := range in {
		ids = binary.AppendUvarint(ids, uint64(x.id))
	}
	return identity{op, string(ids)}
}

// apply records op on some values, unless it has been already.
func apply(op primitive, inputs ...Value) Value {
	require(inputs[0].node != nil, "an operand is a zero Value")
	return inputs[0].g.apply(op, inputs...)
}

func (g *Graph) apply(op primitive, inputs ...Value) Value {
	in := g.operands(inputs)
	g.work += 1 + len(in)
	require(g.limit == 0 || g.work <= g.limit, "the network is too large: its operations unfold into too many steps")
	key := identify(op, in)
	if g.known[key] == nil {
		g.known[key] = g.add(op, in)
	}
	return Value{g.known[key]}
}

func (g *Graph) operands(inputs []Value) []*node {
	in := make([]*node, len(inputs))
	for i, x := range inputs {
		require(x.node != nil && x.g == g, "an operand is a zero Value, or belongs to another trace")
		require(!x.overwritten(), "parameters have been updated since they were read; apply the network again after the update, or differentiate before it")
		in[i] = x.node
	}
	return in
}

func (g *Graph) add(op primitive, in []*node) *node {
	require(!g.storing || onlyMarks(op) || g.storedName(op) != "", "a policy file cannot hold this operation: a network must treat each sample alone, and do without Map and Sort")
	g.nodes++
	n := &node{op: op, in: in, shape: op.shape(in), g: g, id: g.nodes}
	product(n.rows, n.cols)
	if _, ok := op.(view); ok {
		n.buffer = in[0].buffer
	} else {
		n.buffer, n.own.maker = &n.own, n
	}
	if _, ok := op.(layoutKeeper); ok {
		for _, x := range in {
			if x.image != (Image{}) && x.shape == n.shape {
				n.image = x.image
			}
		}
	}
	return n
}

// input returns operand i as a Value.
func (n *node) input(i int) Value { return Value{n.in[i]} }

func (n *node) inputs() []Value {
	values := make([]Value, len(n.in))
	for i, x := range n.in {
		values[i] = Value{x}
	}
	return values
}

// arity checks the number of inputs, which a file may have wrong.
func arity(in []*node, least, most int) {
	require(least <= len(in) && len(in) <= most, "it cannot take %d inputs", len(in))
}
