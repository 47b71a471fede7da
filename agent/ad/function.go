package ad

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
)

// The limits of a [Function] that comes from a file, for one sample.
const (
	maxNodes        = 4096
	maxFloats       = 1 << 26 // in all its results together
	maxMultiplyAdds = 1 << 34
)

// stored holds the primitives that a [Function] may have. The NumPy reader and
// the ONNX exporter each have a table with the same names.
var stored = map[string]primitive{
	"constant": &constant{}, "dense": dense{}, "conv": conv{}, "scale": scale{}, "activation": nonlinearity{},
	"add": add{}, "sub": sub{}, "mul": mul{}, "div": div{}, "min": minimum{}, "max": maximum{}, "gate": gate{},
	"elu": elu{}, "exp": exp{}, "log": log{}, "sqrt": sqrt{}, "detach": detach{},
	"broadcast": broadcast{}, "reshape": reshape{}, "columns": columns{}, "concat": concat{}, "pad": pad{},
	"row_sum": rowSum{}, "softmax": softmax{}, "log_softmax": logSoftmax{}, "standardize": standardize{},
	"input": argument{}, "tensor": Tensor{},
}

// Primitives returns the operations that a [Node] may name.
func Primitives() []string { return slices.Sorted(maps.Keys(stored)) }

// Function is a function of one batch and some named tensors, held as data. It
// treats each sample alone. docs/formats.md describes its JSON.
type Function struct {
	Nodes []Node `json:"nodes"`
	// Outputs are indices into Nodes.
	Outputs []int `json:"outputs"`
}

// Node applies a primitive to earlier nodes.
type Node struct {
	Op   string          `json:"op"`
	In   []int           `json:"in,omitempty"`
	Args json.RawMessage `json:"args,omitempty"`
}

// Tensor is a named matrix of a [Function]'s parameters.
type Tensor struct {
	Name string `json:"name"`
	Rows int    `json:"rows"`
	Cols int    `json:"cols"`
}

func (t Tensor) shape(in []*node) shape {
	arity(in, 0, 0)
	return shape{rows: t.Rows, cols: t.Cols}
}

type argument struct {
	Cols int `json:"cols"`
}

func (op argument) shape(in []*node) shape {
	arity(in, 0, 0)
	return shape{true, 1, op.Cols}
}

// Record traces f on a batch of that width. F gets its parameters by calling
// tensor; they lie end to end, in the order of those calls.
func Record(inputs int, f func(x Value, tensor func(Tensor) Value) []Value) (*Function, error) {
	function := &Function{}
	err := record(func() {
		g := newGraph((*Pool)(nil))
		g.storing = true
		roots := []*node{g.add(argument{inputs}, nil)}
		outputs := g.operands(f(Value{roots[0]}, func(t Tensor) Value {
			roots = append(roots, g.add(t, nil))
			return Value{roots[len(roots)-1]}
		}))
		index := map[*node]int{}
		for _, n := range ancestors(append(roots, outputs...), nil) {
			if onlyMarks(n.op) {
				index[n] = index[n.in[0]]
			} else {
				index[n] = len(function.Nodes)
				function.Nodes = append(function.Nodes, describe(n, index))
			}
		}
		for _, n := range outputs {
			function.Outputs = append(function.Outputs, index[n])
		}
	})
	return function, err
}

// storedName returns the name of a primitive in a [Function], or "".
func storedName(op primitive) string {
	for name, other := range stored {
		if reflect.TypeOf(other) == reflect.TypeOf(op) {
			return name
		}
	}
	return ""
}

// onlyMarks reports whether op matters only while tracing.
func onlyMarks(op primitive) bool {
	switch op.(type) {
	case asImage, watch:
		return true
	}
	return false
}

func storable(op primitive) bool { return onlyMarks(op) || storedName(op) != "" }

func describe(n *node, index map[*node]int) Node {
	described := Node{Op: storedName(n.op)}
	for _, x := range n.in {
		described.In = append(described.In, index[x])
	}
	args, err := json.Marshal(n.op)
	require(err == nil, "a network cannot be stored with a constant that is not finite")
	if string(args) != "{}" {
		described.Args = args
	}
	return described
}

