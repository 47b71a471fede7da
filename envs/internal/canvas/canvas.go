// Package canvas paints the pictures of the native envs and games.
package canvas

import (
	"image"
	"image/color"
	"image/draw"
	"math"
	"math/cmplx"

	"golang.org/x/image/vector"
)

// The palette.
var (
	Paper  = color.RGBA{250, 250, 247, 255}
	Ground = color.RGBA{222, 228, 222, 255}
	Ink    = color.RGBA{44, 52, 64, 255}
	Blue   = color.RGBA{52, 120, 190, 255}
	Orange = color.RGBA{235, 140, 52, 255}
	Green  = color.RGBA{60, 160, 110, 255}
)

// Point is a place in an env's own units, with the imaginary axis pointing up.
// Multiplying by a unit number turns it.
type Point = complex128

// Canvas paints anti-aliased shapes.
type Canvas struct {
	Picture *image.RGBA
	centre  Point
	scale   float64 // pixels per unit
	raster  vector.Rasterizer
}

// New returns a blank picture that shows span units from left to right.
func New(width, height int, centre Point, span float64) *Canvas {
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.Draw(picture, picture.Rect, image.NewUniform(Paper), image.Point{}, draw.Src)
	return &Canvas{Picture: picture, centre: centre, scale: float64(width) / span}
}

// Polygon paints the inside of the corners.
func (c *Canvas) Polygon(fill color.Color, corners ...Point) {
	frame := c.Picture.Rect
	pixel := func(p Point) (x, y float32) {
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
	// The rasteriser would blend every pixel of the box. DrawMask passes over those that the shape leaves out.
	mask := image.NewAlpha(c.raster.Bounds())
	c.raster.DrawOp = draw.Src
	c.raster.Draw(mask, mask.Rect, image.Opaque, image.Point{})
	draw.DrawMask(c.Picture, box, image.NewUniform(fill), image.Point{}, mask, image.Point{}, draw.Over)
}

// Rod paints a line with round ends.
func (c *Canvas) Rod(fill color.Color, from, to Point, radius float64) {
	side := cmplx.Phase(to-from) + math.Pi/2
	c.Polygon(fill, append(Arc(from, radius, side, math.Pi), Arc(to, radius, side+math.Pi, math.Pi)...)...)
}

// Disc paints a filled circle.
func (c *Canvas) Disc(fill color.Color, centre Point, radius float64) {
	c.Rod(fill, centre, centre, radius)
}

// Joint paints a hinge or a wheel.
func (c *Canvas) Joint(centre Point, radius float64) {
	c.Disc(Ink, centre, radius)
	c.Disc(Paper, centre, radius*0.4)
}

// Arc returns points on a circle, anticlockwise from the angle start.
func Arc(centre Point, radius, start, sweep float64) []Point {
	const segments = 32
	points := make([]Point, segments+1)
	for i := range points {
		points[i] = centre + cmplx.Rect(radius, start+sweep*float64(i)/segments)
	}
	return points
}
