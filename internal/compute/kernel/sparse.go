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

// isSparse estimates, from a few words of a, whether skipping its zeros pays.
func (p *block) isSparse() bool {
	if active.sparseBelow == 0 || p.rows < sparseRows || p.depth < word/2 || p.cols < 6*active.lanes {
		return false
	}
	lines, length, stride := p.rows, p.depth, p.aStride
	switch {
	case p.rowAt != nil: // The sample is of the images themselves.
		if max(p.rowAt.run(), p.colAt.run()) < sparseRows {
			return false
		}
		length = min(word, p.rowAt.At(p.rows-1)+p.colAt.At(p.depth-1))
		lines, stride = (p.rowAt.At(p.rows-1)+p.colAt.At(p.depth-1))/length, length
	case p.aStep != 1:
		lines, length, stride = p.depth, p.rows, p.aStep
	}
	var sample [4]uint64
	cols, count := min(length, word), 0
	findNonzeros(sample[:], p.a[(length-cols)/2:], lines/len(sample)*stride, cols)
	for _, nonzero := range sample {
		count += bits.OnesCount64(nonzero)
	}
	return 100*count < active.sparseBelow*len(sample)*cols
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
