package kernel

import "math/bits"

// After a ReLU half or more of the values are 0, and so are their gradients. A multiply that
// skips those adds the other products in the same order. So the result is the same, unless
// b is not finite or a sum is -0, and each call may choose its way by what a holds.

// Sizes, in floats. The generator repeats sparseVectors.
const (
	word          = 64 // elements of a row of a, which have a bit each in block.nonzero
	sparseVectors = 8  // across a strip of b, whose word of rows stays in the first cache
	sparseRows    = 16 // repay copying b
)

// maySkipZeros reports whether a multiply of that size could gain by it.
func maySkipZeros(rows, cols, depth int) bool {
	return rows >= sparseRows && depth >= word/2 && cols >= 6*active.lanes && active.sparseBelow > 0
}

// percentNonzero estimates it from a word in each of a few rows.
func percentNonzero(x []float32, stride, rows, cols int) int {
	var sample [4]uint64
	n, count := min(cols, word), 0
	findNonzeros(sample[:], x[(cols-n)/2:], rows/len(sample)*stride, n)
	for _, nonzero := range sample {
		count += bits.OnesCount64(nonzero)
	}
	return 100 * count / (len(sample) * n)
}

// isSparse reports whether enough of a is 0.
func (p *block) isSparse() bool {
	switch {
	case p.rowAt != nil: // The sample is of the images themselves.
		size := p.rowAt.At(p.rows-1) + p.colAt.At(p.depth-1)
		return max(p.rowAt.run(), p.colAt.run()) >= sparseRows && size >= word && percentNonzero(p.a, word, size/word, word) < active.sparseBelow
	case p.aStep != 1:
		return percentNonzero(p.a, p.aStep, p.depth, p.rows) < active.sparseBelow
	}
	return percentNonzero(p.a, p.aStride, p.rows, p.depth) < active.sparseBelow
}

// isSparser reports whether bᵀ·a skips so many more zeros than aᵀ·b that it repays transposing the result.
func isSparser(b, a *Matrix) bool {
	if !maySkipZeros(b.Cols, a.Cols, a.Rows) {
		return false
	}
	share, transposing := percentNonzero(b.Data, b.Stride, b.Rows, b.Cols), 3+600/a.Rows
	return share+transposing < active.sparseBelow && share+transposing < percentNonzero(a.Data, a.Stride, a.Rows, a.Cols)
}

// wordOfA returns rows × depth of a from element (i, k) on, with a step of 1. If a has another, that is a copy.
func (p *block) wordOfA(buffers *pieces, i, k, rows, depth int) (a []float32, stride int) {
	a = aligned(buffers.a[:])
	switch {
	case p.rowAt == nil && p.aStep == 1:
		return p.a[i*p.aStride+k:], p.aStride
	case p.rowAt == nil:
		transposeAll(a, p.a[i+k*p.aStep:], word, p.aStep, depth, rows)
	case p.colAt[1]-p.colAt[0] == 4:
		copyWindows(a, word, p.a, p.rowAt[i:][:rows], p.colAt[k:][:depth])
	default:
		copyWindows(buffers.windows[:], rows, p.a, p.colAt[k:][:depth], p.rowAt[i:][:rows])
		transposeAll(a, buffers.windows[:], word, rows, depth, rows)
	}
	return a, word
}

// runSparse takes a word of k at a time, through as much of dst as stays in the second cache.
func (p *block) runSparse() {
	buffers := freePieces.Get().(*pieces)
	defer freePieces.Put(buffers)
	rowStep, depthStep, colStep := evenStep(p.rows, pieceRows, 8), evenStep(p.depth, word, 8), sparseVectors*active.lanes
	part := *p
	part.b, part.panel, part.nonzero = aligned(buffers.b[:]), active.strip, buffers.nonzero[:]
	for i := 0; i < p.rows; i += rowStep {
		part.rows = min(rowStep, p.rows-i)
		start := p.start
		part.startStride = p.startStride
		for k := 0; k < p.depth; k += depthStep {
			part.depth, part.finish = min(depthStep, p.depth-k), keep
			if k+depthStep >= p.depth {
				part.finish = p.finish
			}
			part.a, part.aStride = p.wordOfA(buffers, i, k, part.rows, part.depth)
			findNonzeros(part.nonzero[:part.rows], part.a, part.aStride, part.depth)
			for j := 0; j < p.cols; j += part.cols {
				if part.cols = p.cols - j; part.cols > active.strip {
					part.cols = colStep
				}
				part.dst, part.bStride = p.dst[i*p.dstStride+j:], roundUp(part.cols, active.lanes)
				pack(part.b, part.bStride, p.b[k*p.bStride+j*p.bStep:], p.bStride, p.bStep, part.depth, part.cols)
				if part.start = nil; start != nil {
					part.start = start[i*part.startStride+j:]
				}
				if p.y != nil {
					part.y = p.y[i*p.yStride+j:]
				}
				sparse(&part)
			}
			start, part.startStride = p.dst, p.dstStride
		}
	}
}
