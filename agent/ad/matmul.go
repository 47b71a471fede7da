package ad

import "github.com/gymbridge/gymbridge/internal/compute/kernel"

// matmul multiplies each Rows × Inner matrix of its first input by the matching Inner × Cols
// matrix of its second. The matrices lie one below another, and may be stored transposed.
type matmul struct {
	Rows       int  `json:"rows"`
	Inner      int  `json:"inner"`
	Cols       int  `json:"cols"`
	TransposeA bool `json:"transpose_a,omitempty"`
	TransposeB bool `json:"transpose_b,omitempty"`
}

func (op matmul) shape(in []*node) shape {
	arity(in, 2, 2)
	require(!op.TransposeA || !op.TransposeB, "it can transpose only one of its inputs")
	a, b := in[0], in[1]
	aCols, bCols := op.Inner, op.Cols
	if op.TransposeA {
		aCols = op.Rows
	} else if op.TransposeB {
		bCols = op.Inner
	}
	aSize, bSize := product(op.Rows, op.Inner), product(op.Inner, op.Cols)
	require(a.batch == b.batch && a.cols == aCols && b.cols == bCols && a.size()%aSize == 0 && b.size()%bSize == 0 && a.size()/aSize == b.size()/bSize,
		"%v and %v do not hold equally many matrices of %d×%d and %d×%d", a.shape, b.shape, op.Rows, op.Inner, op.Inner, op.Cols)
	return a.withRows(product(a.size()/aSize, op.Rows)).withCols(op.Cols)
}

func (op matmul) plan(n *node) work { return work{}.costing(n, 2*n.size()*op.Inner) }

func (op matmul) forward(n *node, s span) {
	matrix := func(x *node, i, size int) kernel.Matrix { return kernel.Dense(size/x.cols, x.cols, x.data[i*size:]) }
	count := n.rows / op.Rows
	for i := s.lo * count; i < s.hi*count; i++ {
		dst, a, b := matrix(n, i, op.Rows*op.Cols), matrix(n.in[0], i, op.Rows*op.Inner), matrix(n.in[1], i, op.Inner*op.Cols)
		switch {
		case op.TransposeA:
			kernel.MulTransA(dst, a, b)
		case op.TransposeB:
			kernel.MulTransB(dst, a, b, kernel.Matrix{}, kernel.Identity)
		default:
			kernel.Mul(dst, a, b, nil, kernel.Identity)
		}
	}
}

func (op matmul) backward(n *node, dy Value, i int) Value {
	a, b := n.input(0), n.input(1)
	switch {
	case i == 0 && op.TransposeA:
		return apply(matmul{op.Inner, op.Cols, op.Rows, false, true}, b, dy)
	case i == 0:
		return apply(matmul{op.Rows, op.Cols, op.Inner, false, !op.TransposeB}, dy, b)
	case op.TransposeB:
		return apply(matmul{op.Cols, op.Rows, op.Inner, true, false}, dy, a)
	}
	return apply(matmul{op.Inner, op.Rows, op.Cols, !op.TransposeA, false}, a, dy)
}

func (op matmul) tangent(n *node, dx []Value) (dy Value) {
	for i, d := range dx {
		if d.node != nil {
			inputs := n.inputs()
			inputs[i] = d
			dy = accumulate(dy, apply(op, inputs...))
		}
	}
	return dy
}
