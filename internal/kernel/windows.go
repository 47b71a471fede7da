package kernel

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

// Windows is the matrix whose element (i, k) is Data[Rows.At(i)+Cols.At(k)].
// With a row for each place of a filter on an image and a column for each pixel
// under it, a convolution is a multiply that copies nothing.
type Windows struct {
	Data       []float32
	Rows, Cols Offsets
}

// MulWindows sets dst = ReLU(a·b + bias).
func MulWindows(dst Matrix, a Windows, b Matrix, bias []float32) {
	require(len(bias) >= dst.Cols)
	a.multiply(&dst, &b, bias, 0, rectify)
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
		dst: dst.Data, dstStride: dst.Stride, start: start, startStride: startStride, a: a.Data, rowAt: a.Rows,
		bStride: b.Stride, bBytes: 4 * b.Stride, rows: rows, cols: dst.Cols, panel: active.panel,
	}
	parts := (depth + maxDepth - 1) / maxDepth
	for k, step := 0, (depth+parts-1)/parts; k < depth; k += step {
		p.depth = min(step, depth-k)
		p.b, p.colAt, p.lastCol = b.from(k, 0), a.Cols[k:], &a.Cols[k+p.depth-1]
		if k+step >= depth {
			p.finish = last
		}
		gather(&p)
		p.start, p.startStride = dst.Data, dst.Stride
	}
}
