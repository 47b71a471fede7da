package video

import (
	"encoding/binary"
	"image"
	"image/color"
)

// quantizer gives each frame a palette of its own. It counts the pixels in a
// grid of 64³ colours, and keeps splitting the cluster of cells that a single
// colour would show worst. It does not dither, since dither crawls in a video.
type quantizer struct {
	grid []cell
	runs []run // of the latest frame
}

// run is consecutive pixels of one colour.
type run struct {
	cell   *cell
	length int
}

type cell struct {
	pixels float64
	sum    [3]float64
	index  uint8 // in the palette
}

func (q *quantizer) cellOf(rgb []uint8) *cell {
	return &q.grid[int(rgb[0]>>2)<<12|int(rgb[1]>>2)<<6|int(rgb[2]>>2)]
}

// runLength counts the pixels at the start of pix that have one colour. Drawn frames consist of few such runs.
func runLength(pix []uint8) int {
	first, end := binary.LittleEndian.Uint32(pix), 4
	for end+4 <= len(pix) && binary.LittleEndian.Uint32(pix[end:]) == first {
		end += 4
	}
	return end / 4
}

func (q *quantizer) reduce(frame *image.RGBA) *image.Paletted {
	if q.grid == nil {
		q.grid = make([]cell, 1<<18)
	}
	var used []*cell
	q.runs = q.runs[:0]
	for pix := frame.Pix; len(pix) > 0; {
		c, n := q.cellOf(pix), runLength(pix)
		if c.pixels == 0 {
			used = append(used, c)
		}
		c.pixels += float64(n)
		for channel := range c.sum {
			c.sum[channel] += float64(n * int(pix[channel]))
		}
		q.runs, pix = append(q.runs, run{c, n}), pix[4*n:]
	}
	out := image.NewPaletted(frame.Rect, nil)
	for i, group := range cut(used, 256) {
		mean := group.mean
		out.Palette = append(out.Palette, color.RGBA{uint8(mean[0] + 0.5), uint8(mean[1] + 0.5), uint8(mean[2] + 0.5), 255})
		for _, c := range group.cells {
			*c = cell{index: uint8(i)} // and empty for the next frame
		}
	}
	pix := out.Pix
	for _, r := range q.runs {
		pix[0] = r.cell.index
		for filled := 1; filled < r.length; filled *= 2 {
			copy(pix[filled:r.length], pix[:filled])
		}
		pix = pix[r.length:]
	}
	return out
}

type cluster struct {
	cells  []*cell
	mean   [3]float64
	widest int     // the channel with the most squared error
	spread float64 // that error
}

func newCluster(cells []*cell) cluster {
	group := cluster{cells: cells}
	for channel := range group.mean {
		var pixels, sum, squares float64
		for _, c := range cells {
			pixels += c.pixels
			sum += c.sum[channel]
			squares += c.sum[channel] * c.sum[channel] / c.pixels
		}
		group.mean[channel] = sum / pixels
		if spread := squares - sum*sum/pixels; spread > group.spread {
			group.widest, group.spread = channel, spread
		}
	}
	return group
}

// cut divides cells into at most n clusters.
func cut(cells []*cell, n int) []cluster {
	groups := []cluster{newCluster(cells)}
	for len(groups) < n {
		worst := &groups[0]
		for i := range groups {
			if groups[i].spread > worst.spread {
				worst = &groups[i]
			}
		}
		cells, below := worst.cells, 0
		for i, c := range cells {
			if c.sum[worst.widest]/c.pixels < worst.mean[worst.widest] {
				cells[i], cells[below] = cells[below], c
				below++
			}
		}
		if below == 0 || below == len(cells) {
			break // every colour has its own cluster
		}
		*worst = newCluster(cells[:below])
		groups = append(groups, newCluster(cells[below:]))
	}
	return groups
}
