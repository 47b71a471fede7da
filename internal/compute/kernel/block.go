package kernel

import (
	"sync"
	"unsafe"
)

// block is dst = finish(start + a·b), with the products added in order of k.
// Since every tile keeps that order, no way of cutting up the work changes a
// bit of the result.
type block struct {
	dst, start, a, b, y                               []float32 // start is nil for zeros
	dstStride, startStride, aStride, bStride, yStride int       // from one row to the next
	aStep, bStep                                      int       // from one column to the next
	rows, cols, depth                                 int
	panel                                             int // columns to take at a time: the path's panel or strip
	finish                                            finish

	// The gather routine finds element (i, k) of a at rowAt[i] + colAt[k]. It has
	// no register to spare, so it counts by these two.
	rowAt, colAt Offsets
	lastCol      *offset
	bBytes       int

	// The sparse routine reads element (i, k) of a only if bit k of nonzero[i] is set.
	nonzero []uint64
}

type finish int

// The generator repeats these values.
const (
	keep finish = iota
	rectify
	reluSlope
	tanhSlope
)

// Sizes, in floats.
const (
	line        = 16      // of a cache
	cached      = 4096    // stay in the first cache while other data streams past
	uncached    = 1 << 19 // come from memory each time
	maxDepth    = 256     // hides the cost of loading and storing a tile's sums
	rowBlock    = 24      // is a whole number of tiles of 4, 6 or 8 rows
	fewRows     = 3       // are faster one by one, in wide strips
	widestPanel = 64
)

// large is how many multiply-adds repay copying both operands. It is a variable for tests.
var large = 1 << 27

// product describes dst = a·b.
func product(dst, a, b *Matrix) (p block) {
	p.dst, p.dstStride, p.rows, p.cols = dst.Data, dst.Stride, dst.Rows, dst.Cols
	p.a, p.aStride, p.aStep, p.depth = a.Data, a.Stride, 1, a.Cols
	p.b, p.bStride, p.bStep, p.panel = b.Data, b.Stride, 1, panelFor(dst.Rows)
	return p
}

func panelFor(rows int) int {
	if rows <= fewRows {
		return active.strip
	}
	return active.panel
}

// run does any block. The multiply routine needs a row, a column and a bStep of 1.
func (p *block) run() {
	switch {
	case p.rows == 0 || p.cols == 0:
	case maySkipZeros(p.rows, p.cols, p.depth) && p.isSparse():
		p.runSparse()
	case p.depth == 0 || p.rows <= rowBlock && p.depth <= maxDepth && p.bStep == 1:
		multiply(p)
	case min(p.rows, p.cols, p.depth) >= maxDepth && p.rows*p.cols*p.depth >= large:
		p.runLarge()
	case p.bStep == 1 && (p.rows < rowBlock || p.depthStep()*p.bStride <= 8*cached && !p.streams()):
		p.inParts(nil)
	default:
		p.runPacked()
	}
}

// streams reports whether b is so large that reading it takes much of the time.
func (p *block) streams() bool { return p.depth*p.cols > uncached && p.cols > maxDepth }

// runSkippingZeros is for one row and a b that streams.
// After a ReLU most of a is 0, and those rows of b add nothing.
func (p *block) runSkippingZeros() {
	part := *p
	part.finish = keep
	for k := 0; k < p.depth; k += part.depth + 1 {
		for part.depth = 0; k+part.depth < p.depth && p.a[k+part.depth] != 0; {
			part.depth++
		}
		if part.depth > 0 {
			part.a, part.b = p.a[k:], p.b[k*p.bStride:]
			multiply(&part)
			part.start = p.dst
		}
	}
	part.depth, part.finish = 0, p.finish
	multiply(&part)
}

// runPacked is for a b that is transposed, or whose rows are so far apart that
// they compete for a few sets of the cache.
func (p *block) runPacked() {
	size := maxDepth * widestPanel
	switch depth, cols := p.depthStep(), roundUp(p.cols, active.lanes); {
	case depth*cols <= cached/16: // Zeroing this much costs less than the pool does.
		var buffer [cached/16 + line]float32
		p.inParts(aligned(buffer[:]))
		return
	case depth*min(cols, active.panel) <= cached:
		size = cached
	}
	buffers := freePieces.Get().(*pieces)
	p.inParts(aligned(buffers.b[:])[:size])
	freePieces.Put(buffers)
}

// The pieces of runLarge. Their rows have an odd number of lines: those of a wide
// layer would all share a few sets of the cache.
const (
	pieceRows        = 11 * rowBlock
	aStride, bStride = maxDepth + line, widestPanel + line
)

// pieces are too large for the stack, where Go would also zero them for each call.
type pieces struct {
	a       [pieceRows*aStride + line]float32
	b       [maxDepth*bStride + line]float32
	windows [pieceRows * word]float32
	nonzero [pieceRows]uint64
}

var freePieces = sync.Pool{New: func() any { return new(pieces) }}

