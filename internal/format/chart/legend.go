package chart

import (
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// legend lies under the plot, where it can hide no curve, in as many columns as fit.
type legend struct {
	lines       []Line
	style       text.Style
	columns     int
	columnWidth vg.Length
}

func newLegend(lines []Line, style text.Style, room vg.Length) legend {
	const gap = 18
	style.XAlign, style.YAlign = text.XLeft, text.YCenter
	key := legend{style: style, columnWidth: legendSample}
	for _, line := range lines {
		if line.Label != "" {
			line.Label = shorten(line.Label, style, room-legendSample-gap)
			key.lines = append(key.lines, line)
			key.columnWidth = max(key.columnWidth, legendSample+gap+style.Width(line.Label))
		}
	}
	key.columns = max(1, min(len(key.lines), int(room/key.columnWidth)))
	return key
}

func (key legend) rows() int { return (len(key.lines) + key.columns - 1) / key.columns }

func (key legend) height() vg.Length {
	return vg.Length(key.rows()*legendRow + min(key.rows(), 1)*margin)
}

func (key legend) draw(c draw.Canvas) {
	left := c.Center().X - vg.Length(key.columns)*key.columnWidth/2 + margin
	for i, line := range key.lines {
		x := left + vg.Length(i%key.columns)*key.columnWidth
		y := c.Min.Y + vg.Length(key.rows()-i/key.columns)*legendRow - legendRow/2
		c.StrokeLine2(line.style(), x, y, x+legendSample-4, y)
		c.FillText(key.style, vg.Point{X: x + legendSample, Y: y + 1}, line.Label)
	}
}

// shorten cuts the middle out of a text that is wider than room.
func shorten(label string, style text.Style, room vg.Length) string {
	runes := []rune(label)
	for keep := min(len(runes)/2, 100); keep > 0 && style.Width(label) > room; keep-- {
		label = string(runes[:keep]) + "…" + string(runes[len(runes)-keep:])
	}
	return label
}
