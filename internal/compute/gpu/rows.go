package gpu

// Norm is a way to normalise each row of x.
type Norm int

// These are in the order of rows.comp.
const (
	Softmax Norm = iota
	LogSoftmax
	Standardize
	StandardizeGradient // of x, given dy
)

// Normalize applies op to its operands: x, and any dy.
func (p *Program) Normalize(dst Matrix, op Norm, eps float32, operands ...Buffer) {
	in := padded(2, operands)
	p.launch("rows", dst.Rows, written(dst.Data), in[0], in[1], int(op), dst.Rows, dst.Cols, eps)
}

// RowOp computes each row from the same one of its operands a, b and c. Package ad defines each.
type RowOp int

// These are in the order of lookup.comp.
const (
	RowSum RowOp = iota
	ArgMax
	Pick    // from a, by the indices b
	Scatter // likewise
	Mask    // the scores a, by b, which is 0 where it forbids
	Sort
	Project       // the masses a, from the start b by the step c
	QuantileHuber // of the quantiles a, for the targets b
)

// Rowwise applies op to matrices without gaps.
func (p *Program) Rowwise(dst Matrix, op RowOp, operands ...Matrix) {
	var in [3]Matrix
	copy(in[:], operands)
	n := dst.Data.len
	p.launch("lookup", groupsFor(n), written(dst.Data), in[0].Data, in[1].Data, in[2].Data, int(op), n, dst.Cols, in[0].Cols, in[1].Cols)
}
