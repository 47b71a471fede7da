package features

import (
	"math"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// Decoder turns a head's choices into the env's actions. A choice holds the
// indices of all the discrete leaves first, and then the numbers of all the Boxes.
type Decoder struct {
	Leaves []ActionLeaf // in the order of a choice
	Limit  ActionLimit
	size   int
}

// ActionLimit narrows bounds that stand for "no limit". Checkpoints store it.
type ActionLimit struct {
	// Size is 0 for an agent that uses the whole of its bounds.
	Size float64
	// Fixed means that weights or stored actions depend on Size.
	Fixed bool
}

// ActionLeaf is an array of the action. It is the leaf Index of the env's action, and its elements start at Offset there.
type ActionLeaf struct {
	envs.Space
	Index, Offset, Elements int
	single, whole           bool // Its type is float32, or no float at all.
}

// NewDecoder returns the decoder of an action space.
func NewDecoder(space envs.Space) *Decoder {
	var choices, boxes []ActionLeaf
	size := 0
	for i, leaf := range space.Leaves() {
		list := &choices
		if leaf.Kind == envs.KindBox {
			list = &boxes
		}
		*list, size = append(*list, ActionLeaf{leaf.Space, i, size, leaf.Size(), leaf.DType == "float32", !strings.HasPrefix(leaf.DType, "float")}), size+leaf.Size()
	}
	return &Decoder{Leaves: slices.Concat(choices, boxes), size: size}
}

// Bounded reports whether both limits count: envs often write the largest float32 to mean none.
func Bounded(low, high float64) bool { return low > -1e30 && high < 1e30 }

// wide reports whether an element of an action has bounds that may well stand for "no limit".
func wide(leaf *envs.Space, element int) bool {
	low, high := leaf.Low.At(element), leaf.High.At(element)
	return leaf.Kind == envs.KindBox && strings.HasPrefix(leaf.DType, "float") && Bounded(low, high) && low <= 0 && high >= 0 && max(-low, high) > 10
}

// Range returns what a choice of -1 and of 1 stand for in an element of a Box action. That is its
// bounds if it has both, and no more than ±limit if they are wide and the limit is not 0.
func Range(leaf *envs.Space, element int, limit float64) (from, to float64) {
	low, high := leaf.Low.At(element), leaf.High.At(element)
	switch {
	case !Bounded(low, high):
		return -1, 1
	case limit > 0 && wide(leaf, element):
		return max(low, -limit), min(high, limit)
	}
	return low, high
}

// DecodeElement returns center + x·radius, clipped to the element's bounds and rounded to its type.
func (l *ActionLeaf) DecodeElement(element int, x float32, center, radius float64) float64 {
	return l.round(floats.Clamp(center+float64(float64(x)*radius), l.Low.At(element), l.High.At(element)))
}

func (l *ActionLeaf) round(action float64) float64 {
	switch {
	case l.single:
		return float64(float32(action))
	case l.whole:
		return math.RoundToEven(action)
	}
	return action
}

// Decode converts rows of choices to what the env takes.
func (d *Decoder) Decode(dst []float64, choices []float32) {
	for ; len(choices) > 0; dst = dst[d.size:] {
		for i := range d.Leaves {
			l := &d.Leaves[i]
			for j, x := range choices[:l.Elements] {
				if l.Kind != envs.KindBox { // an index needs no clipping
					dst[l.Offset+j] = l.Low.At(j) + float64(x)
					continue
				}
				center, radius := l.Scale(j, d.Limit.Size)
				dst[l.Offset+j] = l.DecodeElement(j, x, center, radius)
			}
			choices = choices[l.Elements:]
		}
	}
}

// Scale returns the arguments of [ActionLeaf.DecodeElement] that map [-1, 1] onto the [Range]
// of a Box's element, or that count an index from the low bound.
func (l *ActionLeaf) Scale(element int, limit float64) (center, radius float64) {
	from, to := l.Low.At(element), l.High.At(element)
	if l.Kind != envs.KindBox {
		return from, 1
	} else if limit > 0 || !Bounded(from, to) {
		from, to = Range(&l.Space, element, limit)
	}
	return (from + to) / 2, (to - from) / 2
}

// EncodeAction is the inverse of Decode, for one action that the env takes. It makes the limit final.
func (d *Decoder) EncodeAction(dst []float32, action []float64) {
	d.Limit.Fixed = true
	for _, l := range d.Leaves {
		for j, x := range action[l.Offset:][:l.Elements] {
			switch low, high := l.Low.At(j), l.High.At(j); {
			case l.Kind != envs.KindBox:
				x -= low
			case Bounded(low, high) && low < high:
				low, high = Range(&l.Space, j, d.Limit.Size)
				x = floats.Clamp((2*x-low-high)/(high-low), -1, 1)
			case low == high:
				x = 0
			}
			dst[j] = float32(x)
		}
		dst = dst[l.Elements:]
	}
}

// An Interval is the numbers from Low to High, either of which may be infinite.
type Interval struct{ Low, High float64 }

// ChoicesOf appends, for each number of an action's Boxes, all the choices that Decode turns into it.
// That is more than one if the number is at a bound, or has been rounded to an integer.
func (d *Decoder) ChoicesOf(dst []Interval, action []float64) []Interval {
	for _, l := range d.Leaves {
		for j := 0; l.Kind == envs.KindBox && j < l.Elements; j++ {
			low, high := l.Low.At(j), l.High.At(j)
			x := floats.Clamp(action[l.Offset+j], low, high)
			from, to := x, x
			if l.whole {
				from, to = l.round(x)-0.5, l.round(x)+0.5
			}
			center, radius := l.Scale(j, d.Limit.Size)
			choices := Interval{math.Inf(-1), math.Inf(1)}
			if l.round(x) > l.round(low) {
				choices.Low = (from - center) / radius
			}
			if l.round(x) < l.round(high) {
				choices.High = (to - center) / radius
			}
			dst = append(dst, choices)
		}
	}
	return dst
}

// WideActions returns the largest of the bounds that may stand for "no limit", and how many
// elements have such bounds. It counts none in an action that has discrete parts.
func (d *Decoder) WideActions() (widest float64, elements int) {
	for _, l := range d.Leaves {
		for j := range l.Elements {
			if l.Kind != envs.KindBox {
				return 0, 0
			} else if wide(&l.Space, j) {
				widest, elements = max(widest, -l.Low.At(j), l.High.At(j)), elements+1
			}
		}
	}
	return widest, elements
}

// LimitActions makes -1 and 1 stand for ±limit in those elements, or for their bounds if limit
// is 0. A final limit is one that weights or stored actions depend on.
func (d *Decoder) LimitActions(limit float64, final bool) { d.Limit = ActionLimit{limit, final} }

// ActionLimit returns what [Decoder.LimitActions] has set.
func (d *Decoder) ActionLimit() (limit float64, final bool) { return d.Limit.Size, d.Limit.Fixed }

// CountAtLimit adds 1 to the count of each element of a choice that presses against the limit.
func (d *Decoder) CountAtLimit(counts []int, choice []float32) {
	const edge = 0.8
	for _, l := range d.Leaves {
		for j, x := range choice[l.Offset:][:l.Elements] {
			low, high := Range(&l.Space, j, d.Limit.Size)
			if wide(&l.Space, j) && (x < -edge && low > l.Low.At(j) || x > edge && high < l.High.At(j)) {
				counts[l.Offset+j]++
			}
		}
	}
}
