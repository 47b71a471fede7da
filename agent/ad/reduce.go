package ad

import (
	"cmp"
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// The kinds of a reduce. The two maxima differ in the gradient of a tie, as PyTorch's max and amax do.
const (
	sumKind       = "sum"
	firstMaxKind  = "max"
	sharedMaxKind = "amax"
)

// reduce makes one row of each run of Rows rows, or of each sample if Rows is 0. Its
// second input, if any, is the column that says which rows are present.
type reduce struct {
	Rows int    `json:"rows,omitempty"`
	Kind string `json:"kind"`
	// zeros means that the rows which a packed input lacks count as zeros.
	zeros bool
}

func (op reduce) shape(in []*node) shape {
	arity(in, 1, 2)
	require(slices.Contains([]string{sumKind, firstMaxKind, sharedMaxKind}, op.Kind), "the kind %.20q is unknown", op.Kind)
	x := in[0].unpacked()
	run := cmp.Or(op.Rows, x.rows)
	require(run > 0 && x.rows%run == 0, "%v is not made of runs of %d rows", x, run)
	checkPresent(x, in[1:])
	return x.withRows(x.rows / run)
}

func checkPresent(x shape, present []*node) {
	for _, column := range present {
		require(column.shape == x.withCols(1), "%v needs a column of %v to say which rows are present, not %v", x, x.withCols(1), column.shape)
	}
}

func (op reduce) lower(in []Value) Value {
	x := in[0]
	if op.shape(x.g.operands(in)); x.g.storing {
		return apply(op, in...)
	}
	op.Rows = cmp.Or(op.Rows, x.unpacked().rows)
	switch {
	case len(in) == 1 && x.op == (reduce{Rows: 1, Kind: sumKind}) && x.in[0].set != nil && op.Kind != firstMaxKind:
		op.zeros = op.Kind != sumKind // This spares unpacking what ZeroPadding was given.
		return op.of(x.input(0))
	case len(in) == 1:
		return op.of(x)
	case x.canPack():
		return op.of(pack(x, presenceOf(in[1])))
	case op.Kind == sumKind:
		return op.of(unlessAbsent(x, in[1]))
	}
	present := Less(0, in[1])
	lowest := Log(x.g.number(0))
	return unlessAbsent(op.of(Where(present, x, lowest)), op.of(present))
}

// unlessAbsent returns x where present is above 0, and 0 elsewhere.
func unlessAbsent(x, present Value) Value { return combine(gate{}, values(x, present, 0)...) }

// of reduces x, which may be packed.
func (op reduce) of(x Value) Value { return apply(op, withOptional(Value{x.set}, x)...) }

func (reduce) plan(n *node) work { return work{}.costing(n.in[0], elementCost*n.in[0].size()) }

func (op reduce) forward(n *node, s span) {
	x, isSum := n.in[0], op.Kind == sumKind
	if x.set != nil {
		clear(n.part(s))
	}
	for i := s.lo * n.rows; i < s.hi*n.rows; i++ {
		run := x.data[x.place(i*op.Rows)*n.cols : x.place((i+1)*op.Rows)*n.cols]
		switch {
		case len(run) == 0:
		case n.cols == 1 && isSum:
			kernel.RowSums(n.data[i:i+1], run)
		case n.cols == 1:
			n.data[i] = slices.Max(run)
		default:
			dst := floats.Row(n.data, i, n.cols)
			for at := copy(dst, run); at < len(run); at += n.cols {
				if isSum {
					kernel.Add(dst, dst, run[at:])
				} else {
					kernel.Max(dst, dst, run[at:])
				}
			}
		}
		if op.zeros && len(run) < op.Rows*n.cols {
			kernel.Rectify(floats.Row(n.data, i, n.cols), n.data[i*n.cols:])
		}
	}
}

func (op reduce) backward(n *node, dy Value, i int) Value {
	require(len(n.in) == 1 || n.in[0].set != nil, "a stored network cannot differentiate itself")
	switch {
	case i > 0:
		return Value{}
	case op.Kind == sumKind:
		return repeat{op.Rows}.into(dy, n.in[0].set)
	}
	return apply(maxGradient{op}, dy, n.input(0), Value{n})
}

func (op reduce) tangent(n *node, dx []Value) Value {
	if op.Kind != sumKind {
		dx[0] = Mul(dx[0], op.backward(n, n.g.filled(1, n.shape), 0))
	}
	return reduce{Rows: op.Rows, Kind: sumKind}.of(dx[0])
}

// maxGradient hands each element of a gradient to the maximum of its run. Its inputs are dy, x and the maxima.
type maxGradient struct{ of reduce }

func (maxGradient) countsSamples()         {}
func (maxGradient) shape(in []*node) shape { return in[1].shape }

func (maxGradient) plan(n *node) work {
	return work{scratch: 3 * n.cols}.costing(n, 3*elementCost*n.size())
}

func (op maxGradient) forward(n *node, s span) {
	dy, rows, cols, shares := n.in[0], op.of.Rows, n.cols, op.of.Kind == sharedMaxKind
	for i := s.lo * dy.rows; i < s.hi*dy.rows; i++ {
		dx, x, top := n.slots(i*rows, rows), n.in[1].slots(i*rows, rows).Data, floats.Row(n.in[2].data, i, cols)
		owed, lost := s.scratch[:cols], s.scratch[cols:2*cols]
		if shares {
			kernel.Div(owed, dy.data[i*cols:], op.countMaxima(s.scratch, x, top))
		} else {
			copy(owed, dy.data[i*cols:])
		}
		for at := 0; at < len(x); at += cols {
			kernel.Gate(lost, owed, top, x[at:])
			if kernel.Sub(dx.Data[at:at+cols], owed, lost); !shares {
				owed, lost = lost, owed
			}
		}
	}
}

// countMaxima returns how many of a run's rows reach the top of each column. It needs three rows of scratch.
func (op maxGradient) countMaxima(scratch, run, top []float32) []float32 {
	cols := len(top)
	count, lost, weight := scratch[:cols], scratch[cols:2*cols], scratch[2*cols:3*cols]
	kernel.Fill(count, float32(len(run)/cols))
	if op.of.zeros {
		clear(lost)
		kernel.Fill(weight, float32(op.of.Rows-len(run)/cols))
		kernel.Gate(lost, weight, top, lost)
		kernel.Sub(weight, weight, lost)
		kernel.Add(count, count, weight)
	}
	kernel.Fill(weight, 1)
	for row := range slices.Chunk(run, cols) {
		kernel.Gate(lost, weight, top, row)
		kernel.Sub(count, count, lost)
	}
	return count
}

// repeat makes a run of Rows rows of each row. In a stored function Rows may be 0,
// and a second input has the rows of the result. In a plan a second input packs the result.
type repeat struct {
	Rows int `json:"rows,omitempty"`
}

func (op repeat) shape(in []*node) shape {
	arity(in, 1, 2)
	x := in[0]
	if len(in) == 1 {
		return x.withRows(product(x.rows, op.Rows))
	}
	if _, packs := in[1].op.(presence); packs {
		return shape{batch: true, rows: 1, cols: x.cols, set: in[1]}
	}
	like := in[1].unpacked()
	require(op.Rows == 0 && like.batch == x.batch && like.rows%x.rows == 0, "%v cannot be repeated to the rows of %v", x.shape, like)
	return x.withRows(like.rows)
}

func (op repeat) lower(in []Value) Value {
	x := in[0]
	s := op.shape(x.g.operands(in))
	if x.g.storing {
		return apply(op, in...)
	}
	return repeat{s.rows / x.rows}.into(x, nil)
}

// into repeats x into the rows that are present in a set, or into all rows if that is nil.
func (op repeat) into(x Value, set *node) Value {
	return apply(op, withOptional(Value{set}, x)...)
}

func (repeat) countsSamples() {}

func (op repeat) forward(n *node, s span) {
	x := n.in[0]
	for i := s.lo * x.rows; i < s.hi*x.rows; i++ {
		switch lo, hi := n.place(i*op.Rows), n.place((i+1)*op.Rows); hi - lo {
		case 0:
		case 1:
			copy(floats.Row(n.data, lo, n.cols), x.data[i*n.cols:])
		default:
			kernel.Copy(kernel.Dense(hi-lo, n.cols, n.data[lo*n.cols:]), kernel.Matrix{Rows: hi - lo, Cols: n.cols, Data: x.data[i*n.cols:]})
		}
	}
}

func (op repeat) backward(n *node, dy Value, i int) Value {
	if i > 0 {
		return Value{}
	}
	return reduce{Rows: n.unpacked().rows / n.in[0].rows, Kind: sumKind}.of(dy)
}

func (op repeat) tangent(n *node, dx []Value) Value { return op.into(dx[0], n.set) }
