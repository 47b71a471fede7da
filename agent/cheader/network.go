package cheader

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/internal/export"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// network writes the policy's network, applied to x.
func (t *translation) network(x value) value {
	f := t.policy.Network.Graph
	known, err := t.fixedValues()
	if t.err = cmp.Or(t.err, err); err != nil {
		return t.room(1, t.policy.Network.Widths[1])
	}
	for i, n := range f.Nodes {
		if n.Op == "input" {
			known[i] = x
		}
	}
	return t.contiguous(t.evaluate(f.Nodes, f.Outputs[0], known))
}

// fixedValues computes all that the network derives from its weights alone, such as a
// transposed matrix. The header stores the results, so they cost it no time and no RAM.
func (t *translation) fixedValues() (map[int]value, error) {
	f := &netfile.Function{Nodes: t.policy.Network.Graph.Nodes}
	isBatch := make([]bool, len(f.Nodes))
	for i, n := range f.Nodes {
		isBatch[i] = n.Op == "input" || argsOf(n).Batch || len(n.In) > 0 && isBatch[n.In[0]]
		for _, operand := range n.In {
			if isBatch[i] && !isBatch[operand] {
				f.Outputs = append(f.Outputs, operand)
			}
		}
	}
	tensors, input := export.Tensors(t.policy), make([]float32, t.policy.Network.Widths[0])
	known, results := map[int]value{}, map[int]ad.Result{}
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		param := func(tensor netfile.Tensor) ad.Value { return g.Constant(tensors[tensor.Name], tensor.Cols) }
		for i, v := range ad.Replay(f, g.Input(&input, len(input)), param) {
			known[f.Outputs[i]], results[f.Outputs[i]] = constant(nil, v.RowsPerSample(), v.Cols()), ad.Keep(v)
		}
	})
	if err == nil {
		err = plan.Run()
	}
	if err != nil {
		return nil, err
	}
	for i, v := range known {
		known[i] = constant(slices.Clone(results[i].Floats()), v.rows, v.cols)
	}
	return known, nil
}

// formulas has the primitives that work element by element.
var formulas = map[string]string{
	"add": "%s + %s", "sub": "%s - %s", "mul": "%s * %s", "div": "%s / %s", "min": "$min(%s, %s)", "max": "$max(%s, %s)",
	"gate": "$select(%[2]s <= %[3]s, 0.0f, %[1]s)", "elu": "$elu(%s)", "exp": "$exp(%s)", "log": "$log(%s)", "sqrt": "$sqrt(%s)",
}

// applyToMatrices writes any primitive that docs/formats.md lists for a network.
func (t *translation) applyToMatrices(op string, a export.Args, in []value) value {
	x := in[0]
	switch op {
	case "detach":
		return x
	case "columns":
		return x.columns(a.From, a.To)
	case "broadcast":
		return broadcast(x, a.Rows, a.Cols)
	case "reshape":
		cols := cmp.Or(a.Cols, x.size())
		if x.isUniform() {
			return broadcast(x.shaped(1, 1), x.size()/cols, cols)
		}
		return t.contiguous(x).shaped(x.size()/cols, cols)
	case "repeat":
		if len(in) > 1 {
			a.Rows = in[1].rows / x.rows
		}
		if x.rows == 1 {
			return broadcast(x, a.Rows, x.cols)
		}
		return t.fill(t.room(x.rows*a.Rows, x.cols), t.at(x, times(fmt.Sprint("r / ", a.Rows), x.down), times("c", x.across)))
	case "concat":
		return t.concat(in)
	case "activation":
		return t.activate(x, a)
	case "function":
		return t.elementwise("$"+a.Name+"(%s)", x)
	case "scale":
		formula, operands := "%s * %s", []value{x, broadcast(in[1], x.rows, x.cols)}
		if len(in) > 2 {
			formula, operands = formula+" + %s", append(operands, broadcast(in[2], x.rows, x.cols))
		}
		return t.activate(t.elementwise(formula, operands...), a)
	}
	if formula, ok := formulas[op]; ok {
		return t.elementwise(formula, in...)
	}
	for i := range in {
		if i == 0 || op != "dense" && op != "conv" { // Their weights are stored in another order.
			in[i] = t.contiguous(in[i])
		}
	}
	return t.applyToContiguous(op, a, in)
}

