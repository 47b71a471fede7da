// Package chart draws learning curves and scatter plots.
package chart

import (
	"cmp"
	"fmt"
	"image/color"
	"io"
	"math"
	"path/filepath"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgpdf"

	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
)

// StepsLabel names the usual horizontal axis.
const StepsLabel = "Environment steps"

// Chart is a figure of lines.
type Chart struct {
	Title, XLabel, YLabel string
	// Lines are in the legend's order, and each lies above the next.
	Lines []Line
	// LogX makes the horizontal axis logarithmic. Otherwise it starts at zero.
	LogX bool
}

// Line is one curve. Points that are not finite are left out.
type Line struct {
	// Label is the entry in the legend, if any.
	Label string
	// Style picks the colour and the dashes.
	Style int
	// Faint draws the line thin and grey, whatever its style.
	Faint bool
	// Guide draws it thin, black and dashed, as a level to read the others against.
	Guide bool
	X, Y  []float64
	// Low and High, if given, are the edges of a band.
	Low, High []float64
}

const (
	width, plotHeight = 5.5 * vg.Inch, 3.4 * vg.Inch
	margin            = 8 // points, as are the sizes below
	legendRow         = 13
	legendSample      = 22
	dotsPerInch       = 200
)

// Okabe and Ito's colours, which colour-blind readers can tell apart.
var colours = []color.NRGBA{
	{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
	{60, 60, 60, 255}, {86, 180, 233, 255}, {230, 159, 0, 255},
}

var faint = color.NRGBA{190, 190, 190, 255}

func (l Line) style() draw.LineStyle {
	if l.Faint {
		return draw.LineStyle{Color: faint, Width: 0.4}
	}
	if l.Guide {
		return draw.LineStyle{Color: color.NRGBA{A: 255}, Width: 0.7, Dashes: []vg.Length{3, 3}}
	}
	dashes := [][]vg.Length{nil, {5, 2}, {1.5, 1.5}, {6, 2, 1.5, 2}}
	return draw.LineStyle{Color: colours[l.Style%len(colours)], Width: 1.4, Dashes: dashes[l.Style/len(colours)%len(dashes)]}
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

// Save writes the chart as a PDF if path ends in .pdf, and else as a PNG.
func (c Chart) Save(path string) error {
	p, err := c.plot()
	if err != nil {
		return fmt.Errorf("drawing %s: %w", path, err)
	}
	key := newLegend(c.Lines, p.X.Tick.Label, width-3*margin)
	return save(path, width, plotHeight+key.height(), func(page draw.Canvas) {
		p.Draw(draw.Crop(page, 0, 0, key.height(), 0))
		key.draw(page)
	})
}

// save has paint draw within the margins of a page.
func save(path string, width, height vg.Length, paint func(draw.Canvas)) error {
	var page vg.CanvasWriterTo
	if filepath.Ext(path) == ".pdf" {
		page = pdfCanvas{vgpdf.New(width, height)}
	} else {
		page = vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(dotsPerInch))}
	}
	paint(draw.Crop(draw.New(page), margin, -2*margin, margin, -margin))
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := page.WriteTo(w)
		return err
	})
}

// pdfCanvas mends the colour of bands. Package vgpdf applies the opacity to
// channels that are already multiplied by it, which turns a tint grey.
type pdfCanvas struct{ *vgpdf.Canvas }

func (c pdfCanvas) SetColor(paint color.Color) {
	if tint, ok := paint.(color.NRGBA); ok {
		paint = color.RGBA(tint)
	}
	c.Canvas.SetColor(paint)
}

// newPlot returns empty axes, with a grid.
func newPlot(xLabel, yLabel string) *plot.Plot {
	p := plot.New()
	p.X.Label.Text, p.Y.Label.Text = xLabel, yLabel
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = sans(10), sans(9)
		axis.Label.Padding, axis.Padding = 5, 0
		axis.Tick.Length, axis.Tick.Marker = 3, plot.TickerFunc(ticks)
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{228}, color.Gray{228}
	grid.Vertical.Width, grid.Horizontal.Width = 0.5, 0.5
	p.Add(grid)
	return p
}

