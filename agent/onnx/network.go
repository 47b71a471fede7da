package onnx

import (
	"encoding/json"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// args holds the arguments that any primitive of a policy's graph may have.
type args struct {
	ad.Tensor
	Activation            string
	Values                []float32
	Image                 ad.Image
	Height, Width, Stride int
	Batch                 bool
	From, To, Border      int
	Eps                   float32
}

// translation is a policy's graph being written in ONNX. Every value is a
// matrix there too, in which the rows of a batch's samples lie end to end.
type translation struct {
	*graph
	input  value
	params []float32 // those not yet written
}

type primitive func(t *translation, a args, in []value) value

// primitives has each that docs/formats.md lists.
var primitives = map[string]primitive{
	"input": func(t *translation, _ args, _ []value) value { return t.input },
	"tensor": func(t *translation, a args, _ []value) value {
		values := t.params[:a.Rows*a.Cols]
		t.params = t.params[len(values):]
		return constant(t.graph, values, a.Rows, a.Cols)
	},
	"constant": func(t *translation, a args, _ []value) value {
		return constant(t.graph, a.Values, len(a.Values)/a.Cols, a.Cols)
	},
	"dense": func(t *translation, a args, in []value) value { return t.activate(t.op("Gemm", in...), a) },
	"conv":  (*translation).conv,
	"scale": func(t *translation, a args, in []value) value {
		y := t.op("Mul", in[0], in[1])
		if len(in) > 2 {
			y = t.op("Add", y, in[2])
		}
		return t.activate(y, a)
	},
	"activation": func(t *translation, a args, in []value) value { return t.activate(in[0], a) },

	"add": plain("Add"), "sub": plain("Sub"), "mul": plain("Mul"), "div": plain("Div"), "min": plain("Min"), "max": plain("Max"),
	"elu": plain("Elu"), "exp": plain("Exp"), "log": plain("Log"), "sqrt": plain("Sqrt"), "detach": plain("Identity"),
	"softmax": plain("Softmax"), "log_softmax": plain("LogSoftmax"),
	"gate": func(t *translation, _ args, in []value) value {
		return t.op("Where", t.op("LessOrEqual", in[1], in[2]), t.float(0), in[0])
	},

	"broadcast": func(t *translation, a args, in []value) value {
		rows := t.ints(a.Rows)
		if a.Batch {
			rows = t.op("Mul", rows, t.opWith("Shape", attributes{{"end", 1}}, t.input))
		}
		return t.op("Expand", in[0], t.opWith("Concat", attributes{{"axis", 0}}, rows, t.ints(a.Cols)))
	},
	"reshape": func(t *translation, a args, in []value) value { return t.op("Reshape", in[0], t.ints(-1, a.Cols)) },
	"columns": func(t *translation, a args, in []value) value { return t.columns(in[0], a.From, a.To) },
	"concat":  func(t *translation, _ args, in []value) value { return t.joinColumns(in) },
	"pad": func(t *translation, a args, in []value) value {
		m, b := a.Image, a.Border
		images := t.reshape(in[0], m.Planes, m.Height, m.Width, m.Depth)
		return t.op("Flatten", t.op("Pad", images, t.ints(0, 0, b, b, 0, 0, 0, b, b, 0)))
	},

	"row_sum": func(t *translation, _ args, in []value) value { return t.op("ReduceSum", in[0], t.ints(1)) },
	"standardize": func(t *translation, a args, in []value) value {
		mean := func(x value) value { return t.opWith("ReduceMean", attributes{{"axes", []int{1}}}, x) }
		centred := t.op("Sub", in[0], mean(in[0]))
		return t.op("Div", centred, t.op("Sqrt", t.op("Add", mean(t.op("Mul", centred, centred)), t.float(a.Eps))))
	},
}

func plain(op string) primitive {
	return func(t *translation, _ args, in []value) value { return t.op(op, in...) }
}

func (t *translation) activate(x value, a args) value {
	if op, ok := map[string]string{"tanh": "Tanh", "relu": "Relu"}[a.Activation]; ok {
		return t.op(op, x)
	}
	return x
}

// conv puts all channels first, as ONNX must have them, and back afterwards.
func (t *translation) conv(a args, in []value) value {
	m := a.Image
	images := t.transpose(t.reshape(in[0], m.Planes, m.Height, m.Width, m.Depth), 0, 1, 4, 2, 3)
	images = t.reshape(images, m.Planes*m.Depth, m.Height, m.Width)
	filters := t.transpose(t.op("Reshape", in[1], t.ints(m.Planes, a.Height, a.Width, m.Depth, -1)), 4, 0, 3, 1, 2)
	operands := []value{images, t.reshape(filters, m.Planes*m.Depth, a.Height, a.Width)}
	if len(in) > 2 {
		operands = append(operands, t.op("Reshape", in[2], t.ints(-1)))
	}
	y := t.activate(t.opWith("Conv", attributes{{"strides", []int{a.Stride, a.Stride}}}, operands...), a)
	return t.op("Flatten", t.transpose(y, 0, 2, 3, 1))
}

func (g *graph) transpose(x value, axes ...int) value {
	return g.opWith("Transpose", attributes{{"perm", axes}}, x)
}

// network returns the outputs of the policy's network, in either format, for the features x.
func (g *graph) network(p *policyfile.Policy, x value) (value, error) {
	widths := p.Network.Widths
	network, err := p.Network.Builder().Build(widths[0], widths[len(widths)-1])
	if err != nil {
		return "", err
	}
	function, _ := network.(*nn.Layered).Function()
	t, values := &translation{g, x, p.Params}, []value(nil)
	for at, node := range function.Nodes {
		var a args
		if node.Args != nil {
			if err := json.Unmarshal(node.Args, &a); err != nil {
				return "", err
			}
		}
		// Runtimes warn of a tensor that nothing reads, such as one that only training needs.
		if node.Op == "tensor" && !slices.ContainsFunc(function.Nodes, func(n ad.Node) bool { return slices.Contains(n.In, at) }) {
			t.params, values = t.params[a.Rows*a.Cols:], append(values, "")
			continue
		}
		var in []value
		for _, i := range node.In {
			in = append(in, values[i])
		}
		values = append(values, primitives[node.Op](t, a, in))
	}
	return values[function.Outputs[0]], nil
}
