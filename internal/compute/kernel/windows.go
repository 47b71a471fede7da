package kernel

import "sort"

// offset is a distance in bytes.
type offset int

// Offsets are ascending places in a slice of floats.
type Offsets []offset

// Axis is Count places, each Step floats after the one before.
type Axis struct{ Count, Step int }

// Grid returns every sum of one place from each axis, the last axis turning
// fastest. The sums must ascend.
func Grid(axes ...Axis) Offsets {
	places := Offsets{0}
	for _, axis := range axes {
		finer := make(Offsets, 0, len(places)*axis.Count)
		for _, place := range places {
			for i := range axis.Count {
				next := place + offset(4*i*axis.Step)
				require(len(finer) == 0 || next > finer[len(finer)-1])
				finer = append(finer, next)
			}
		}
		places = finer
	}
	return places
}

// At returns place i, in floats.
func (o Offsets) At(i int) int { return int(o[i] / 4) }

// run counts the first places that lie side by side.
func (o Offsets) run() int {
	return sort.Search(len(o), func(i int) bool { return o[i]-o[0] > offset(4*i) })
}

// copyWindows sets element (i, k) of dst to x[rows.At(i)+cols.At(k)].
func copyWindows(dst []float32, dstStride int, x []float32, rows, cols Offsets) {
	for k, run := 0, 0; k < len(cols); k += run {
		run = cols[k:].run()
		for i := range rows {
			copy(dst[i*dstStride+k:][:run], x[rows.At(i)+cols.At(k):])
		}
	}
}

// Windows is the matrix whose element (i, k) is Data[Rows.At(i)+Cols.At(k)].
// With a row for each place of a filter on an image and a column for each pixel
// under it, a convolution is a multiply that copies nothing.
type Windows struct {
	Data       []float32
	Rows, Cols Offsets
}

// MulWindows sets dst = act(a·b + bias). The bias may be nil.
func MulWindows(dst Matrix, a Windows, b Matrix, bias []float32, act Activation) {
	require(bias == nil || len(bias) >= dst.Cols)
	last := keep
	if act == ReLU {
		last = rectify
	}
	if a.multiply(&dst, &b, bias, 0, last); act == Tanh {
		inPlace(tanhs, dst.Data, dst.Stride, dst.Rows, dst.Cols)
	}
}

// MulAddWindows adds a·b to dst.
func MulAddWindows(dst Matrix, a Windows, b Matrix) {
	a.multiply(&dst, &b, dst.Data, dst.Stride, keep)
}

func (a *Windows) multiply(dst, b *Matrix, start []float32, startStride int, last finish) {
	rows, depth := len(a.Rows), len(a.Cols)
	require(dst.is(rows, b.Cols) && b.is(depth, dst.Cols) && depth > 0)
	if rows == 0 || dst.Cols == 0 {
		return
	}
	require(a.Rows.At(rows-1)+a.Cols.At(depth-1) < len(a.Data))
	p := block{
		dst: dst.Data, dstStride: dst.Stride, start: start, startStride: startStride, a: a.Data, rowAt: a.Rows, colAt: a.Cols,
		b: b.Data, bStride: b.Stride, bStep: 1, rows: rows, cols: dst.Cols, depth: depth, panel: active.panel, finish: last,
	}
	if maySkipZeros(rows, p.cols, depth) && p.isSparse() {
		p.runSparse()
		return
	}
	if p.cols <= 2*p.panel || p.panel*maxDepth > cached || rows < rowBlock {
		p.gatherInParts(nil)
		return
	}
	// Rows this far apart compete for a few sets of the cache, so each panel is copied.
	var buffer [cached + line]float32
	for j := 0; j < dst.Cols; j += p.panel {
		p.dst, p.b, p.cols = dst.Data[j:], b.Data[j:], min(p.panel, dst.Cols-j)
		if start != nil {
			p.start = start[j:]
		}
		p.gatherInParts(aligned(buffer[:]))
	}
}

// gatherInParts cuts k to fit the cache. If there is a buffer, each piece of b
// is copied there first.
func (p *block) gatherInParts(buffer []float32) {
	part, step := *p, p.depthStep()
	for k := 0; k < p.depth; k += step {
		part.depth, part.finish = min(step, p.depth-k), keep
		if k+step >= p.depth {
			part.finish = p.finish
		}
		part.b, part.colAt, part.lastCol = p.b[k*p.bStride:], p.colAt[k:], &p.colAt[k+part.depth-1]
		if buffer != nil {
			copyRows(buffer, part.b, p.panel, p.bStride, part.depth, p.cols)
			part.b, part.bStride = buffer, p.panel
		}
		part.bBytes = 4 * part.bStride
		gather(&part)
		part.start, part.startStride = p.dst, p.dstStride
	}
}
