package gpu

import "github.com/gymbridge/gymbridge/internal/compute/kernel"

// Image is the layout of an image, as ad.Image is.
type Image struct{ Planes, Height, Width, Depth int }

// Window is how a filter moves over images.
type Window struct {
	Image                 Image
	Height, Width, Stride int
}

// Of views images as a row for each place of the window, without a copy.
func (w Window) Of(images Matrix) Factor {
	m := w.Image
	down, across, line := (m.Height-w.Height)/w.Stride+1, (m.Width-w.Width)/w.Stride+1, m.Width*m.Depth
	return Factor{
		data: images.Data, rows: images.Rows * down * across, cols: m.Planes * w.Height * w.Width * m.Depth,
		down:   Axis{across, down, w.Stride * m.Depth, w.Stride * line, images.Stride},
		across: Axis{w.Width * m.Depth, w.Height, 1, line, m.Height * line},
	}
}

// The operations of images.comp.
const (
	padImages = iota
	foldWindows
	readFrames
)

func (p *Program) images(op int, dst, x, y Buffer, w Window, act kernel.Activation, border int) {
	m := w.Image
	p.launch("images", groupsFor(dst.len), written(dst), x, y, op, dst.len, m.Planes, m.Height, m.Width, m.Depth, w.Height, w.Width, w.Stride, int(act), border)
}

// Pad puts a border of zeros around images, or crops them. The layout is that of the result.
func (p *Program) Pad(dst, images Buffer, layout Image, border int) {
	p.images(padImages, dst, images, Buffer{}, Window{Image: layout}, kernel.Identity, border)
}

// Fold sets each element of some images to the sum of what the windows over it
// hold for it, times act'(y).
func (p *Program) Fold(dst, windows Buffer, w Window, y Buffer, act kernel.Activation) {
	p.images(foldWindows, dst, windows, y, w, act, 0)
}

// Frames makes images of frames of bytes, divided by 255. The frames are an image's
// planes, or its depth if it has one plane. Each address takes the bits of two floats, the low ones first.
func (p *Program) Frames(dst, addresses Buffer, layout Image) {
	p.images(readFrames, dst, addresses, Buffer{}, Window{Image: layout}, kernel.Identity, 0)
}