// Apply traces the function on the batch x, and asks tensor for its parameters.
func (f *Function) Apply(x Value, tensor func(Tensor) Value) []Value {
	g := x.g
	var all []Value
	defer func() {
		if cause := recover(); cause != nil && len(all) < len(f.Nodes) {
			Failf("node %d (%.20s): %v", len(all), f.Nodes[len(all)].Op, cause)
		} else if cause != nil {
			panic(cause)
		}
	}()
	earlier := func(indices []int) (values []Value) {
		for _, i := range indices {
			require(0 <= i && i < len(all), "there is no earlier node %d", i)
			values = append(values, all[i])
		}
		return values
	}
	for _, n := range f.Nodes {
		var y Value
		in := earlier(n.In)
		switch op := n.primitive().(type) {
		case argument:
			require(op.shape(g.operands(in)).cols == x.cols && x.batch, "the network takes batch×%d, not %v", op.Cols, x)
			y = x
		case Tensor:
			op.shape(g.operands(in))
			y = tensor(op)
		case columns:
			op.shape(g.operands(in))
			y = Columns(in[0], op.From, op.To)
		case broadcast:
			if op.Batch {
				op.Rows = product(op.Rows, x.rows) // each of x's rows is a sample to the function
			}
			y = g.apply(op, in...)
		default:
			y = g.apply(op, in...)
		}
		all = append(all, y)
	}
	return earlier(f.Outputs)
}

func (n Node) primitive() primitive {
	zero, ok := stored[n.Op]
	require(ok, "the operation is unknown; upgrade gymbridge")
	op := reflect.New(reflect.TypeOf(zero))
	args := n.Args
	if len(args) == 0 || string(args) == "null" {
		args = []byte("{}")
	}
	decoder := json.NewDecoder(bytes.NewReader(args))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(op.Interface())
	require(err == nil, "%v", err)
	return op.Elem().Interface().(primitive)
}

// Signature is what a [Function] takes and gives.
type Signature struct {
	// Outputs are the widths of its results.
	Outputs []int
	Tensors []Tensor
	// Floats and MultiplyAdds are those of one sample, in all the steps together.
	Floats       int
	MultiplyAdds int64
}

// Check returns the signature of the function on a batch of that width, or what is wrong with it.
func (f *Function) Check(inputs int) (Signature, error) {
	return f.check(inputs, newGraph((*Pool)(nil)))
}

// CheckStorable is like Check, and also holds the function to the limits of a
// policy file. It is quick whatever f holds.
func (f *Function) CheckStorable(inputs int) (Signature, error) {
	operands := 0
	for _, n := range f.Nodes {
		operands += len(n.In)
	}
	const tooLarge = "the network is too large: a policy file allows %d %s"
	if len(f.Nodes) > maxNodes || operands > 4*maxNodes {
		return Signature{}, fmt.Errorf(tooLarge, maxNodes, "operations, with four operands on average")
	}
	g := newGraph((*Pool)(nil))
	g.limit = 16 * maxNodes
	s, err := f.check(inputs, g)
	if err == nil && s.Floats > maxFloats {
		err = fmt.Errorf(tooLarge, maxFloats, "numbers in the results for one sample")
	} else if err == nil && s.MultiplyAdds > maxMultiplyAdds {
		err = fmt.Errorf(tooLarge, int64(maxMultiplyAdds), "multiply-adds for one sample")
	}
	return s, err
}

func (f *Function) check(inputs int, g *Graph) (s Signature, err error) {
	err = record(func() {
		names := map[string]bool{}
		outputs := f.Apply(g.apply(argument{inputs}), func(t Tensor) Value {
			require(t.Name != "" && !names[t.Name], "each tensor needs a name of its own, not %.40q", t.Name)
			names[t.Name], s.Tensors = true, append(s.Tensors, t)
			return g.apply(t)
		})
		require(len(outputs) > 0, "the network has no output")
		for _, y := range outputs {
			require(y.batch && y.rows == 1, "the network must give one row for each sample, not %v", y)
			s.Outputs = append(s.Outputs, y.cols)
		}
		for _, n := range g.known {
			if _, ok := n.op.(computed); ok {
				s.Floats += min(n.size(), math.MaxInt-s.Floats) // an int may have 32 bits
			}
			switch n.op.(type) {
			case dense, conv:
				s.MultiplyAdds += min(int64(n.size())*int64(n.in[1].rows), maxMultiplyAdds+1)
			}
		}
	})
	return s, err
}
