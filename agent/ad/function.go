package ad

import (
	"encoding/json"
	"math"
	"reflect"

	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// actingPrimitives are those that a policy's network may have. The NumPy reader
// and the ONNX exporter each have a table with the same names.
var actingPrimitives = map[string]primitive{
	"constant": &constant{}, "dense": dense{}, "conv": conv{}, "scale": scale{}, "activation": nonlinearity{},
	"add": add{}, "sub": sub{}, "mul": mul{}, "div": div{}, "min": minimum{}, "max": maximum{}, "gate": gate{},
	"elu": elu{}, "exp": exp{}, "log": log{}, "sqrt": sqrt{}, "detach": detach{},
	"broadcast": broadcast{}, "reshape": reshape{}, "columns": columns{}, "concat": concat{}, "pad": pad{},
	"row_sum": rowSum{}, "softmax": softmax{}, "log_softmax": logSoftmax{}, "standardize": standardize{},
	"strided": &strided{}, "repeat": repeat{}, "reduce": reduce{}, "matmul": matmul{}, "attention": attention{},
	"function": curve{}, "arg_max": argMax{}, "pick": pick{}, "scatter": scatter{},
	"input": argument{}, "tensor": tensor{},
}

// trainingPrimitives are those that a network may also have in training mode. Only Go reads them.
var trainingPrimitives = map[string]primitive{
	"sum": sum{}, "dot": dot{}, "rows": rowCount{}, "column_sum": columnSum{}, "centred_sums": centredSums{},
	"standardize_columns": standardizeColumns{}, "sort": sorted{}, "assign": assignment{},
}

// argument is the batch that a stored function takes.
type argument struct {
	Cols int `json:"cols"`
}

func (op argument) shape(in []*node) shape {
	arity(in, 0, 0)
	return batchOf(op.Cols)
}

// tensor is a parameter of a stored function.
type tensor netfile.Tensor

func (op tensor) shape(in []*node) shape {
	arity(in, 0, 0)
	return shape{rows: op.Rows, cols: op.Cols}
}

// assignment is a [Blend] in a stored function, or an [Assign] if Tau is 0. Its inputs are the tensor and the new value.
type assignment struct {
	Tau float64 `json:"tau,omitempty"`
}

func (assignment) shape(in []*node) shape { return sameShape(in, 2) }

// Record turns f, a function of a batch of that width, into data. It is for package
// nn. F gets each parameter by calling param. Outside training, f must treat each sample alone.
func Record(inputs int, training bool, f func(x Value, param func(netfile.Tensor) Value) []Value) (*netfile.Function, netfile.Signature, error) {
	g := newGraph((*Pool)(nil))
	g.storing, g.training, g.limit = true, training, 64*netfile.MaxNodes
	function, signature, names := &netfile.Function{}, netfile.Signature{}, map[string]bool{}
	err := record(func() {
		x := g.apply(argument{inputs})
		outputs := g.operands(f(x, func(t netfile.Tensor) Value {
			require(t.Name != "" && !names[t.Name], "each tensor needs a name of its own, not %.40q", t.Name)
			// One float of memory is enough to notice a read after an assignment.
			param := g.borrow(tensor(t), &Params{}, make([]float32, 1))
			names[t.Name], g.roots = true, append(g.roots, param.node)
			return param
		}))
		index := map[*node]int{}
		for _, n := range ancestors(append(append(g.roots, x.node), outputs...), nil) {
			if onlyMarks(n.op) {
				index[n] = index[n.in[0]]
			} else {
				index[n] = len(function.Nodes)
				function.Nodes = append(function.Nodes, describe(n, index))
			}
		}
		for _, y := range outputs {
			require(y.batch && y.rows == 1, "the network must give one row for each sample, not %v", y.shape)
			function.Outputs, signature.Widths = append(function.Outputs, index[y]), append(signature.Widths, y.cols)
		}
	})
	signature.Cost = g.cost(inputs)
	return function, signature, err
}

// cost covers all that has been traced, whether or not an output needs it.
func (g *Graph) cost(inputs int) netfile.Cost {
	c := netfile.Cost{InputWidth: inputs}
	for _, n := range g.known {
		floats, multiplyAdds := 0, int64(0)
		if _, ok := n.op.(computed); ok {
			floats = n.size()
		}
		switch op := n.op.(type) {
		case dense, conv:
			multiplyAdds = int64(n.size()) * int64(n.in[1].rows)
		case matmul:
			multiplyAdds = int64(n.size()) * int64(op.Inner)
		case attention:
			pairs := n.rows * op.counted(n.in).Keys
			floats, multiplyAdds = n.size()+pairs*op.Heads, int64(pairs)*int64(n.in[1].cols+n.cols)
		}
		c.Floats += min(floats, math.MaxInt-c.Floats) // an int may have 32 bits
		c.MultiplyAdds += min(multiplyAdds, math.MaxInt64-c.MultiplyAdds)
	}
	return c
}

// storedName returns the name of a primitive in the function that g records, or "" if it may not have that.
func (g *Graph) storedName(op primitive) string {
	name := nameIn(actingPrimitives, op)
	if name == "" && g.training {
		return nameIn(trainingPrimitives, op)
	}
	return name
}

func nameIn(table map[string]primitive, op primitive) string {
	for name, other := range table {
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

func describe(n *node, index map[*node]int) netfile.Node {
	described := netfile.Node{Op: n.g.storedName(n.op)}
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
