package chart

import (
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Scatter is a figure of panels, each of which shows the same dots against another quantity.
type Scatter struct {
	Title, YLabel string
	Panels        []Panel
	// Sets are in the legend's order, and each lies above the next.
	Sets []Dots
}

// Panel is a horizontal axis. It spans 0 to 1, and any dots beyond.
type Panel struct {
	Label string
	Ticks []Tick
}

// Tick is a labelled place on an axis.
type Tick struct {
	At    float64
	Label string
}

// Dots are those with one mark.
type Dots struct {
	Label string
	Mark  Mark
	// X has each dot's place in each panel, or NaN to leave it out there.
	X [][]float64
	// Y is NaN for a dot without a value, which goes below all the others.
	Y []float64
}

// Mark is how a dot is drawn.
type Mark int

// The marks, from the most prominent to the least.
const (
	Highlighted Mark = iota
	Filled
	Hollow
	Crossed
)

var glyphs = map[Mark]draw.GlyphStyle{
	Highlighted: {Color: colours[1], Radius: 3.5, Shape: draw.PyramidGlyph{}},
	Filled:      {Color: colours[0], Radius: 2.2, Shape: draw.CircleGlyph{}},
	Hollow:      {Color: colours[4], Radius: 2, Shape: draw.RingGlyph{}},
	Crossed:     {Color: colours[3], Radius: 2.5, Shape: draw.CrossGlyph{}},
}

const panelWidth, panelHeight = 2.9 * vg.Inch, 2.1 * vg.Inch

// Save writes the figure as a PDF if path ends in .pdf, and else as a PNG.
func (s Scatter) Save(path string) error {
	const headline = 22 // points, for the title and for the legend
	columns := max(1, min(3, int(math.Ceil(math.Sqrt(float64(len(s.Panels)))))))
	rows := (len(s.Panels) + columns - 1) / columns
	tiles := draw.Tiles{Rows: rows, Cols: columns, PadX: 2 * margin, PadY: margin, PadTop: headline, PadBottom: headline}
	return save(path, max(width, vg.Length(columns)*panelWidth), vg.Length(rows)*panelHeight+3*headline, func(page draw.Canvas) {
		for i := range s.Panels {
			p := s.plot(i)
			if i%columns == 0 {
				p.Y.Label.Text = s.YLabel
			}
			p.Draw(tiles.At(page, i%columns, i/columns))
		}
		style := plot.New().Title.TextStyle
		style.Font = sans(11)
		page.FillText(style, vg.Point{X: page.Center().X, Y: page.Max.Y}, shorten(s.Title, style, page.Size().X))
		style.Font, style.XAlign, style.YAlign = sans(9), text.XLeft, text.YCenter
		at := vg.Point{X: page.Min.X + margin, Y: page.Min.Y + legendRow/2}
		for _, set := range s.Sets {
			if len(set.Y) > 0 {
				page.DrawGlyph(glyphs[set.Mark], at)
				page.FillText(style, at.Add(vg.Point{X: margin, Y: 1}), set.Label)
				at.X += style.Width(set.Label) + 3*margin
			}
		}
	})
}

func (s Scatter) plot(panel int) *plot.Plot {
	p := newPlot("", "")
	p.X.Label.Text = shorten(s.Panels[panel].Label, p.X.Label.TextStyle, panelWidth*0.8)
	low, high := s.span()
	air := airOf(low, high)
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, 1, low, high
	for _, set := range slices.Backward(s.Sets) {
		dots := &plotter.Scatter{GlyphStyle: glyphs[set.Mark]}
		for i, y := range set.Y {
			if math.IsNaN(y) {
				y = low - 2*air
			}
			if x := set.X[i][panel]; plotter.CheckFloats(x, y) == nil {
				dots.XYs = append(dots.XYs, plotter.XY{X: x, Y: y})
			}
		}
		p.Add(dots)
	}
	side := airOf(p.X.Min, p.X.Max)
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = p.X.Min-side, p.X.Max+side, p.Y.Min-air, p.Y.Max+air
	var marks plot.ConstantTicks
	for _, tick := range s.Panels[panel].Ticks {
		room := panelWidth / vg.Length(len(s.Panels[panel].Ticks))
		marks = append(marks, plot.Tick{Value: tick.At, Label: shorten(tick.Label, p.X.Tick.Label, max(room, 36))})
	}
	p.X.Tick.Marker = marks
	return p
}

// span returns the lowest and the highest value.
func (s Scatter) span() (low, high float64) {
	var values []float64
	for _, set := range s.Sets {
		values = append(values, set.Y...)
	}
	if values = slices.DeleteFunc(values, func(y float64) bool { return plotter.CheckFloats(y) != nil }); len(values) == 0 {
		return 0, 1
	}
	return slices.Min(values), slices.Max(values)
}
