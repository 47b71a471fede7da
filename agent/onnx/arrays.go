package onnx

import (
	"math"

	"github.com/gymbridge/gymbridge/agent/internal/export"
)

type arrayArgs = export.Args

// applyToArrays writes the primitives that work on the small arrays within a sample, and leaves any other to apply.
func (t *translation) applyToArrays(op string, a arrayArgs, in []value) value {
	switch op {
	case "strided":
		indices := t.ints(a.From)
		for axis, count := range a.Shape {
			steps := make([]int, count)
			for i := range steps {
				steps[i] = i * a.Strides[axis]
			}
			indices = t.op("Add", t.op("Unsqueeze", indices, t.ints(-1)), t.ints(steps...))
		}
		return t.rowsOf(t.opWith("Gather", attributes{{"axis", 1}}, t.rowsOf(in[0], t.ints(a.Size)), indices), t.ints(a.Shape[len(a.Shape)-1]))
	case "repeat":
		var times value
		if len(in) > 1 {
			times = t.op("Div", t.length(in[1], 0), t.length(in[0], 0))
		} else {
			times = t.ints(a.Rows)
		}
		return t.rowsOf(t.op("Tile", in[0], t.sizes(t.ints(1), times)), t.length(in[0], 1))
	case "reduce":
		return t.reduce(a, in)
	case "matmul":
		matrices := func(x value, rows, cols int, transposed bool) value {
			if transposed {
				return t.transpose(t.op("Reshape", x, t.ints(-1, cols, rows)), 0, 2, 1)
			}
			return t.op("Reshape", x, t.ints(-1, rows, cols))
		}
		return t.rowsOf(t.op("MatMul", matrices(in[0], a.Rows, a.Inner, a.TransposeA), matrices(in[1], a.Inner, a.Cols, a.TransposeB)), t.ints(a.Cols))
	case "attention":
		return t.attention(a, in)
	case "function":
		if a.Name != "gelu" {
			return t.op(functions[a.Name], in[0])
		}
		erf := t.op("Erf", t.op("Div", in[0], t.float(math.Sqrt2)))
		return t.op("Mul", t.op("Mul", in[0], t.op("Add", erf, t.float(1))), t.float(0.5))
	case "arg_max":
		return t.cast(t.opWith("ArgMax", attributes{{"axis", 1}}, in[0]), "float32")
	case "pick":
		blocks := t.reshape(in[0], -1, a.Width)
		valid := t.op("And", t.op("GreaterOrEqual", in[1], t.float(0)), t.op("Less", in[1], t.cast(t.length(blocks, 1), "float32")))
		picked := t.opWith("GatherND", attributes{{"batch_dims", 1}}, blocks, t.cast(t.op("Where", valid, in[1], t.float(0)), "int64"))
		return t.op("Where", valid, picked, t.float(float32(math.NaN())))
	case "scatter":
		columns := make([]int, a.Cols)
		for i := range columns {
			columns[i] = i
		}
		width := t.length(in[0], 1)
		chosen := t.op("Equal", t.op("Floor", in[1]), t.cast(t.op("Div", t.ints(columns...), width), "float32"))
		return t.op("Where", chosen, t.op("Tile", in[0], t.sizes(t.ints(1), t.op("Div", t.ints(a.Cols), width))), t.float(0))
	}
	return t.apply(op, a.Args, in)
}

var functions = map[string]string{"sigmoid": "Sigmoid", "erf": "Erf", "sin": "Sin", "cos": "Cos", "floor": "Floor"}

// length returns that of one axis of x, as a list of one size.
func (t *translation) length(x value, axis int) value {
	return t.opWith("Shape", attributes{{"start", axis}, {"end", axis + 1}}, x)
}

func (t *translation) sizes(lists ...value) value {
	return t.opWith("Concat", attributes{{"axis", 0}}, lists...)
}

// rowsOf lays x out as a matrix of that width.
func (t *translation) rowsOf(x, cols value) value {
	return t.op("Reshape", x, t.sizes(t.ints(-1), cols))
}

// runs lays x out as runs × rows × columns. If rows is 0, each sample is a run.
func (t *translation) runs(x value, rows int) value {
	var leading value
	switch {
	case rows > 0:
		leading = t.ints(-1, rows)
	case t.isBatch[x]:
		leading = t.sizes(t.length(t.input, 0), t.ints(-1))
	default:
		leading = t.ints(1, -1)
	}
	return t.op("Reshape", x, t.sizes(leading, t.length(x, 1)))
}

// absent tells which rows of each run a column leaves out.
func (t *translation) absent(present value, rows int) value {
	return t.op("LessOrEqual", t.runs(present, rows), t.float(0))
}

func (t *translation) reduce(a arrayArgs, in []value) value {
	x, neutral := t.runs(in[0], a.Rows), float32(math.Inf(-1))
	along := func(x value) value { return t.opWith("ReduceMax", attributes{{"axes", []int{1}}, {"keepdims", 0}}, x) }
	if a.Kind == "sum" {
		neutral, along = 0, func(x value) value { return t.opWith("ReduceSum", attributes{{"keepdims", 0}}, x, t.ints(1)) }
	}
	if len(in) == 1 {
		return along(x)
	}
	absent := t.absent(in[1], a.Rows)
	hasRows := t.op("Greater", along(t.op("Where", absent, t.float(0), t.float(1))), t.float(0))
	return t.op("Where", hasRows, along(t.op("Where", absent, t.float(neutral), x)), t.float(0))
}

func (t *translation) attention(a arrayArgs, in []value) value {
	q, k, v := t.runs(in[0], a.Queries), t.runs(in[1], a.Keys), t.runs(in[2], a.Keys)
	var absent value
	if len(in) > 3 {
		absent = t.absent(in[3], a.Keys)
		k, v = t.op("Where", absent, t.float(0), k), t.op("Where", absent, t.float(0), v)
	}
	heads := func(x value, axes ...int) value { return t.transpose(t.reshape(x, 0, a.Heads, -1), axes...) }
	scores := t.op("MatMul", heads(t.op("Mul", q, t.float(a.Scale)), 0, 2, 1, 3), heads(k, 0, 2, 3, 1))
	if absent != "" {
		scores = t.op("Where", t.reshape(absent, 1, 1, -1), t.float(-1e30), scores)
	}
	mixed := t.op("MatMul", t.op("Softmax", scores), heads(v, 0, 2, 1, 3))
	return t.rowsOf(t.transpose(mixed, 0, 2, 1, 3), t.length(in[2], 1))
}
