package kernel

import "unsafe"

// Mul sets dst = act(a·b + bias). The bias may be nil. As in all the
// multiplies, dst must not overlap the inputs.
func Mul(dst, a, b Matrix, bias []float32, act Activation) {
	require(dst.is(a.Rows, b.Cols) && a.is(dst.Rows, b.Rows) && b.is(a.Cols, dst.Cols) &&
		(bias == nil || len(bias) >= dst.Cols))
	// This way sums in another order, so it is chosen by what no split can change.
	if act == Identity && b.Stride <= min(4, active.lanes/2) && 16 <= b.Rows && b.Rows <= maxDepth {
		mulByColumns(&dst, &a, &b, bias)
		return
	}
	// An actor loses a few percent if this comes from product, whose result is copied.
	var p block
	p.dst, p.dstStride, p.rows, p.cols, p.start = dst.Data, dst.Stride, dst.Rows, dst.Cols, bias
	p.a, p.aStride, p.aStep, p.depth = a.Data, a.Stride, 1, a.Cols
	p.b, p.bStride, p.bStep, p.panel = b.Data, b.Stride, 1, panelFor(dst.Rows)
	if act == ReLU {
		p.finish = rectify
	}
	if act == ReLU && p.rows == 1 && p.streams() {
		p.runSkippingZeros()
		return
	}
	if act != Tanh {
		p.run()
		return
	}
	// A batch of rows is still in cache when its turn for tanh comes.
	const batch = 16 * rowBlock
	for i := 0; i < dst.Rows; i += batch {
		p.dst, p.a, p.rows = dst.from(i, 0), a.from(i, 0), min(batch, dst.Rows-i)
		p.run()
		inPlace(tanhs, p.dst, p.dstStride, p.rows, p.cols)
	}
}

// mulByColumns takes dot products, for an output layer too narrow to fill a vector.
func mulByColumns(dst, a, b *Matrix, bias []float32) {
	dots := func(j int, column []float32) {
		var start float32
		if bias != nil {
			start = bias[j]
		}
		dotRows(dst.from(0, j), a.Data, column[:b.Rows], dst.Stride, a.Stride, dst.Rows, start)
	}
	if b.Stride == 1 && dst.Cols == 1 {
		dots(0, b.Data)
		return
	}
	var buffer [maxDepth]float32
	for j := range dst.Cols {
		copyColumn(buffer[:], b.from(0, j), 1, b.Stride, b.Rows)
		dots(j, buffer[:])
	}
}

// MulAdd adds a·b to dst.
func MulAdd(dst, a, b Matrix) {
	require(dst.is(a.Rows, b.Cols) && a.is(dst.Rows, b.Rows) && b.is(a.Cols, dst.Cols))
	p := product(&dst, &a, &b)
	p.start, p.startStride = dst.Data, dst.Stride
	p.run()
}

// MulTransA sets dst = aᵀ·b.
func MulTransA(dst, a, b Matrix) { mulTransA(&dst, &a, &b, false) }

// MulAddTransA adds aᵀ·b to dst. Adding the parts of a batch in turn gives the bits of the whole.
func MulAddTransA(dst, a, b Matrix) { mulTransA(&dst, &a, &b, true) }

func mulTransA(dst, a, b *Matrix, adds bool) {
	require(dst.is(a.Cols, b.Cols) && a.is(b.Rows, dst.Rows) && b.is(a.Rows, dst.Cols))
	// A narrow dst leaves vectors half empty, and its transpose, bᵀ·a, does not.
	isNarrow := dst.Cols < active.panel && dst.Cols&(active.lanes-1) != 0 && dst.Rows >= 4*dst.Cols && a.Rows >= 16
	switch {
	case isNarrow && dst.Stride == 1:
		runTransA(&Matrix{1, dst.Rows, dst.Rows, dst.Data}, b, a, adds)
	case isNarrow:
		var buffer [1024]float32
		runTurned(dst, a, b, adds, buffer[:])
	case dst.Cols*word <= len(pieces{}.a)-line && isSparser(b, a):
		buffers := freePieces.Get().(*pieces)
		runTurned(dst, a, b, adds, aligned(buffers.a[:]))
		freePieces.Put(buffers)
	default:
		runTransA(dst, a, b, adds)
	}
}

