package ad

import "github.com/gymbridge/gymbridge/internal/compute/kernel"

// imageGroup images go through a convolution together: enough to fill the
// kernels' tiles, and few enough to stay in the cache.
const imageGroup = 4

// Image is the layout of a row that holds an image: an array of
// Planes × Height × Width × Depth. It has Planes × Depth channels, so they may
// come first, last or both.
type Image struct {
	Planes int `json:"planes"`
	Height int `json:"height"`
	Width  int `json:"width"`
	Depth  int `json:"depth"`
}

func (m Image) check(x *node) {
	require(product(m.Planes, m.Height, m.Width, m.Depth) == x.cols, "%v does not hold images of %d×%d×%d×%d", x.shape, m.Planes, m.Height, m.Width, m.Depth)
}

// AsImage returns x with its rows marked as images. Elementwise operations keep the mark.
func AsImage(x Value, layout Image) Value {
	y := apply(asImage{layout: layout}, x)
	y.image = layout
	return y
}

// Image returns the layout of v's rows, if they are marked as images.
func (v Value) Image() (layout Image, ok bool) { return v.image, v.image != Image{} }

func imageOf(x Value) Image {
	layout, ok := x.Image()
	require(ok, "%v is not an image; say how it is laid out with AsImage", x)
	return layout
}

type asImage struct {
	watch
	layout Image
}

func (op asImage) shape(in []*node) shape {
	op.layout.check(in[0])
	return in[0].shape
}

// Conv slides filters of height × width over images, without padding. The
// weights have a column for each filter, and a row for each element under it:
// planes × height × width × depth. The result has one plane, whose depth is the filters.
func Conv(images, weights, bias Value, height, width, stride int) Value {
	op := conv{window: window{imageOf(images), height, width, stride}}
	y := apply(op, images, weights, bias)
	y.image = Image{1, op.down(), op.across(), weights.cols}
	return y
}

// window is how a filter moves over an image.
type window struct {
	Image  Image `json:"image"`
	Height int   `json:"height"`
	Width  int   `json:"width"`
	Stride int   `json:"stride"`
}

func (w window) down() int   { return (w.Image.Height-w.Height)/w.Stride + 1 }
func (w window) across() int { return (w.Image.Width-w.Width)/w.Stride + 1 }
func (w window) places() int { return w.down() * w.across() }
func (w window) size() int   { return w.Image.Planes * w.Height * w.run() }

// run counts the elements of a window that lie side by side.
func (w window) run() int { return w.Width * w.Image.Depth }

// windows holds where the windows of a group of images start, and the elements within one.
type windows struct{ corners, elements kernel.Offsets }

// work also prepares n to read windows.
func (w window) work(n, images *node, filters int, owner *Params) work {
	if m := w.Image; n.windows == nil {
		axis := func(count, step int) kernel.Axis { return kernel.Axis{Count: count, Step: step} }
		line := m.Width * m.Depth
		n.windows = &windows{
			kernel.Grid(axis(imageGroup, images.cols), axis(w.down(), w.Stride*line), axis(w.across(), w.Stride*m.Depth)),
			kernel.Grid(axis(m.Planes, m.Height*line), axis(w.Height, line), axis(w.run(), 1)),
		}
	}
	return work{block: imageGroup, owner: owner}.costing(images, images.rows*w.places()*w.size()*filters)
}

// of views images lo to hi-1, at most a group of them, as a row for each window.
func (w *windows) of(images *node, lo, hi int) kernel.Windows {
	return kernel.Windows{Data: images.data[lo*images.cols:], Rows: w.corners[:(hi-lo)*len(w.corners)/imageGroup], Cols: w.elements}
}

// pixels views images lo to hi-1 as a row for each pixel.
func (n *node) pixels(lo, hi, depth int) kernel.Matrix {
	return kernel.Dense((hi-lo)*n.cols/depth, depth, n.data[lo*n.cols:])
}

// conv is a dense layer applied to every window, which it reads where it lies.
type conv struct {
	window
	fused
}

func (op conv) with(act activation) affine { return conv{op.window, fused{act}} }

func (op conv) shape(in []*node) shape {
	checkWeights(in)
	op.Image.check(in[0])
	require(min(op.Height, op.Width, op.Stride) >= 1 && op.Height <= op.Image.Height && op.Width <= op.Image.Width && op.Stride <= maxSize,
		"a filter of %d×%d with stride %d does not fit an image of %d×%d", op.Height, op.Width, op.Stride, op.Image.Height, op.Image.Width)
	require(in[1].rows == op.size(), "its filters cover %d elements, but its weights are %v", op.size(), in[1].shape)
	return in[0].withCols(product(op.down(), op.across(), in[1].cols))
}

func (op conv) plan(n *node) work { return op.work(n, n.in[0], n.in[1].cols, n.in[1].params) }

func (op conv) forward(n *node, s span) {
	weights := n.in[1].whole()
	for lo, end := s.lo*n.rows, s.hi*n.rows; lo < end; lo += imageGroup {
		hi := min(end, lo+imageGroup)
		kernel.MulWindows(n.pixels(lo, hi, weights.Cols), n.windows.of(n.in[0], lo, hi), weights, n.bias(), kernel.Activation(op.Activation))
	}
}

