package ad

import (
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// QuantileHuber returns the loss of quantile regression (Dabney et al., 2018) for
// each of n quantiles in a row, whose levels τ are (i + ½)/n. That is the mean over
// the row's targets of the Huber loss (κ = 1), weighted by τ for a target above
// the quantile and by 1 - τ for one below. The targets get no gradient.
func QuantileHuber(quantiles, targets Value) Value {
	return Columns(apply(quantileHuber{}, quantiles, Detach(targets)), 0, quantiles.cols)
}

// quantileHuber gives a row of losses, and after them their slopes.
type quantileHuber struct{}

func (quantileHuber) shape(in []*node) shape {
	require(in[0].sameRows(in[1].shape), "%v and %v have different rows", in[0].shape, in[1].shape)
	return in[0].withCols(2 * in[0].cols)
}

func (quantileHuber) plan(n *node) work {
	const searchCost = 256
	return work{scratch: n.in[1].cols}.costing(n, searchCost*n.size())
}

// forward visits no pairs. The sorted targets fall into four runs, cut at q - 1, q
// and q + 1, and in each the loss is a polynomial that running sums give whole.
func (quantileHuber) forward(n *node, s span) {
	count, y := n.in[0].cols, s.scratch[:n.in[1].cols]
	sums := floats.Resize(&s.wideScratch, 2*len(y)+2)
	sums, squares := sums[:len(y)+1], sums[len(y)+1:]
	perLevel, perTarget := 1/float64(count), 1/float64(len(y))
	for row := s.lo * n.rows; row < s.hi*n.rows; row++ {
		if copy(y, floats.Row(n.in[1].data, row, len(y))); !slices.IsSorted(y) {
			slices.Sort(y)
		}
		centre := float64(y[len(y)/2]) // so that large values do not cancel
		sums[0], squares[0] = 0, 0
		for j, target := range y {
			d := float64(target) - centre
			sums[j+1], squares[j+1] = sums[j]+d, squares[j]+d*d
		}
		dst := floats.Row(n.data, row, n.cols)
		for i, quantile := range floats.Row(n.in[0].data, row, count) {
			lo, mid, hi := countBelow(y, quantile-1), countBelow(y, quantile), countBelow(y, quantile+1)
			q, level := float64(quantile)-centre, (float64(i)+0.5)*perLevel
			near := func(from, to int) (loss, slope float64) {
				count, sum := float64(to-from), sums[to]-sums[from]
				return (squares[to]-squares[from])/2 + q*(count*q/2-sum), count*q - sum
			}
			lossBelow, slopeBelow := near(lo, mid)
			lossAbove, slopeAbove := near(mid, hi)
			farBelow, farAbove := float64(lo), float64(len(y)-hi)
			lossBelow += farBelow*(q-0.5) - sums[lo]
			lossAbove += sums[len(y)] - sums[hi] - farAbove*(q+0.5)
			dst[i] = float32(((1-level)*lossBelow + level*lossAbove) * perTarget)
			// 0·loss passes on a NaN or an infinity, which the counts alone would hide.
			dst[count+i] = float32(((1-level)*(slopeBelow+farBelow)+level*(slopeAbove-farAbove))*perTarget) + 0*dst[i]
		}
	}
}

// countBelow is a binary search without branches, half of which would be mispredicted.
func countBelow(sorted []float32, x float32) (count int) {
	for left := len(sorted); left > 0; left >>= 1 {
		below := 0
		if sorted[count+(left-1)>>1] < x {
			below = 1
		}
		count += -below & ((left + 1) >> 1)
	}
	return count
}

func (quantileHuber) backward(n *node, dy Value, _ int) Value {
	return Mul(Columns(dy, 0, n.cols/2), Columns(Value{n}, n.cols/2, n.cols))
}

func (quantileHuber) tangent(n *node, dx []Value) Value {
	return Concat(Mul(dx[0], Columns(Value{n}, n.cols/2, n.cols)), n.g.filled(0, n.in[0].shape))
}
