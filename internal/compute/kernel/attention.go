package kernel

import (
	"math"
	"slices"
)

// These routines serve attention, whose matrices are so small that a call for each head would
// take as long as its arithmetic. A matrix's blocks are equal ranges of its columns.

// MulBlocks sets each of that many blocks of dst to the product of the same blocks of a and b.
func MulBlocks(dst, a, b Matrix, blocks int) {
	require(dst.is(a.Rows, b.Cols) && a.is(dst.Rows, blocks*b.Rows) && b.is(b.Rows, dst.Cols))
	p := product(&dst, &a, &b)
	p.depth = b.Rows
	p.runBlocks(blocks, b.Rows, b.Cols/blocks)
}

// MulBlocksTransA is [MulBlocks] with each block of a transposed.
func MulBlocksTransA(dst, a, b Matrix, blocks int) {
	require(dst.is(dst.Rows, b.Cols) && a.is(b.Rows, blocks*dst.Rows) && b.is(a.Rows, dst.Cols))
	p := product(&dst, &a, &b)
	p.aStride, p.aStep, p.depth = 1, a.Stride, a.Rows
	p.runBlocks(blocks, dst.Rows, b.Cols/blocks)
}

// MulStacked is [MulBlocks] for a b whose blocks lie one below another.
func MulStacked(dst, a, b Matrix, blocks int) {
	require(dst.is(a.Rows, blocks*b.Cols) && a.is(dst.Rows, b.Rows) && b.is(a.Cols, b.Cols) && a.Cols%blocks == 0)
	p := product(&dst, &a, &b)
	p.depth /= blocks
	p.runBlocks(blocks, p.depth, p.depth*b.Stride)
}

// runBlocks cuts dst into blocks. Those of a and b lie that many floats apart.
func (p *block) runBlocks(blocks, aApart, bApart int) {
	require(p.cols%blocks == 0)
	if p.rows == 0 || p.cols == 0 {
		return
	}
	p.cols /= blocks
	for multiply(p); blocks > 1; blocks-- {
		if p.dst = p.dst[p.cols:]; p.depth > 0 {
			p.a, p.b = p.a[aApart:], p.b[bApart:]
		}
		multiply(p)
	}
}

// SoftmaxDown replaces each column of x by its softmax.
func SoftmaxDown(x []float32, cols int) { softmaxDown(x, denseRows(x, cols), cols) }

// SoftmaxDownSlope multiplies each column of dy by the Jacobian of the [SoftmaxDown] that gave y, which is symmetric.
func SoftmaxDownSlope(dy, y []float32, cols int) {
	softmaxDownSlope(dy, like(dy, y), denseRows(dy, cols), cols)
}

// The loops below are the portable path, and define the assembly routines.

func softmaxDownGeneric(dst []float32, rows, cols int) {
	for j := range cols {
		top, sum := float32(math.Inf(-1)), float32(0)
		for row := range slices.Chunk(dst[:rows*cols], cols) {
			top = max(top, row[j])
		}
		for row := range slices.Chunk(dst[:rows*cols], cols) {
			row[j] -= top
			expGeneric(row[j:j+1], row[j:j+1])
			sum += row[j]
		}
		for row := range slices.Chunk(dst[:rows*cols], cols) {
			row[j] /= sum
		}
	}
}

func softmaxDownSlopeGeneric(dst, x []float32, rows, cols int) {
	for j := range cols {
		var mean float32
		for i := j; i < rows*cols; i += cols {
			mean += dst[i] * x[i]
		}
		for i := j; i < rows*cols; i += cols {
			dst[i] = (dst[i] - mean) * x[i]
		}
	}
}