// applyToContiguous writes the primitives that need their operands to have no gaps.
func (t *translation) applyToContiguous(op string, a export.Args, in []value) value {
	x := in[0]
	switch op {
	case "dense":
		y := t.room(x.rows, in[1].cols)
		t.write("%s", loop("r", x.rows, t.affine(y, "r", t.row(x), in[1:])...))
		return t.activate(y, a)
	case "conv":
		return t.activate(t.conv(a, in), a)
	case "pad":
		return t.pad(x, a)
	case "softmax", "log_softmax":
		return t.rowwise(x, "$"+op+"(%s, %s, %d);")
	case "standardize":
		return t.rowwise(x, "$standardize(%s, %s, %d, "+float.literal(float64(a.Eps))+");")
	case "row_sum":
		return t.fill(t.room(x.rows, 1), fmt.Sprintf("$sum(%s, %d)", t.row(x), x.cols))
	case "arg_max":
		return t.fill(t.room(x.rows, 1), fmt.Sprintf("(float)$arg_max(%s, %d)", t.row(x), x.cols))
	case "pick":
		index := t.cell(in[1])
		picked := t.at(x, times("r", x.cols), times("(ptrdiff_t)"+index, a.Width), "c")
		return t.fill(t.room(x.rows, a.Width), fmt.Sprintf("%s >= 0.0f && %[1]s < %d.0f ? %s : $from_bits(0x7fc00000u)", index, x.cols/a.Width, picked))
	case "scatter":
		block := t.at(x, times("r", x.cols), fmt.Sprint("c % ", x.cols))
		return t.fill(t.room(x.rows, a.Cols), fmt.Sprintf("%s >= (float)(c / %d) && %[1]s < (float)(c / %[2]d + 1) ? %s : 0.0f", t.cell(in[1]), x.cols, block))
	case "strided":
		return t.strided(x, a)
	case "reduce":
		rows := cmp.Or(a.Rows, x.rows)
		y := t.room(x.rows/rows, x.cols)
		t.write("%s", loop("r", y.rows, fmt.Sprintf("$reduce(%s, %s, %s, %d, %d, %t);",
			t.row(y), t.pointer(x, times("r", rows*x.cols)), t.present(in[1:], times("r", rows)), rows, x.cols, a.Kind == "sum")))
		return y
	case "matmul":
		return t.matmul(x, in[1], a)
	case "attention":
		return t.attention(a, in)
	}
	t.err = cmp.Or(t.err, fmt.Errorf("the policy needs the operation %s, which cannot be exported", op))
	return x
}

func broadcast(x value, rows, cols int) value {
	if x.rows == 1 {
		x.down = 0
	}
	if x.cols == 1 {
		x.across = 0
	}
	x.rows, x.cols = rows, cols
	return x
}

// row returns the address of row r.
func (t *translation) row(x value) string { return t.pointer(x, times("r", x.cols*min(x.rows-1, 1))) }

// present returns the address of an element in the optional column that marks padding.
func (t *translation) present(optional []value, index string) string {
	if len(optional) == 0 {
		return "NULL"
	}
	return t.pointer(optional[0], index)
}

// rowwise calls a kernel, which takes the result, the operand and their length, for each row.
func (t *translation) rowwise(x value, call string) value {
	y := t.room(x.rows, x.cols)
	t.write("%s", loop("r", x.rows, fmt.Sprintf(call, t.row(y), t.row(x), x.cols)))
	return y
}

func (t *translation) activate(x value, a export.Args) value {
	if a.Activation == "tanh" || a.Activation == "relu" {
		return t.elementwise("$"+a.Activation+"(%s)", x)
	}
	return x
}

func (t *translation) concat(parts []value) value {
	cols := 0
	for _, x := range parts {
		cols += x.cols
	}
	y, from := t.room(parts[0].rows, cols), 0
	for _, x := range parts {
		if x.cols > 0 {
			t.fill(y.columns(from, from+x.cols), t.cell(x))
		}
		from += x.cols
	}
	return y
}

// panelWidth is how many sums a dense layer keeps at once. They fill half the registers of SSE2.
const panelWidth = 32

// affine returns the calls that set a row of y to the product of the inputs at an address
// with some weights, plus any bias. It stores those in the order in which the kernel reads them.
func (t *translation) affine(y value, row, inputs string, params []value) (calls []string) {
	w, bias := params[0], make([]float32, params[0].cols)
	if len(params) > 1 {
		bias = params[1].constant
	}
	for from := 0; from < w.cols; {
		width := min(panelWidth, w.cols-from)
		panels, first := (w.cols-from)/width, from
		var packed []float32
		for range panels {
			packed = append(packed, bias[from:from+width]...)
			for i := range w.rows {
				packed = append(packed, w.constant[i*w.cols+from:][:width]...)
			}
			from += width
		}
		calls = append(calls, fmt.Sprintf("$dense%d(%s, %s, %s, %d, %d);", width, t.pointer(y.columns(first, from), times(row, w.cols*min(y.rows-1, 1))),
			inputs, t.pointer(t.contiguous(constant(packed, 1, len(packed)))), w.rows, panels))
	}
	return calls
}

