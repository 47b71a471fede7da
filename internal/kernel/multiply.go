package kernel

import "unsafe"

// block is one call of the multiply routine: dst = finish(start + a·b), with
// the products added in order of k. Since every tile keeps that order, no way
// of cutting up the work changes a bit of the result.
type block struct {
	dst, start, a, b, y                               []float32 // start is nil for zeros
	dstStride, startStride, aStride, bStride, yStride int
	aStep                                             int // from a[i][k] to a[i][k+1]
	rows, cols, depth                                 int // rows and cols are at least 1
	panel                                             int // columns to take at a time: the path's panel or strip
	finish                                            finish
}

type finish int

const (
	keep finish = iota
	rectify
	reluSlope
	tanhSlope
)

const (
	// cached is the number of floats of b that stay in the first cache while a and dst stream past.
	cached = 4096
	// maxDepth is long enough to hide the cost of loading and storing a tile's sums.
	maxDepth = 256
	// fewRows is the most rows that are faster one by one, in wide strips.
	fewRows = 3
	// line is the number of floats in a cache line.
	line        = 16
	widestPanel = 64
)

// Mul sets dst = act(a·b + bias). The bias may be nil. As in all the
// multiplies, dst must not overlap the inputs.
func Mul(dst, a, b Matrix, bias []float32, act Activation) {
	require(dst.is(a.Rows, b.Cols) && a.is(dst.Rows, b.Rows) && b.is(a.Cols, dst.Cols) &&
		(bias == nil || len(bias) >= dst.Cols))
	p := product(&dst, &a, &b)
	p.start = bias
	if act == ReLU {
		p.finish = rectify
	}
	if act != Tanh {
		p.run()
		return
	}
	// Batches of rows are still in cache when their turn for tanh comes.
	const batch = 240
	for ; dst.Rows > 2*batch; dst, a = dst.RowRange(batch, dst.Rows), a.RowRange(batch, a.Rows) {
		Mul(dst.RowRange(0, batch), a.RowRange(0, batch), b, bias, Tanh)
	}
	p.dst, p.a, p.rows = dst.Data, a.Data, dst.Rows
	p.run()
	dst.inPlace(tanhs)
}

// MulAdd adds a·b to dst.
func MulAdd(dst, a, b Matrix) {
	require(dst.is(a.Rows, b.Cols) && a.is(dst.Rows, b.Rows) && b.is(a.Cols, dst.Cols))
	p := product(&dst, &a, &b)
	p.start, p.startStride = dst.Data, dst.Stride
	p.run()
}

// MulTransA sets dst = aᵀ·b.
func MulTransA(dst, a, b Matrix) {
	require(dst.is(a.Cols, b.Cols) && a.is(b.Rows, dst.Rows) && b.is(a.Rows, dst.Cols))
	if dst.Cols < active.panel && dst.Cols%active.lanes != 0 && dst.Rows >= 4*dst.Cols && a.Rows >= 16 {
		mulTransANarrow(&dst, &a, &b)
		return
	}
	p := product(&dst, &a, &b)
	p.aStride, p.aStep, p.depth = 1, a.Stride, a.Rows
	p.run()
}

// mulTransANarrow fills the vectors that a narrow dst would leave half empty,
// by computing its transpose, bᵀ·a.
func mulTransANarrow(dst, a, b *Matrix) {
	var buffer [1024]float32
	step := len(buffer) / dst.Cols &^ (active.lanes - 1)
	for i := 0; i < dst.Rows; i += step {
		n := min(step, dst.Rows-i)
		turned := Dense(dst.Cols, n, buffer[:])
		part := a.ColRange(i, i+n)
		p := product(&turned, b, &part)
		p.aStride, p.aStep, p.depth = 1, b.Stride, b.Rows
		p.run()
		transposeAll(dst.from(i, 0), turned.Data, dst.Stride, n, dst.Cols, n)
	}
}

// MulTransB sets dst = (a·bᵀ) ⊙ act'(y), where y is the activation's output.
// Identity ignores y.
func MulTransB(dst, a, b, y Matrix, act Activation) {
	require(dst.is(a.Rows, b.Rows) && a.is(dst.Rows, b.Cols) && b.is(dst.Cols, a.Cols))
	p := product(&dst, &a, &b)
	if act != Identity {
		require(y.is(dst.Rows, dst.Cols))
		p.y, p.yStride, p.finish = y.Data, y.Stride, reluSlope
		if act == Tanh {
			p.finish = tanhSlope
		}
	}
	if p.depth == 0 || p.depth == 1 && b.Stride == 1 { // b is its own transpose
		p.run()
	} else {
		p.runPacked(true)
	}
}