func (op conv) inputGradient(n *node, delta Value) Value {
	return apply(convInputGradient{window: op.window}, delta, apply(transposeRuns{op.run()}, n.input(1)))
}

func (op conv) weightGradient(n *node, delta Value) Value {
	return apply(convWeightGradient{op.window}, n.input(0), delta)
}

// transposeRuns transposes the weights of each run of a window.
type transposeRuns struct{ run int }

func (transposeRuns) shape(in []*node) shape { return in[0].shape }

func (op transposeRuns) forward(n *node, _ span) {
	for k := 0; k < n.rows; k += op.run {
		kernel.Transpose(kernel.Dense(n.cols, op.run, n.data[k*n.cols:]), n.in[0].whole().RowRange(k, k+op.run))
	}
}

// convInputGradient adds the gradient of every window to the elements under it.
type convInputGradient struct {
	window
	act activation
}

func (op convInputGradient) shape(in []*node) shape {
	return in[0].withCols(op.Image.Planes * op.Image.Height * op.Image.Width * op.Image.Depth)
}

func (op convInputGradient) withSlope(act activation) (primitive, bool) {
	return convInputGradient{op.window, act}, op.act == none
}

func (op convInputGradient) plan(n *node) work {
	w := op.work(n, n, n.in[1].cols, n.in[1].in[0].params)
	w.scratch = op.places() * op.run()
	return w
}

func (op convInputGradient) forward(n *node, s span) {
	turned, run := n.in[1], op.run()
	dRuns := kernel.Dense(op.places(), run, s.scratch)
	for i := s.lo * n.rows; i < s.hi*n.rows; i++ {
		dImage, delta := n.data[i*n.cols:][:n.cols], n.in[0].pixels(i, i+1, turned.cols)
		clear(dImage)
		for k := 0; k < turned.rows; k += run {
			kernel.Mul(dRuns, delta, kernel.Dense(turned.cols, run, turned.data[k*turned.cols:]), nil, kernel.Identity)
			under := dImage[n.windows.elements.At(k):]
			for place := range dRuns.Rows {
				kernel.Axpy(under[n.windows.corners.At(place):][:run], 1, dRuns.Data[place*run:])
			}
		}
		if op.act != none {
			kernel.MulSlope(dImage, n.in[2].data[i*n.cols:], kernel.Activation(op.act))
		}
	}
}

type convWeightGradient struct{ window }

func (op convWeightGradient) shape(in []*node) shape {
	return shape{rows: op.size(), cols: in[1].cols / op.places()}
}

func (op convWeightGradient) plan(n *node) work {
	w := op.work(n, n.in[0], n.cols, n.params)
	w.units, w.grain = n.rows, 2
	return w
}

func (convWeightGradient) forward(n *node, s span) {
	addWindows(n, s.lo, s.hi, 0, n.in[0].whole().Rows)
}

func (convWeightGradient) accumulate(n *node, s span) {
	addWindows(n, 0, n.rows, s.lo*n.in[0].rows, s.hi*n.in[0].rows)
}

// addWindows adds images first to end-1 to rows top to bottom-1 of a convWeightGradient.
func addWindows(n *node, top, bottom, first, end int) {
	dWeights := n.whole().RowRange(top, bottom)
	if first == 0 {
		clear(n.data[top*n.cols : bottom*n.cols])
	}
	for lo := first; lo < end; lo += imageGroup {
		hi := min(end, lo+imageGroup)
		w := n.windows.of(n.in[0], lo, hi)
		w.Rows, w.Cols = w.Cols[top:bottom], w.Rows
		kernel.MulAddWindows(dWeights, w, n.in[1].pixels(lo, hi, n.cols))
	}
}

// Pad puts a border of zeros around images. A negative border crops them.
func Pad(images Value, border int) Value {
	op := pad{Image: imageOf(images), Border: border}
	y := apply(op, images)
	y.image = op.padded()
	return y
}

type pad struct {
	linear
	Image  Image `json:"image"`
	Border int   `json:"border"`
}

func (op pad) padded() Image {
	return Image{op.Image.Planes, op.Image.Height + 2*op.Border, op.Image.Width + 2*op.Border, op.Image.Depth}
}

func (op pad) shape(in []*node) shape {
	arity(in, 1, 1)
	op.Image.check(in[0])
	require(-maxSize <= op.Border && op.Border <= maxSize, "a border of %d is not possible", op.Border)
	m := op.padded()
	return in[0].withCols(product(m.Planes, m.Height, m.Width, m.Depth))
}

func (op pad) forward(n *node, s span) {
	from, to := op.Image, op.padded()
	// common views what a plane of one image has in common with the other.
	common := func(data []float32, plane int, m Image, border int) kernel.Matrix {
		all := kernel.Dense(m.Height, m.Width*m.Depth, data[plane*m.Height*m.Width*m.Depth:])
		return all.RowRange(border, all.Rows-border).ColRange(border*m.Depth, all.Cols-border*m.Depth)
	}
	dst, x := n.part(s), n.in[0].part(s)
	clear(dst)
	for plane := range (s.hi - s.lo) * n.rows * to.Planes {
		kernel.Copy(common(dst, plane, to, max(op.Border, 0)), common(x, plane, from, max(-op.Border, 0)))
	}
}

func (op pad) backward(_ *node, dy Value, _ int) Value {
	return apply(pad{Image: op.padded(), Border: -op.Border}, dy)
}
