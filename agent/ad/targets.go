package ad

import (
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// Sort returns each row in rising order. To derivatives the result is a constant.
func Sort(x Value) Value { return apply(sorted{}, x) }

type sorted struct{}

func (sorted) shape(in []*node) shape { return in[0].shape }
func (sorted) isOpaque()              {}
func (sorted) plan(n *node) work      { return scalarWork(n) }

func (sorted) forward(n *node, s span) {
	copy(n.part(s), n.in[0].part(s))
	for row := range slices.Chunk(n.part(s), n.cols) {
		slices.Sort(row)
	}
}

// Project is the projection of categorical Q-learning. It moves the mass in each
// column j to the position start + step·j, and shares it between the two columns
// around that. Start and step are columns, and step is not negative. Mass that
// falls outside goes to an edge, and the two columns of lost tell how much fell
// below and above. To derivatives the results are constants.
func Project(mass, start, step Value) (projected, lost Value) {
	both := apply(projection{}, mass, start, step)
	return Columns(both, 0, mass.cols), Columns(both, mass.cols, both.cols)
}

// projection gives both results of Project, side by side.
type projection struct{}

func (projection) isOpaque()         {}
func (projection) plan(n *node) work { return scalarWork(n) }

func (projection) shape(in []*node) shape {
	column := in[0].withCols(1)
	require(in[1].shape == column && in[2].shape == column, "%v needs a start and a step of %v, not %v and %v", in[0].shape, column, in[1].shape, in[2].shape)
	return in[0].withCols(in[0].cols + 2)
}

func (projection) forward(n *node, s span) {
	const rounding = 1e-3 // what lands on an edge is not lost
	clear(n.part(s))
	last := n.in[0].cols - 1
	for i := s.lo * n.rows; i < s.hi*n.rows; i++ {
		dst, start, step := floats.Row(n.data, i, n.cols), n.in[1].data[i], n.in[2].data[i]
		for j, mass := range floats.Row(n.in[0].data, i, last+1) {
			switch position := start + step*float32(j); {
			case position <= 0:
				if dst[0] += mass; position < -rounding {
					dst[last+1] += mass
				}
			case position < float32(last):
				lower := int(position)
				upperShare := mass * (position - float32(lower))
				dst[lower] += mass - upperShare
				dst[lower+1] += upperShare
			default:
				if dst[last] += mass; position > float32(last)+rounding {
					dst[last+2] += mass
				}
			}
		}
	}
}
