package gpu

import (
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// Op computes each element from the same one of its operands a, b, c and so on.
type Op int

// These are in the order of elementwise.comp. Those from Scale on take rows too, which repeat.
const (
	Add Op = iota
	Sub
	Mul
	Div
	Min
	Max
	Gate // a, but 0 where b ≤ c
	Exp
	Log
	Sqrt
	Activate // act(a)
	Slope    // a·act'(b), for an output b of act
	ELU
	ELUSlope // a·ELU'(b), likewise
	GELU
	GELUSlope // a·GELU'(b), for an input b
	Sigmoid
	Erf
	Sin
	Cos
	Floor
	blend
	Scale                      // act(a·b), for a row b
	ScaleShift                 // act(a·b + c), for rows b and c
	StandardizeColumns         // (a - d)·b + c, for rows b, c and d
	StandardizeColumnsGradient // (a·d + (b - c)·e + f)·act'(g), for rows c to f
)

// Elementwise applies op, with an activation if it has one.
func (p *Program) Elementwise(dst Matrix, op Op, act kernel.Activation, operands ...Buffer) {
	p.elementwise(dst, op, act, 0, operands)
}

// Blend moves dst the share tau of the way to x.
func (p *Program) Blend(dst, x Buffer, tau float32) {
	p.elementwise(dst.Rows(1), blend, kernel.Identity, tau, []Buffer{dst, x})
}

func (p *Program) elementwise(dst Matrix, op Op, act kernel.Activation, number float32, operands []Buffer) {
	n := dst.Data.len
	p.launch("elementwise", groupsFor(n), slices.Concat([]any{written(dst.Data)}, padded(7, operands), []any{int(op), n, dst.Cols, int(act), number})...)
}

// Copy lays the rows of some matrices side by side, bit for bit. It repeats one that has a single row.
func (p *Program) Copy(dst Matrix, parts ...Matrix) {
	var accesses []access
	left := 0
	for _, x := range parts {
		accesses = append(accesses, p.copy(dst.ColRange(left, left+x.Cols), x)...)
		left += x.Cols
	}
	p.remember(accesses)
}

// Broadcast is Copy for one matrix, and repeats a single column too.
func (p *Program) Broadcast(dst, x Matrix) { p.remember(p.copy(dst, x)) }

func (p *Program) copy(dst, x Matrix) []access {
	n := dst.Rows * dst.Cols
	return p.place("copy", groupsFor(n), []any{written(dst.Data), x.Data, n, dst.Cols, dst.Stride, flag(x.Rows > 1) * x.Stride, flag(x.Cols > 1)})
}
