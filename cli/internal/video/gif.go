package video

import (
	"bytes"
	"image"
	"image/color"
	"image/gif"
	"io"
	"math"
	"slices"
)

const (
	maxGIFBytes = 256 << 20
	maxGIFRate  = 50 // browsers slow a faster GIF down to 10 frames a second
	paletteCost = 256 * 20
)

type gifEncoder struct {
	fps       float64
	maxBytes  int
	seen      int // frames offered
	stride    int // one frame in so many is kept
	frames    []*image.Paletted
	quantizer quantizer
}

func newGIF(fps float64, maxBytes int) *gifEncoder {
	return &gifEncoder{fps: fps, maxBytes: maxBytes, stride: int(math.Ceil(fps / maxGIFRate))}
}

func (g *gifEncoder) add(frame *image.RGBA) error {
	if g.seen%g.stride == 0 {
		g.frames = append(g.frames, g.quantizer.reduce(frame))
	}
	g.seen++
	if n := len(g.frames); n > 1 && n*(len(g.frames[0].Pix)+paletteCost) > g.maxBytes {
		var kept []*image.Paletted
		for i := 0; i < n; i += 2 {
			kept = append(kept, g.frames[i])
		}
		g.frames, g.stride = kept, 2*g.stride
	}
	return nil
}

func (g *gifEncoder) finish(w io.Writer) error {
	// Delays are whole hundredths of a second. Rounding the clock, and not each
	// delay, keeps the pace true.
	clock := func(kept int) int { return int(float64(100*min(kept*g.stride, g.seen)) / g.fps) }
	delays := make([]int, len(g.frames))
	for i := range delays {
		delays[i] = max(clock(i+1)-clock(i), 100/maxGIFRate)
	}
	// Each frame is drawn over the one before, so it needs only the part that has changed.
	parts := slices.Clone(g.frames)
	for i := 1; i < len(parts); i++ {
		parts[i] = g.frames[i].SubImage(changed(g.frames[i-1], g.frames[i])).(*image.Paletted)
	}
	return gif.EncodeAll(w, &gif.GIF{Image: parts, Delay: delays, Disposal: bytes.Repeat([]byte{gif.DisposalNone}, len(parts))})
}

// changed returns the box around the pixels whose colours differ, or one pixel if there are none.
func changed(a, b *image.Paletted) (box image.Rectangle) {
	colours := func(frame *image.Paletted) (table [256]color.RGBA) {
		for i, c := range frame.Palette {
			table[i] = c.(color.RGBA)
		}
		return table
	}
	before, after, width := colours(a), colours(b), b.Rect.Dx()
	for y := range b.Rect.Dy() {
		was, is := a.Pix[y*width:][:width], b.Pix[y*width:][:width]
		left, right := 0, width
		for left < width && before[was[left]] == after[is[left]] {
			left++
		}
		for right > left && before[was[right-1]] == after[is[right-1]] {
			right--
		}
		box = box.Union(image.Rect(left, y, right, y+1))
	}
	if box.Empty() {
		return image.Rect(0, 0, 1, 1)
	}
	return box
}

func (g *gifEncoder) release() { g.frames = nil }