// runLarge copies pieces of both a and b, which then stay in the second cache.
func (p *block) runLarge() {
	buffers := freePieces.Get().(*pieces)
	defer freePieces.Put(buffers)
	rowStep, depthStep := evenStep(p.rows, pieceRows, rowBlock), evenStep(p.depth, maxDepth, 4)
	part := *p
	part.a, part.aStride, part.aStep = aligned(buffers.a[:]), aStride, 1
	part.b, part.bStride = aligned(buffers.b[:]), bStride
	for i := 0; i < p.rows; i += rowStep {
		start := p.start
		part.rows, part.startStride = min(rowStep, p.rows-i), p.startStride
		for k := 0; k < p.depth; k += depthStep {
			part.depth, part.finish = min(depthStep, p.depth-k), keep
			if k+depthStep >= p.depth {
				part.finish = p.finish
			}
			pack(part.a, aStride, p.a[i*p.aStride+k*p.aStep:], p.aStride, p.aStep, part.rows, part.depth)
			for j := 0; j < p.cols; j += widestPanel {
				part.cols, part.dst = min(widestPanel, p.cols-j), p.dst[i*p.dstStride+j:]
				pack(part.b, bStride, p.b[k*p.bStride+j*p.bStep:], p.bStride, p.bStep, part.depth, part.cols)
				if part.start = nil; start != nil {
					part.start = start[i*part.startStride+j:]
				}
				if p.y != nil {
					part.y = p.y[i*p.yStride+j:]
				}
				multiply(&part)
			}
			start, part.startStride = p.dst, p.dstStride
		}
	}
}

// evenStep cuts n into as few near-equal parts as it can. Most is itself a multiple.
func evenStep(n, most, multiple int) int {
	parts := (n + most - 1) / most
	return (n + parts*multiple - 1) / (parts * multiple) * multiple
}

// pack copies rows × cols of x, of whose stride and step one is 1.
func pack(dst []float32, dstStride int, x []float32, stride, step, rows, cols int) {
	if step == 1 {
		copyRows(dst, x, dstStride, stride, rows, cols)
	} else {
		transposeAll(dst, x, dstStride, step, cols, rows)
	}
}

// aligned gives up one line's worth of buffer so as to start on a line.
func aligned(buffer []float32) []float32 {
	skip := -uintptr(unsafe.Pointer(&buffer[0])) / 4 % line
	return buffer[skip:][:len(buffer)-line]
}

// depthStep cuts k into near-equal parts.
func (p *block) depthStep() int {
	if p.bStep == 1 && p.streams() {
		return min(p.depth, maxDepth/4) // memory is fastest when read along its rows
	}
	parts := (p.depth + maxDepth - 1) / maxDepth
	if parts == 1 {
		return p.depth
	}
	return roundUp((p.depth+parts-1)/parts, 4)
}

// inParts cuts a block to fit the caches. If there is a buffer, each piece of b
// is copied there first.
func (p *block) inParts(buffer []float32) {
	depthStep, colStep := p.depthStep(), p.cols
	if buffer != nil && depthStep*roundUp(p.cols, active.lanes) > len(buffer) {
		colStep = len(buffer) / depthStep &^ (active.panel - 1)
	}
	part, start := *p, p.start
	for k := 0; k < p.depth; k += depthStep {
		part.depth, part.finish = min(depthStep, p.depth-k), keep
		if k+depthStep >= p.depth {
			part.finish = p.finish
		}
		for j := 0; j < p.cols; j += colStep {
			part.cols, part.b = min(colStep, p.cols-j), p.b[k*p.bStride+j*p.bStep:]
			if buffer != nil {
				part.bStride = roundUp(part.cols, active.lanes)
				pack(buffer, part.bStride, part.b, p.bStride, p.bStep, part.depth, part.cols)
				part.b = buffer
			}
			// If there are several panels, they share a few rows of a while those are in cache.
			rowStep := rowBlock
			if part.cols <= part.panel {
				rowStep = p.rows
			}
			for i := 0; i < p.rows; i += rowStep {
				part.rows = min(rowStep, p.rows-i)
				part.dst, part.a = p.dst[i*p.dstStride+j:], p.a[i*p.aStride+k*p.aStep:]
				if start != nil {
					part.start = start[i*part.startStride+j:]
				}
				if p.y != nil {
					part.y = p.y[i*p.yStride+j:]
				}
				multiply(&part)
			}
		}
		start, part.startStride = p.dst, p.dstStride
	}
}

func roundUp(n, powerOfTwo int) int { return (n + powerOfTwo - 1) &^ (powerOfTwo - 1) }

// transposeAll sets dst to the transpose of x, which is rows × cols.
func transposeAll(dst, x []float32, dstStride, xStride, rows, cols int) {
	done := 0
	if last := rows - active.lanes; last >= 0 {
		done = cols &^ 3
		transpose(dst, x, dstStride, xStride, rows, done)
		if rows&(active.lanes-1) != 0 { // These blocks overlap the ones before.
			transpose(dst[last:], x[last*xStride:], dstStride, xStride, active.lanes, done)
		}
	}
	if done < cols {
		transposeGeneric(dst[done*dstStride:], x[done:], dstStride, xStride, rows, cols-done)
	}
}
