package classic

import (
	"image"
	"image/color"
	"image/draw"
	"math"
	"math/cmplx"

	"golang.org/x/image/vector"
)

// point is a place in an env's own units, with the imaginary axis pointing up.
// Multiplying by a unit number turns it.
type point = complex128

// canvas paints anti-aliased shapes.
type canvas struct {
	picture *image.RGBA
	centre  point
	scale   float64 // pixels per unit
	raster  vector.Rasterizer
}

// newCanvas returns a blank picture that shows span units from left to right.
func newCanvas(width, height int, centre point, span float64) *canvas {
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.Draw(picture, picture.Rect, image.NewUniform(paper), image.Point{}, draw.Src)
	return &canvas{picture: picture, centre: centre, scale: float64(width) / span}
}

func (c *canvas) polygon(fill color.Color, corners ...point) {
	frame := c.picture.Rect
	pixel := func(p point) (x, y float32) {
		p -= c.centre
		return float32(frame.Dx()/2) + float32(c.scale*real(p)), float32(frame.Dy()/2) - float32(c.scale*imag(p))
	}
	// Rasterising costs by area, so keep to the shape's own box.
	var box image.Rectangle
	for _, p := range corners {
		x, y := pixel(p)
		box = box.Union(image.Rect(int(x)-1, int(y)-1, int(x)+2, int(y)+2))
	}
	if box = box.Intersect(frame); box.Empty() {
		return
	}
	c.raster.Reset(box.Dx(), box.Dy())
	trace := c.raster.MoveTo
	for _, p := range corners {
		x, y := pixel(p)
		trace(x-float32(box.Min.X), y-float32(box.Min.Y))
		trace = c.raster.LineTo
	}
	c.raster.ClosePath()
	c.raster.Draw(c.picture, box, image.NewUniform(fill), image.Point{})
}

// rod paints a line with round ends.
func (c *canvas) rod(fill color.Color, from, to point, radius float64) {
	side := cmplx.Phase(to-from) + math.Pi/2
	c.polygon(fill, append(arc(from, radius, side, math.Pi), arc(to, radius, side+math.Pi, math.Pi)...)...)
}

func (c *canvas) disc(fill color.Color, centre point, radius float64) {
	c.rod(fill, centre, centre, radius)
}

// joint paints a hinge or a wheel.
func (c *canvas) joint(centre point, radius float64) {
	c.disc(ink, centre, radius)
	c.disc(paper, centre, radius*0.4)
}

// arc returns points on a circle, anticlockwise from the angle start.
func arc(centre point, radius, start, sweep float64) []point {
	const segments = 32
	points := make([]point, segments+1)
	for i := range points {
		points[i] = centre + cmplx.Rect(radius, start+sweep*float64(i)/segments)
	}
	return points
}
