package graph

import (
	"fmt"
	"math/bits"
	"runtime"
	"sync"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// building guards the making of graphs, which all share Gorgonia's constants.
var building sync.Mutex

// padded returns the rows of the machine that takes a batch. A graph's shapes
// are fixed, so rounding up to a power of two bounds the machines kept: one for
// each size, and together under twice the memory of the largest. It is at least
// 2, because Gorgonia mistakes some one-row matrices for vectors.
func padded(rows int) int { return 1 << bits.Len(uint(max(rows, 2)-1)) }

// machine evaluates a graph, and the gradients that Gorgonia derived from it.
//
// Gorgonia's own machines run the whole graph at every call, overwrite values
// in place, and panic on a goroutine of their own. This one runs the ops that a
// node needs and keeps their results, so a backward pass reuses the forward
// pass, and skips the gradients that nobody reads.
type machine struct {
	graph *gorgonia.ExprGraph
	rows  int
	// The gradients are those of Σ seed·output.
	output, seed *gorgonia.Node
	gradients    map[*gorgonia.Node]*gorgonia.Node

	variables map[*gorgonia.Node]*tensor.Dense
	// forward holds the results that do not depend on seed, and backward the rest.
	forward, backward map[*gorgonia.Node]gorgonia.Value
}

// compile lets define add nodes to a new machine. Define returns the output,
// and the variables to differentiate it by.
func compile(rows int, define func(m *machine) (output *gorgonia.Node, by gorgonia.Nodes)) *machine {
	building.Lock()
	defer building.Unlock()
	m := &machine{
		graph: gorgonia.NewGraph(), rows: rows,
		gradients: map[*gorgonia.Node]*gorgonia.Node{}, variables: map[*gorgonia.Node]*tensor.Dense{},
		forward: map[*gorgonia.Node]gorgonia.Value{}, backward: map[*gorgonia.Node]gorgonia.Value{},
	}
	output, by := define(m)
	m.output, m.seed = output, m.variable(nil, output.Shape()...)
	if len(by) == 0 {
		return m
	}
	gradients, err := gorgonia.Backpropagate(gorgonia.Nodes{output}, gorgonia.Nodes{m.seed}, by)
	if err != nil {
		panic(fmt.Errorf("it cannot be differentiated; does the result depend on every parameter and input? %w", err))
	}
	for i, variable := range by {
		m.gradients[variable] = gradients[i]
	}
	return m
}

// variable adds a node that reads values, or memory of its own if that is nil.
func (m *machine) variable(values []float32, shape ...int) *gorgonia.Node {
	if values == nil {
		values = make([]float32, tensor.Shape(shape).TotalSize())
	}
	node := gorgonia.NewTensor(m.graph, gorgonia.Float32, len(shape),
		gorgonia.WithShape(shape...), gorgonia.WithName(fmt.Sprint("variable ", len(m.variables))))
	m.variables[node] = tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
	return node
}

// set copies a batch into a variable. The padding repeats the batch, since
// zeros might lead to a NaN, which a seed of 0 would not keep out of a gradient.
func (m *machine) set(variable *gorgonia.Node, batch []float32) {
	for rest := m.variables[variable].Float32s(); len(rest) > 0; {
		rest = rest[copy(rest, batch):]
	}
}

// run returns the output for the variables as they are now, padding included.
func (m *machine) run() []float32 {
	clear(m.forward)
	return m.floats(m.output)
}

// setSeed starts a backward pass from the gradient at the output.
func (m *machine) setSeed(dOutput []float32) {
	clear(m.backward)
	seed := m.variables[m.seed].Float32s()
	clear(seed[copy(seed, dOutput):])
}

func (m *machine) gradient(variable *gorgonia.Node) []float32 {
	gradient := m.floats(m.gradients[variable])
	if len(gradient) != variable.Shape().TotalSize() {
		panic(fmt.Errorf("a tensor of shape %v got a gradient of size %d; broadcast it explicitly", variable.Shape(), len(gradient)))
	}
	return gradient
}

func (m *machine) floats(node *gorgonia.Node) []float32 {
	value, _ := m.evaluate(node)
	if x, ok := value.Data().(float32); ok {
		return []float32{x}
	}
	return value.Data().([]float32)
}

func (m *machine) evaluate(node *gorgonia.Node) (value gorgonia.Value, usesSeed bool) {
	if value, ok := m.variables[node]; ok {
		return value, node == m.seed
	}
	if value, ok := m.forward[node]; ok {
		return value, false
	}
	if value, ok := m.backward[node]; ok {
		return value, true
	}
	if node.Op() == nil {
		panic(fmt.Errorf("the variable %v would never be trained or saved; make weights with graph.Params, and fixed values with gorgonia.NewConstant", node.Shape()))
	}
	var arguments []gorgonia.Value
	for children := m.graph.From(node.ID()); children.Next(); {
		argument, seeded := m.evaluate(children.Node().(*gorgonia.Node))
		arguments, usesSeed = append(arguments, argument), usesSeed || seeded
	}
	value, err := node.Op().Do(arguments...)
	if err != nil {
		panic(fmt.Errorf("%v: %w", node.Op(), err))
	}
	if usesSeed {
		m.backward[node] = value
	} else {
		m.forward[node] = value
	}
	return value, usesSeed
}

// catch turns a panic, such as gorgonia.Must's, into an error about a subject.
func catch(err *error, subject string) {
	switch cause := recover().(type) {
	case nil:
	case runtime.Error:
		*err = fmt.Errorf("%s panicked: %w", subject, cause)
	default:
		*err = fmt.Errorf("%s: %v", subject, cause)
	}
}
