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
	}
}

// spread repeats each row of y over the run that it stands for, among the rows of x.
func (op reduce) spread(y, x Value) Value { return repeat{op.Rows}.into(y, x.set) }

// losers returns 1 for each element of n's input that gets no gradient from the maximum, and how many get one.
func (op reduce) losers(n *node) (losers, winners Value) {
	x := Detach(n.input(0))
	losers = Less(x, op.spread(Detach(Value{n}), x))
	if op.Kind == sharedMaxKind {
		return losers, Max(reduce{op.Rows, sumKind}.of(Sub(1, losers)), 1)
	}
	countdown := make([]float32, op.Rows)
	for i := range countdown {
		countdown[i] = float32(op.Rows - i)
	}
	ranks := Reshape(expand(n.g.Constant(countdown, op.Rows), n.withCols(op.Rows)), 1)
	ranks = unlessLoser(pack(ranks, x.set), losers)
	return Less(ranks, op.spread(op.of(ranks), x)), n.g.number(1)
}

func unlessLoser(x, losers Value) Value { return combine(gate{}, values(x, 1, losers)...) }

func (op reduce) backward(n *node, dy Value, i int) Value {
	require(len(n.in) == 1 || n.in[0].set != nil, "a stored network cannot differentiate itself")
	switch {
	case i > 0:
		return Value{}
	case op.Kind == sumKind:
		return op.spread(dy, n.input(0))
	}
	losers, winners := op.losers(n)
	return unlessLoser(op.spread(Div(dy, winners), n.input(0)), losers)
}

func (op reduce) tangent(n *node, dx []Value) Value {
	if op.Kind == sumKind {
		return op.of(dx[0])
	}
	losers, winners := op.losers(n)
	return Div(reduce{op.Rows, sumKind}.of(unlessLoser(dx[0], losers)), winners)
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
	return reduce{n.unpacked().rows / n.in[0].rows, sumKind}.of(dy)
}

func (op repeat) tangent(n *node, dx []Value) Value { return op.into(dx[0], n.set) }
