package agent

import (
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// maxWidth bounds a network's input and output. It also keeps every index
// exact in a float32.
const maxWidth = 1 << 24

// encoder flattens an observation into features: Discrete and MultiDiscrete
// values become one-hot, pixels are divided by 255, and the rest is copied.
type encoder struct {
	leaves []featureLeaf
	width  int
}

type featureLeaf struct {
	envs.Leaf
	image, oneHot bool
	size          int
	lo, hi        int // its range of features
}

func newEncoder(space envs.Space) (encoder, error) {
	var e encoder
	for _, leaf := range space.Leaves() {
		l := featureLeaf{Leaf: leaf, image: leaf.IsImage(), size: leaf.Size(), lo: e.width}
		l.oneHot = leaf.Kind == envs.KindDiscrete || leaf.Kind == envs.KindMultiDiscrete
		if l.oneHot {
			e.width += countChoices(leaf.Space)
		} else {
			e.width += l.size
		}
		if e.width > maxWidth {
			return e, fmt.Errorf("the observation needs more than %d network inputs; wrap the env to give a smaller one", maxWidth)
		}
		l.hi = e.width
		e.leaves = append(e.leaves, l)
	}
	return e, nil
}

// countChoices adds up the options of an integer leaf, stopping past maxWidth.
func countChoices(leaf envs.Space) (total int) {
	for i, size := 0, leaf.Size(); i < size && total <= maxWidth; i++ {
		total += leaf.Choices(i)
	}
	return total
}

func (e encoder) encode(features []float32, obs envs.Observation) {
	for i := range e.leaves {
		l := &e.leaves[i]
		dst := features[l.lo:l.hi]
		switch {
		case l.image:
			kernel.FromPixels(dst, obs.Pixels[l.Offset:][:l.size], 1)
		case l.oneHot:
			clear(dst)
			for j, x := range obs.Values[l.Offset:][:l.size] {
				dst[int(x-l.Low.At(j))] = 1
				dst = dst[l.Choices(j):]
			}
		default:
			for j, x := range obs.Values[l.Offset:][:l.size] {
				dst[j] = float32(x)
			}
		}
	}
}

// reading returns an encoder that makes the same features from observations
// of space, which may have more Dict keys, in another order.
func (e encoder) reading(space envs.Space) (encoder, bool) {
	theirs := space.Leaves()
	e.leaves = slices.Clone(e.leaves)
	for i, l := range e.leaves {
		at := slices.IndexFunc(theirs, func(other envs.Leaf) bool { return other.Path == l.Path })
		if at < 0 || !sameLayout(l.Space, theirs[at].Space) || l.oneHot && !sameBounds(l.Space, theirs[at].Space) {
			return e, false
		}
		e.leaves[i].Offset = theirs[at].Offset
	}
	return e, true
}

func sameLayout(a, b envs.Space) bool {
	return a.Kind == b.Kind && slices.Equal(a.Shape, b.Shape) && a.IsImage() == b.IsImage()
}

func sameBounds(a, b envs.Space) bool {
	same := func(x, y float64) bool { return x == y || a.Kind == envs.KindBox && float32(x) == float32(y) }
	for i := range a.Size() {
		if !same(a.Low.At(i), b.Low.At(i)) || !same(a.High.At(i), b.High.At(i)) {
			return false
		}
	}
	return true
}
