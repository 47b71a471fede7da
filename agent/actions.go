package agent

import (
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// decoder turns a head's actions into the env's. A head gives the indices of all
// the discrete leaves first, and then the numbers of all the Boxes.
type decoder struct {
	leaves []actionLeaf // in the head's order
	size   int
}

type actionLeaf struct {
	envs.Space
	offset, size int // in the env's action
}

func newDecoder(space envs.Space) decoder {
	var choices, boxes []actionLeaf
	size := 0
	for _, leaf := range space.Leaves() {
		list := &choices
		if leaf.Kind == envs.KindBox {
			list = &boxes
		}
		*list, size = append(*list, actionLeaf{leaf.Space, size, leaf.Size()}), size+leaf.Size()
	}
	return decoder{slices.Concat(choices, boxes), size}
}

func (d *decoder) decode(dst []float64, actions []float32) {
	for ; len(actions) > 0; dst = dst[d.size:] {
		for i := range d.leaves {
			l := &d.leaves[i]
			for j, action := range actions[:l.size] {
				dst[l.offset+j] = l.decode(j, float64(action))
			}
			actions = actions[l.size:]
		}
	}
}

// encode undoes decode, for one row.
func (d *decoder) encode(dst []float32, action []float64) {
	for _, l := range d.leaves {
		for j, x := range action[l.offset:][:l.size] {
			switch low, high := l.Low.At(j), l.High.At(j); {
			case l.Kind != envs.KindBox:
				x -= low
			case policyfile.Bounded(low, high) && low < high:
				x = floats.Clamp((2*x-low-high)/(high-low), -1, 1)
			case low == high:
				x = 0
			}
			dst[j] = float32(x)
		}
		dst = dst[l.size:]
	}
}

// decode adds the space's start to an index. It maps a number from [-1, 1] onto
// its bounds, if it has both, and clips it to those that it has.
func (l *actionLeaf) decode(element int, x float64) float64 {
	low, high := l.Low.At(element), l.High.At(element)
	if l.Kind != envs.KindBox {
		return low + x
	}
	if policyfile.Bounded(low, high) {
		x = (low+high)/2 + float64(x*(high-low)/2)
	}
	switch x = floats.Clamp(x, low, high); l.DType {
	case "float32":
		return float64(float32(x))
	case "float16", "float64":
		return x
	}
	return math.RoundToEven(x)
}