// runTurned computes the transpose of dst, a piece at a time.
func runTurned(dst, a, b *Matrix, adds bool, buffer []float32) {
	step := len(buffer) / dst.Cols &^ (active.lanes - 1)
	if step > word {
		step &^= word - 1
	}
	for i := 0; i < dst.Rows; i += step {
		n := min(step, dst.Rows-i)
		turned, part := Dense(dst.Cols, n, buffer), a.ColRange(i, i+n)
		if adds {
			transposeAll(turned.Data, dst.from(i, 0), n, dst.Stride, n, dst.Cols)
		}
		runTransA(&turned, b, &part, adds)
		transposeAll(dst.from(i, 0), turned.Data, dst.Stride, n, dst.Cols, n)
	}
}

func runTransA(dst, a, b *Matrix, adds bool) {
	p := product(dst, a, b)
	p.aStride, p.aStep, p.depth = 1, a.Stride, a.Rows
	if adds {
		p.start, p.startStride = dst.Data, dst.Stride
	}
	p.run()
}

// MulTransB sets dst = (a·bᵀ) ⊙ act'(y), where y is the activation's output.
// Identity ignores y.
func MulTransB(dst, a, b, y Matrix, act Activation) {
	require(dst.is(a.Rows, b.Rows) && a.is(dst.Rows, b.Cols) && b.is(dst.Cols, a.Cols))
	p := product(&dst, &a, &b)
	p.bStride, p.bStep = 1, b.Stride
	if act != Identity {
		require(y.is(dst.Rows, dst.Cols))
		p.y, p.yStride, p.finish = y.Data, y.Stride, reluSlope
		if act == Tanh {
			p.finish = tanhSlope
		}
	}
	p.run()
}

// DotRows is [MulTransB] without a slope, for a b of so few rows that dot
// products are faster. It sums in another order.
func DotRows(dst, a, b Matrix) {
	require(dst.is(a.Rows, b.Rows) && a.is(dst.Rows, b.Cols) && b.is(dst.Cols, a.Cols))
	for j := range dst.Cols {
		dotRows(dst.from(0, j), a.Data, b.from(j, 0)[:b.Cols], dst.Stride, a.Stride, dst.Rows, 0)
	}
}

// SumRows sets dst to the sum of the rows of m.
func SumRows(dst []float32, m Matrix) { sumRows(dst, nil, &m) }

// AddRows adds the rows of m to dst, in their order.
func AddRows(dst []float32, m Matrix) { sumRows(dst, dst, &m) }

func sumRows(dst, start []float32, m *Matrix) {
	require(m.is(m.Rows, m.Cols) && len(dst) >= m.Cols)
	p := product(&Matrix{1, m.Cols, m.Cols, dst}, &Matrix{1, m.Rows, 0, []float32{1}}, m)
	p.start, p.aStep = start, 0
	p.run()
}

// Transpose sets dst = xᵀ.
func Transpose(dst, x Matrix) {
	require(dst.is(x.Cols, x.Rows) && x.is(dst.Cols, dst.Rows))
	transposeAll(dst.Data, x.Data, dst.Stride, x.Stride, x.Rows, x.Cols)
}

// Copy sets dst = x.
func Copy(dst, x Matrix) {
	require(dst.is(x.Rows, x.Cols) && x.is(dst.Rows, dst.Cols))
	if dst.Cols == 1 {
		copyColumn(dst.Data, x.Data, dst.Stride, x.Stride, x.Rows)
	} else if dst.Cols > 0 {
		copyRows(dst.Data, x.Data, dst.Stride, x.Stride, x.Rows, x.Cols)
	}
}

// copyColumn copies n elements that are a stride apart. It checks the bounds
// once, since a check for each element would take as long as the copying.
func copyColumn(dst, x []float32, dstStride, xStride, n int) {
	if n <= 0 {
		return
	}
	_, _ = dst[(n-1)*dstStride], x[(n-1)*xStride]
	to, from := unsafe.Pointer(&dst[0]), unsafe.Pointer(&x[0])
	i, j := 0, 0
	for ; n >= 2; i, j, n = i+8*dstStride, j+8*xStride, n-2 {
		*(*float32)(unsafe.Add(to, i)) = *(*float32)(unsafe.Add(from, j))
		*(*float32)(unsafe.Add(to, i+4*dstStride)) = *(*float32)(unsafe.Add(from, j+4*xStride))
	}
	if n == 1 {
		*(*float32)(unsafe.Add(to, i)) = *(*float32)(unsafe.Add(from, j))
	}
}