// SumRows sets dst to the sum of the rows of m.
func SumRows(dst []float32, m Matrix) {
	require(m.is(m.Rows, m.Cols))
	require(len(dst) >= m.Cols)
	sums, ones := Dense(1, m.Cols, dst), Matrix{1, m.Rows, 0, []float32{1}}
	p := product(&sums, &ones, &m)
	p.aStep = 0
	p.run()
}

// product describes dst = a·b.
func product(dst, a, b *Matrix) (p block) {
	p.dst, p.dstStride, p.rows, p.cols = dst.Data, dst.Stride, dst.Rows, dst.Cols
	p.a, p.aStride, p.aStep, p.depth = a.Data, a.Stride, 1, a.Cols
	p.b, p.bStride, p.panel = b.Data, b.Stride, active.panel
	if p.rows <= fewRows {
		p.panel = active.strip
	}
	return p
}

// run does a block of any size.
func (p *block) run() {
	switch {
	case p.rows == 0 || p.cols == 0:
	case p.depth == 0 || p.rows <= fewRows && p.depth <= maxDepth:
		multiply(p)
	case p.rows >= 24 && min(p.depth, maxDepth)*p.bStride > 2*cached:
		p.runPacked(false)
	default:
		p.inParts(nil, false)
	}
}

// runPacked copies b, or its transpose, piece by piece into a buffer without
// gaps: rows far apart would compete for a few sets of the cache. Go zeroes the
// buffer, so it comes in sizes.
func (p *block) runPacked(transposed bool) {
	depth, cols := min(p.depth, maxDepth), roundUp(p.cols, active.lanes)
	switch {
	case p.rows == 0 || p.cols == 0:
	case depth*cols <= cached/4:
		var buffer [cached/4 + line]float32
		p.inParts(buffer[:], transposed)
	case depth*min(cols, active.panel) <= cached:
		var buffer [cached + line]float32
		p.inParts(buffer[:], transposed)
	default:
		var buffer [maxDepth*widestPanel + line]float32
		p.inParts(buffer[:], transposed)
	}
}

// inParts cuts a block to fit the caches, and packs b if given a buffer.
func (p *block) inParts(buffer []float32, transposed bool) {
	depthStep, colStep := evenStep(p.depth, maxDepth), p.cols
	if buffer != nil {
		skip := int(-uintptr(unsafe.Pointer(&buffer[0])) / 4 % line)
		buffer = buffer[skip:][:len(buffer)-line]
		if depthStep*roundUp(p.cols, active.lanes) > len(buffer) {
			colStep = len(buffer) / depthStep / active.panel * active.panel
		}
	}
	part := *p
	for k := 0; k < p.depth; k += depthStep {
		part.depth, part.finish = min(depthStep, p.depth-k), keep
		if k+depthStep >= p.depth {
			part.finish = p.finish
		}
		start := p.start
		if k > 0 {
			start, part.startStride = p.dst, p.dstStride
		}
		for j := 0; j < p.cols; j += colStep {
			part.cols = min(colStep, p.cols-j)
			switch {
			case buffer == nil:
				part.b = p.b[k*p.bStride:]
			case transposed:
				part.b, part.bStride = buffer, roundUp(part.cols, active.lanes)
				transposeAll(buffer, p.b[j*p.bStride+k:], part.bStride, p.bStride, part.cols, part.depth)
			default:
				part.b, part.bStride = buffer, roundUp(part.cols, active.lanes)
				copyRows(buffer, p.b[k*p.bStride+j:], part.bStride, p.bStride, part.depth, part.cols)
			}
			// Each panel rereads these rows of a, and fills in its share of dst's cache lines.
			rowStep := 24
			if part.cols <= part.panel {
				rowStep = 20 * 24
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
	}
}

// evenStep returns a step of at most limit that cuts n into near-equal parts.
func evenStep(n, limit int) int {
	if n <= limit {
		return n
	}
	parts := (n + limit - 1) / limit
	return roundUp((n+parts-1)/parts, 4)
}

func roundUp(n, powerOfTwo int) int { return (n + powerOfTwo - 1) &^ (powerOfTwo - 1) }

// transposeAll sets dst to the transpose of x, which is rows × cols.
func transposeAll(dst, x []float32, dstStride, xStride, rows, cols int) {
	wholeRows, wholeCols := rows&^(active.lanes-1), cols&^3
	transpose(dst, x, dstStride, xStride, wholeRows, wholeCols)
	if wholeRows < rows {
		transposeGeneric(dst[wholeRows:], x[wholeRows*xStride:], dstStride, xStride, rows-wholeRows, wholeCols)
	}
	if wholeCols < cols {
		transposeGeneric(dst[wholeCols*dstStride:], x[wholeCols:], dstStride, xStride, rows, cols-wholeCols)
	}
}
