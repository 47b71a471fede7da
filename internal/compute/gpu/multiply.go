package gpu

import "github.com/gymbridge/gymbridge/internal/compute/kernel"

// Axis says where each row or column of a [Factor] starts. Those of windows count
// in three levels, as a number does in its digits. Others have only an innerStep.
type Axis struct{ inner, middle, innerStep, middleStep, outerStep int }

// Factor is an operand of a product.
type Factor struct {
	data       Buffer
	rows, cols int
	down       Axis
	across     Axis
}

// Plain returns m as a factor.
func (m Matrix) Plain() Factor {
	return Factor{m.Data, m.Rows, m.Cols, Axis{innerStep: m.Stride}, Axis{innerStep: 1}}
}

// T returns the transpose.
func (f Factor) T() Factor { return Factor{f.data, f.cols, f.rows, f.across, f.down} }

// Finish is what a product does to each sum. The zero value stores it as it is.
type Finish struct {
	kind    int // as in finish.glsl
	operand Buffer
	act     kernel.Activation
}

// WithBias stores act(sum + bias). There may be no bias.
func WithBias(bias Buffer, act kernel.Activation) Finish {
	return Finish{flag(bias.len > 0), bias, act}
}

// WithSlope stores sum·act'(y), for outputs y of act that are laid out as the result is.
func WithSlope(y Buffer, act kernel.Activation) Finish {
	if act == kernel.Identity {
		return Finish{}
	}
	return Finish{2, y, act}
}

// Accumulating adds the sum to what is there.
var Accumulating = Finish{kind: 3}

// Multiply sets dst to the product of a and b. Only a may be windows.
func (p *Program) Multiply(dst Matrix, a, b Factor, finish Finish) {
	const tile, slab = 64, 16
	// A few tiles would leave most of a card idle, so long sums are cut into pieces.
	const enoughGroups, shortestPiece, mostPieces = 256, 128, 64
	tiles, depth := ceilDiv(dst.Rows, tile)*ceilDiv(dst.Cols, tile), a.cols
	if tiles == 0 {
		return
	}
	pieces := 1
	if depth > 2*shortestPiece {
		pieces = min(ceilDiv(enoughGroups, tiles), depth/shortestPiece, mostPieces)
	}
	piece := max(1, ceilDiv(depth, pieces*slab)) * slab
	pieces = max(1, ceilDiv(depth, piece))
	multiply := func(to Matrix, f Finish) {
		p.launch("multiply", tiles*pieces, written(to.Data), f.operand, a.data, b.data,
			dst.Rows, dst.Cols, to.Stride, f.kind, int(f.act), depth, piece, pieces,
			b.down.innerStep, b.across.innerStep, flag(a.across.innerStep == 1), a.down, a.across)
	}
	if pieces == 1 {
		multiply(dst, finish)
		return
	}
	n := dst.Rows * dst.Cols
	parts := p.Scratch(pieces * n)
	multiply(parts.Rows(dst.Cols), Finish{})
	p.launch("join", groupsFor(n), written(dst.Data), finish.operand, parts, dst.Rows, dst.Cols, dst.Stride, finish.kind, int(finish.act), pieces)
}
