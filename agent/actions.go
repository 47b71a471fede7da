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
	limit  *actionLimit // shared by an agent and its forks
}

// actionLimit narrows bounds that stand for "no limit". Its fields are exported for checkpoints.
type actionLimit struct {
	// Size is 0 for an agent that uses the whole of its bounds.
	Size float64
	// Fixed means that weights or stored actions depend on Size.
	Fixed bool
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
	return decoder{slices.Concat(choices, boxes), size, &actionLimit{}}
}

func (d *decoder) decode(dst []float64, actions []float32) {
	for ; len(actions) > 0; dst = dst[d.size:] {
		for i := range d.leaves {
			l := &d.leaves[i]
			for j, action := range actions[:l.size] {
				dst[l.offset+j] = l.decode(j, float64(action), d.limit.Size)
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
				low, high = policyfile.Range(l.Space, j, d.limit.Size)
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
// its range, and clips it to its bounds.
func (l *actionLeaf) decode(element int, x, limit float64) float64 {
	low, high := l.Low.At(element), l.High.At(element)
	if l.Kind != envs.KindBox {
		return low + x
	}
	from, to := low, high
	if limit > 0 || !policyfile.Bounded(low, high) {
		from, to = policyfile.Range(l.Space, element, limit)
	}
	x = (from+to)/2 + float64(x*(to-from)/2)
	switch x = floats.Clamp(x, low, high); l.DType {
	case "float32":
		return float64(float32(x))
	case "float16", "float64":
		return x
	}
	return math.RoundToEven(x)
}

// WideActions returns the largest of the bounds that may stand for "no limit", and how many
// elements have such bounds. It counts none in an action that has discrete parts.
func (a *Agent) WideActions() (widest float64, elements int) {
	if len(a.design.Env.Action.Options()) > 0 {
		return 0, 0
	}
	for _, l := range a.decoder.leaves {
		for j := range l.size {
			if policyfile.Wide(l.Space, j) {
				widest, elements = max(widest, -l.Low.At(j), l.High.At(j)), elements+1
			}
		}
	}
	return widest, elements
}

// LimitActions makes -1 and 1 stand for ±limit in those elements, or for their bounds if limit
// is 0. A final limit is one that weights or stored actions depend on.
func (a *Agent) LimitActions(limit float64, final bool) { *a.decoder.limit = actionLimit{limit, final} }

// ActionLimit returns what [Agent.LimitActions] has set.
func (a *Agent) ActionLimit() (limit float64, final bool) {
	return a.decoder.limit.Size, a.decoder.limit.Fixed
}

// CountAtLimit adds 1 to the count of each element of a chosen action that presses against the limit.
func (a *Agent) CountAtLimit(counts []int, action []float32) {
	const edge = 0.8
	for _, l := range a.decoder.leaves {
		for j, x := range action[l.offset:][:l.size] {
			low, high := policyfile.Range(l.Space, j, a.decoder.limit.Size)
			if policyfile.Wide(l.Space, j) && (x < -edge && low > l.Low.At(j) || x > edge && high < l.High.At(j)) {
				counts[l.offset+j]++
			}
		}
	}
}
