// Package features converts between an env's values and a network's numbers. An
// [Encoder] flattens observations, a [Scaler] standardises them, and a [Decoder]
// maps actions onto the env's units. Training calls these directly, and the
// primitives of a policy's graph call the same code.
package features

import (
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// MaxWidth bounds a network's input and output. It also keeps every index exact in a float32.
const MaxWidth = 1 << 24

// The encodings of a leaf. They are also the names of the primitives that apply them.
const (
	Numbers = "numbers" // copies the values
	Pixels  = "pixels"  // divides them by 255
	OneHot  = "one_hot" // gives each choice of each element a feature
	// Entities gives a [Set] its features. The first leaf of a Sequence has them all, and its other leaves have none.
	Entities = "entities"
)

// Encoder flattens an observation into features.
type Encoder struct {
	Leaves []Leaf
	Width  int
}

// Leaf is an array of the observation, and its features from Lo to Hi-1.
type Leaf struct {
	envs.Leaf
	Encoding string
	Lo, Hi   int
	// Item is the encoder of one entity, if the Encoding is Entities.
	Item *Encoder
	size int
}

// NewEncoder returns the encoder of an observation space.
func NewEncoder(space envs.Space) (Encoder, error) { return newEncoder(space.Leaves()) }

func newEncoder(leaves []envs.Leaf) (e Encoder, _ error) {
	for _, leaf := range leaves {
		l := Leaf{Leaf: leaf, Encoding: Numbers, Lo: e.Width, Hi: e.Width + leaf.Size(), size: leaf.Size()}
		switch {
		case leaf.Set != nil:
			if err := l.encodeAsSet(); err != nil {
				return e, err
			}
		case leaf.Padded:
			l.Hi, l.size = l.Lo, 0
		case leaf.IsImage():
			l.Encoding = Pixels
		case leaf.Kind == envs.KindDiscrete || leaf.Kind == envs.KindMultiDiscrete:
			l.Encoding, l.Hi = OneHot, l.Lo+CountChoices(leaf.Space)
		}
		if e.Width = l.Hi; e.Width > MaxWidth {
			return e, fmt.Errorf("the observation needs more than %d network inputs; wrap the env to give a smaller one", MaxWidth)
		}
		e.Leaves = append(e.Leaves, l)
	}
	return e, nil
}

// CountChoices adds up the options of an integer leaf. It stops once they pass [MaxWidth].
func CountChoices(leaf envs.Space) (total int) {
	for i, size := 0, leaf.Size(); i < size && total <= MaxWidth; i++ {
		total += leaf.Choices(i)
	}
	return total
}

// Encode writes the features of a checked observation.
func (e Encoder) Encode(features []float32, obs *envs.Observation) {
	for i := range e.Leaves {
		l := &e.Leaves[i]
		l.Encode(features[l.Lo:l.Hi], obs)
	}
}

// Encode writes the features of this leaf alone.
func (l *Leaf) Encode(dst []float32, obs *envs.Observation) {
	switch l.Encoding {
	case Pixels:
		kernel.FromPixels(dst, obs.Pixels[l.Offset:][:l.size], 1)
	case Entities:
		l.encodeSet(dst, obs.Values)
	default:
		l.encodeValues(dst, obs.Values[l.Offset:][:l.size])
	}
}

func (l *Leaf) encodeValues(dst []float32, values []float64) {
	if l.Encoding != OneHot {
		for j, x := range values {
			dst[j] = float32(x)
		}
		return
	}
	clear(dst)
	for j, x := range values {
		dst[int(x-l.Low.At(j))] = 1
		dst = dst[l.Choices(j):]
	}
}

// Reading returns an encoder that makes the same features from observations
// of space, which may have more Dict keys, in another order.
func (e Encoder) Reading(space envs.Space) (Encoder, bool) {
	theirs := space.Leaves()
	e.Leaves = slices.Clone(e.Leaves)
	for i, l := range e.Leaves {
		at := slices.IndexFunc(theirs, func(other envs.Leaf) bool { return other.Path == l.Path })
		if at < 0 || !SameLayout(l.Leaf, theirs[at]) || (l.Encoding == OneHot || l.Padded && l.Kind != envs.KindBox) && !SameBounds(l.Leaf, theirs[at]) {
			return e, false
		}
		if l.Padded && (at == 0 || theirs[at-1].Path != e.Leaves[i-1].Path) { // The arrays of a Sequence are read in their order.
			return e, false
		}
		e.Leaves[i].Offset = theirs[at].Offset
	}
	return e, true
}

// SameLayout reports whether two leaves have the same path, kind and shape.
func SameLayout(a, b envs.Leaf) bool {
	return a.Path == b.Path && a.Kind == b.Kind && slices.Equal(a.Shape, b.Shape) && a.IsImage() == b.IsImage() && a.Padded == b.Padded
}

// SameBounds compares the bounds of two leaves of one layout. Those of a Box need only agree in float32.
func SameBounds(a, b envs.Leaf) bool {
	same := func(x, y float64) bool { return x == y || a.Kind == envs.KindBox && float32(x) == float32(y) }
	for i := range a.Size() {
		if !same(a.Low.At(i), b.Low.At(i)) || !same(a.High.At(i), b.High.At(i)) {
			return false
		}
	}
	return true
}
