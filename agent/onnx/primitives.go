package onnx

import (
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// translation is a policy being written in ONNX. Every value is a matrix there too,
// in which the rows of a batch's samples lie end to end.
type translation struct {
	*graph
	policy  *policyfile.Policy
	tensors map[string][]float32 // of the network
	// These are the model's inputs. An empty leaf has none.
	leaves      []value
	mask, state value
	// input is that of the network, while its nodes are written.
	input value
	// isBatch tells the network's batches from its fixed values.
	isBatch map[value]bool
	err     error
}

// evaluate returns a function that writes a node, and those that it needs, the first time that it is asked for.
func (t *translation) evaluate(nodes []netfile.Node) func(i int) value {
	values := make([]value, len(nodes))
	var get func(i int) value
	get = func(i int) value {
		if values[i] == "" {
			var a arrayArgs
			_ = nodes[i].DecodeArgs(&a) // loading the policy has checked them
			var in []value
			for _, operand := range nodes[i].In {
				in = append(in, get(operand))
			}
			if values[i] = t.applyToArrays(nodes[i].Op, a, in); t.input != "" && (a.Batch || len(in) > 0 && t.isBatch[in[0]]) {
				t.isBatch[values[i]] = true
			}
		}
		return values[i]
	}
	return get
}

type args = policyfile.Args

// operators are the primitives that are one operator of ONNX's.
var operators = map[string]string{
	"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "min": "Min", "max": "Max", "elu": "Elu", "exp": "Exp", "log": "Log",
	"sqrt": "Sqrt", "detach": "Identity", "softmax": "Softmax", "log_softmax": "LogSoftmax",
}

// apply writes any primitive that docs/formats.md lists, but for the random ones.
func (t *translation) apply(op string, a args, in []value) value {
	switch op {
	case features.Numbers:
		return t.flatten(t.cast(t.leaves[a.Leaf], "float32"))
	case features.Pixels:
		return t.op("Div", t.apply(features.Numbers, a, in), t.float(255))
	case features.OneHot:
		return t.oneHot(a.Leaf)
	case features.Entities:
		return t.entities(a.Leaf)
	case "mask_padding":
		return t.maskPadding(in[0], in[1])
	case "state":
		return t.state
	case "normalize":
		return t.clearPadding(t.normalize(in), in[0])
	case "network":
		t.input, t.isBatch = in[0], map[value]bool{in[0]: true}
		defer func() { t.input = "" }()
		return t.evaluate(t.policy.Network.Graph.Nodes)(t.policy.Network.Graph.Outputs[0])
	case "expectation":
		p := t.op("Softmax", t.reshape(in[0], -1, len(a.Values)))
		return t.opWith("ReduceSum", attributes{{"keepdims", 0}}, t.op("Mul", p, constant(t.graph, a.Values)), t.ints(2))
	case "mask":
		if t.mask == "" {
			return in[0]
		}
		return t.op("Where", t.mask, in[0], t.float(float32(math.Inf(-1))))
	case "best":
		return t.cast(t.eachElement(in[0], "ArgMax", attributes{{"axis", 2}}), "float32")
	case "probabilities":
		return t.eachElement(in[0], "Softmax", nil)
	case "values":
		return t.op("Add", t.op("Mul", in[0], t.float(float32(a.Unit))), t.float(float32(a.Offset)))
	case "decode":
		return t.decode(in[0], a)
	case "clip":
		return t.clip(in[0], t.float(a.Low), t.float(a.High))

	case "input":
		return t.input
	case "tensor":
		if t.input == "" {
			return constant(t.graph, t.policy.Vector(a.Name), a.Rows, a.Cols)
		}
		return constant(t.graph, t.tensors[a.Name], a.Rows, a.Cols)
	case "constant":
		return constant(t.graph, a.Values, len(a.Values)/a.Cols, a.Cols)
	case "dense":
		return t.activate(t.op("Gemm", in...), a)
	case "conv":
		return t.conv(a, in)
	case "scale":
		y := t.op("Mul", in[0], in[1])
		if len(in) > 2 {
			y = t.op("Add", y, in[2])
		}
		return t.activate(y, a)
	case "activation":
		return t.activate(in[0], a)
	case "gate":
		return t.op("Where", t.op("LessOrEqual", in[1], in[2]), t.float(0), in[0])
	case "broadcast":
		rows := t.ints(a.Rows)
		if a.Batch {
			rows = t.op("Mul", rows, t.length(t.input, 0))
		}
		return t.op("Expand", in[0], t.sizes(rows, t.ints(a.Cols)))
	case "reshape":
		if a.Cols == 0 {
			return t.flatten(t.runs(in[0], 0))
		}
		return t.op("Reshape", in[0], t.ints(-1, a.Cols))
	case "columns":
		return t.columns(in[0], a.From, a.To)
	case "concat":
		return t.joinColumns(in)
	case "pad":
		m, b := a.Image, a.Border
		return t.flatten(t.op("Pad", t.reshape(in[0], m.Planes, m.Height, m.Width, m.Depth), t.ints(0, 0, b, b, 0, 0, 0, b, b, 0)))
	case "row_sum":
		return t.op("ReduceSum", in[0], t.ints(1))
	case "standardize":
		mean := func(x value) value { return t.opWith("ReduceMean", attributes{{"axes", []int{1}}}, x) }
		centred := t.op("Sub", in[0], mean(in[0]))
		return t.op("Div", centred, t.op("Sqrt", t.op("Add", mean(t.op("Mul", centred, centred)), t.float(a.Eps))))
	}
	if operators[op] == "" {
		t.err = fmt.Errorf("the policy's best action needs the operation %s, which cannot be exported", op)
	}
	return t.op(operators[op], in...)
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
	return t.flatten(t.transpose(y, 0, 2, 3, 1))
}

// oneHot repeats each element once for each of its choices, and compares.
// ONNX's OneHot would need them all to have equally many.
func (t *translation) oneHot(leaf int) value {
	space := t.policy.Env.Observation.Leaves()[leaf]
	var elements, choices []int64
	for i := range space.Size() {
		for choice := range space.Choices(i) {
			elements = append(elements, int64(i))
			choices = append(choices, int64(space.Low.At(i))+int64(choice))
		}
	}
	repeated := t.opWith("Gather", attributes{{"axis", 1}}, t.flatten(t.cast(t.leaves[leaf], "int64")), constant(t.graph, elements))
	return t.cast(t.op("Equal", repeated, constant(t.graph, choices)), "float32")
}

// normalize does what a [features.Normalizer] does, given the features and its vectors.
func (t *translation) normalize(in []value) value {
	z := t.op("Mul", t.op("Sub", in[0], in[1]), in[2])
	if len(in) == 3 {
		return t.clip(z, t.float(-features.ObsClip), t.float(features.ObsClip))
	}
	size := t.op("Min", t.op("Abs", z), t.float(math.MaxFloat32))
	for _, knee := range [...]float32{features.FirstKnee, features.SecondKnee} {
		beyond := t.op("Max", t.op("Sub", size, t.float(knee-1)), t.float(1))
		size = t.op("Add", t.op("Min", size, t.float(knee)), t.op("Log", beyond))
	}
	zoom := t.clip(t.op("Mul", t.op("Sub", in[0], in[3]), in[4]), t.float(-features.ZoomClip), t.float(features.ZoomClip))
	root := t.op("Sqrt", t.op("Add", t.op("Mul", t.op("Mul", zoom, zoom), t.float(0.25)), t.float(1)))
	return t.op("Add", t.op("Mul", t.op("Sign", z), size), t.op("Div", zoom, root))
}

// eachElement applies an operator to the scores of each discrete element of the action. It takes
// each run of elements with equally many options at once, as batch × elements × options.
func (t *translation) eachElement(scores value, op string, attrs attributes) value {
	var results []value
	for options, column := t.policy.Env.Action.Options(), 0; len(options) > 0; {
		n, run := options[0], 1
		for run < len(options) && options[run] == n {
			run++
		}
		results = append(results, t.flatten(t.opWith(op, attrs, t.reshape(t.columns(scores, column, column+run*n), run, n))))
		options, column = options[run:], column+run*n
	}
	return t.joinColumns(results)
}

// decode avoids float64 where it can, since many accelerators have none.
func (t *translation) decode(x value, a args) value {
	switch leaf := t.policy.Env.Action.Leaves()[a.Leaf].Space; {
	case leaf.Kind != envs.KindBox:
		return t.op("Add", t.cast(x, "int64"), constant(t.graph, convert[int64](a.Center)))
	case leaf.DType == "float16" || leaf.DType == "float32":
		return decodeAs[float32](t, x, leaf, a)
	case leaf.DType == "float64":
		return decodeAs[float64](t, t.cast(x, "float64"), leaf, a)
	default:
		return t.op("Round", decodeAs[float64](t, t.cast(x, "float64"), leaf, a))
	}
}

func decodeAs[T float32 | float64](t *translation, x value, leaf envs.Space, a args) value {
	highs := convert[T](leaf.High)
	// A float64 rounds the end of a 64-bit range up, to a number that would wrap around.
	if end, wraps := map[string]float64{"int64": 1 << 63, "uint64": 1 << 64}[leaf.DType]; wraps {
		for i := range highs {
			highs[i] = min(highs[i], T(math.Nextafter(end, 0)))
		}
	}
	x = t.op("Add", t.op("Mul", x, constant(t.graph, convert[T](a.Radius))), constant(t.graph, convert[T](a.Center)))
	return t.clip(x, constant(t.graph, convert[T](leaf.Low)), constant(t.graph, highs))
}

func convert[T float32 | float64 | int64](values []float64) []T {
	converted := make([]T, len(values))
	for i, x := range values {
		converted[i] = T(x)
	}
	return converted
}