// conv copies the elements under the filter to a patch, and applies a dense layer to that. So it needs little RAM.
func (t *translation) conv(a export.Args, in []value) value {
	x, m, filters := in[0], a.Image, in[1].cols
	down, across := (m.Height-a.Height)/a.Stride+1, (m.Width-a.Width)/a.Stride+1
	y, patch := t.room(x.rows*down*across, filters), t.room(1, in[1].rows)
	line, run := m.Width*m.Depth, a.Width*m.Depth
	source := t.at(x, times("r", x.cols), times("p", m.Height*line), times("i", a.Stride*line), times("k", line), times("j", a.Stride*m.Depth), "c")
	gather := loop("p", m.Planes, loop("k", a.Height, loop("c", run, t.at(patch, times("p", a.Height*run), times("k", run), "c")+" = "+source+";")))
	position := "(" + sum(times("r", down*across), times("i", across), "j") + ")"
	t.write("%s", loop("r", x.rows, loop("i", down, loop("j", across, append([]string{gather}, t.affine(y, position, t.pointer(patch), in[1:])...)...))))
	return y.shaped(x.rows, down*across*filters)
}

// pad copies the part of each image that remains, onto zeros.
func (t *translation) pad(x value, a export.Args) value {
	m, added, cropped := a.Image, max(a.Border, 0), max(-a.Border, 0)
	height, width := m.Height+2*a.Border, m.Width+2*a.Border
	y := t.fill(t.room(1, x.rows*m.Planes*height*width*m.Depth), "0.0f")
	at := func(v value, height, width, border int) string {
		v.start += border * (width + 1) * m.Depth
		return t.at(v, times("p", height*width*m.Depth), times("r", width*m.Depth), "c")
	}
	t.write("%s", loop("p", x.rows*m.Planes, loop("r", min(height, m.Height), loop("c", min(width, m.Width)*m.Depth,
		at(y, height, width, added)+" = "+at(x, m.Height, m.Width, cropped)+";"))))
	return y.shaped(x.rows, y.cols/x.rows)
}

// strided has a loop for the blocks, and one for each axis.
func (t *translation) strided(x value, a export.Args) value {
	shape, strides := append([]int{x.size() / a.Size}, a.Shape...), append([]int{a.Size}, a.Strides...)
	to, from, size := make([]string, len(shape)), make([]string, len(shape)), 1
	for axis, n := range slices.Backward(shape) {
		i := fmt.Sprint("i", axis)
		to[axis], from[axis], size = times(i, size*min(n-1, 1)), times(i, strides[axis]*min(n-1, 1)), size*n
	}
	cols := shape[len(shape)-1]
	y := t.room(size/cols, cols)
	x.start += a.From
	code := t.at(y, to...) + " = " + t.at(x, from...) + ";"
	for axis, n := range slices.Backward(shape) {
		code = loop(fmt.Sprint("i", axis), n, code)
	}
	t.write("%s", code)
	return y
}

func (t *translation) matmul(left, right value, a export.Args) value {
	count := left.size() / (a.Rows * a.Inner)
	y := t.room(count*a.Rows, a.Cols)
	result := t.at(y, times("i", a.Rows*a.Cols), times("r", a.Cols), "c")
	leftStart, rightStart := times("i", a.Rows*a.Inner), times("i", a.Inner*a.Cols)
	if a.TransposeB {
		t.write("%s", loop("i", count, loop("r", a.Rows, loop("c", a.Cols, fmt.Sprintf("%s = $dot(%s, %s, %d);",
			result, t.pointer(left, leftStart, times("r", a.Inner)), t.pointer(right, rightStart, times("c", a.Inner)), a.Inner)))))
		return y
	}
	factor := t.at(left, leftStart, times("r", a.Inner), "k")
	if a.TransposeA {
		factor = t.at(left, leftStart, times("k", a.Rows), "r")
	}
	t.fill(y, "0.0f")
	t.write("%s", loop("i", count, loop("r", a.Rows, loop("k", a.Inner, loop("c", a.Cols,
		fmt.Sprintf("%s += %s * %s;", result, factor, t.at(right, rightStart, times("k", a.Cols), "c")))))))
	return y
}

func (t *translation) attention(a export.Args, in []value) value {
	q, k, v := in[0], in[1], in[2]
	queries, keys := cmp.Or(a.Queries, q.rows), cmp.Or(a.Keys, k.rows)
	y, weights, run := t.room(q.rows, v.cols), t.room(1, keys), fmt.Sprint("r / ", queries)
	head := func(x value, row string) string {
		return t.pointer(x, times(row, x.cols), times("h", x.cols/a.Heads))
	}
	t.write("%s", loop("r", q.rows, loop("h", a.Heads, fmt.Sprintf("$attend(%s, %s, %s, %s, %s, %s, %d, %d, %d, %d, %s);",
		head(y, "r"), t.pointer(weights), head(q, "r"), head(k, times(run, keys)), head(v, times(run, keys)), t.present(in[3:], times(run, keys)),
		keys, a.Heads, k.cols/a.Heads, v.cols/a.Heads, float.literal(float64(a.Scale))))))
	return y
}
