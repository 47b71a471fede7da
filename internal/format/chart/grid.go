package chart

import (
	"fmt"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Grid is a figure of small charts, three in a row, whose horizontal axes all run from 0 to XMax.
type Grid struct {
	Title, XLabel string
	XMax          float64
	Charts        []Chart
}

// Save writes the figure as a PDF if path ends in .pdf, and else as a PNG.
func (g Grid) Save(path string) error {
	const tileWidth, tileHeight, headline = 3.8 * vg.Inch, 2.6 * vg.Inch, 26
	columns := min(max(len(g.Charts), 1), 3)
	if len(g.Charts) == 4 {
		columns = 2
	}
	rows := max((len(g.Charts)+columns-1)/columns, 1)
	plots := make([]*plot.Plot, len(g.Charts))
	for i, c := range g.Charts {
		c.XLabel = g.XLabel
		p, err := c.plot()
		if err != nil {
			return fmt.Errorf("drawing %s: %w", path, err)
		}
		plots[i], p.Title.TextStyle.Font, p.X.Max = p, sans(11), max(p.X.Max, 1.025*g.XMax)
	}
	tiles := draw.Tiles{Rows: rows, Cols: columns, PadX: 2 * margin, PadY: margin, PadTop: headline}
	return save(path, max(width, vg.Length(columns)*tileWidth), vg.Length(rows)*tileHeight+headline, func(page draw.Canvas) {
		for i, p := range plots {
			tile := tiles.At(page, i%columns, i/columns)
			key := newLegend(g.Charts[i].Lines, p.X.Tick.Label, tile.Size().X)
			p.Draw(draw.Crop(tile, 0, 0, max(key.height(), legendRow+margin), 0))
			key.draw(tile)
		}
		style := plot.New().Title.TextStyle
		style.Font = sans(13)
		page.FillText(style, vg.Point{X: page.Center().X, Y: page.Max.Y}, shorten(g.Title, style, page.Size().X))
	})
}