// airOf returns the room to leave below and above the values from low to high.
func airOf(low, high float64) float64 {
	air := 0.04 * (high - low)
	if size := math.Abs(high); air <= 1e-6*size {
		return cmp.Or(0.05*size, 1)
	}
	return air
}

func (c Chart) plot() (*plot.Plot, error) {
	p := newPlot(c.XLabel, c.YLabel)
	p.Title.TextStyle.Font, p.Title.Padding = sans(12), 6
	p.Title.Text = shorten(c.Title, p.Title.TextStyle, width-4*margin)

	var curves []plot.Plotter // drawn last, so that no band hides one
	for _, line := range slices.Backward(c.Lines) {
		style := line.style()
		if low, high := c.points(line.X, line.Low), c.points(line.X, line.High); len(low) > 1 {
			slices.Reverse(high)
			band, err := plotter.NewPolygon(append(low, high...))
			if err != nil {
				return nil, err
			}
			tint := style.Color.(color.NRGBA)
			tint.A = 45
			band.Color, band.LineStyle = tint, draw.LineStyle{Color: color.Transparent}
			p.Add(band)
		}
		switch xys := c.points(line.X, line.Y); {
		case len(xys) == 1:
			dot := draw.GlyphStyle{Color: style.Color, Radius: 2.5, Shape: draw.CircleGlyph{}}
			curves = append(curves, &plotter.Scatter{XYs: xys, GlyphStyle: dot})
		case len(xys) > 1:
			curves = append(curves, &plotter.Line{XYs: xys, LineStyle: style})
		}
	}
	p.Add(curves...)

	if len(curves) == 0 {
		p.X.Max, p.Y.Min, p.Y.Max = 1, 0, 1
	}
	first, last := p.X.Min, p.X.Max
	p.X.Min, p.X.Max = 0, 1.025*p.X.Max // room for the tick at a round budget
	if p.X.Max <= 0 {
		p.X.Max = 1
	}
	air := airOf(p.Y.Min, p.Y.Max)
	p.Y.Min, p.Y.Max = p.Y.Min-air, p.Y.Max+air
	// The points hold logarithms, since plot.LogScale leaves a wide gap for the label.
	if c.LogX && len(curves) > 0 {
		p.X.Min, p.X.Max, p.X.Tick.Marker = first-0.05, last+0.05, plot.TickerFunc(logTicks)
	}
	return p, nil
}

func (c Chart) points(xs, ys []float64) plotter.XYs {
	var xys plotter.XYs
	for i := range min(len(xs), len(ys)) {
		x := xs[i]
		if c.LogX {
			x = math.Log10(x)
		}
		if plotter.CheckFloats(x, ys[i]) == nil {
			xys = append(xys, plotter.XY{X: x, Y: ys[i]})
		}
	}
	return xys
}

// ticks marks round values, and writes large ones as 250k or 1.5M.
func ticks(low, high float64) []plot.Tick {
	const most = 7
	step := math.Pow(10, math.Floor(math.Log10((high-low)/most)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if (high-low)/(step*factor) <= most {
			step *= factor
			break
		}
	}
	unit, suffix := 1.0, ""
	switch size := max(-low, high); {
	case size >= 1e6:
		unit, suffix = 1e6, "M"
	case size >= 1e4:
		unit, suffix = 1e3, "k"
	}
	var marks []plot.Tick
	for i := range most + 1 {
		switch value := (math.Ceil(low/step) + float64(i)) * step; {
		case value > high:
		case value == 0:
			marks = append(marks, plot.Tick{Label: "0"})
		default:
			marks = append(marks, plot.Tick{Value: value, Label: fmt.Sprintf("%.8g%s", value/unit, suffix)})
		}
	}
	return marks
}

// logTicks marks 1, 3, 10, 30 and so on, or over a long range only the powers of ten.
func logTicks(low, high float64) (marks []plot.Tick) {
	for power := math.Floor(low); power <= high; power++ {
		for _, digit := range []float64{1, 3} {
			if at := power + math.Log10(digit); at >= low && at <= high && (digit == 1 || high-low < 5) {
				marks = append(marks, plot.Tick{Value: at, Label: fmt.Sprintf("%.8g", digit*math.Pow(10, power))})
			}
		}
	}
	return marks
}
