package wire

import (
	"fmt"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
)

// Codec converts the observations and actions of one spec to and from raw bytes.
type Codec struct {
	observation, action layout
}

// NewCodec returns the Codec of a valid spec.
func NewCodec(spec envs.Spec) *Codec {
	return &Codec{newLayout(spec.Observation, true), newLayout(spec.Action, false)}
}

// Fits reports whether the steps of n envs stay under [MaxMessage], also when
// all their episodes end at once.
func (c *Codec) Fits(n int) bool { return n <= MaxMessage/c.stepBytes() }

func (c *Codec) stepBytes() int {
	const overhead = 64
	return max(2*c.observation.bytes, c.action.bytes) + overhead
}

// CheckActions refuses actions that n envs cannot take: a wrong count, a number
// that is not finite, or a choice outside its range.
func (c *Codec) CheckActions(actions []float64, n int) error {
	if len(actions) != n*c.action.elements {
		return fmt.Errorf("got %d action values for %d envs that take %d each", len(actions), n, c.action.elements)
	}
	for env := range n {
		if err := c.action.check(actions[env*c.action.elements:]); err != nil {
			return fmt.Errorf("env %d: %w", env, err)
		}
	}
	return nil
}

// layout is the raw form of a space's values: its leaves end to end, each in its own dtype.
// A Sequence travels without its padding, so bytes is then an upper bound.
type layout struct {
	leaves          []leaf
	elements, bytes int // of one value
	varies          bool
}

type leaf struct {
	envs.Leaf
	dtype
	count    int
	inPixels bool
}

// newLayout keeps images apart as pixels if asked to. Only observations do that.
func newLayout(space envs.Space, hasPixels bool) (l layout) {
	for _, part := range space.Leaves() {
		next := leaf{Leaf: part, dtype: dtypes[part.DType], count: part.Size(), inPixels: hasPixels && part.IsImage()}
		l.leaves = append(l.leaves, next)
		l.varies = l.varies || part.Padded
		l.elements += next.count
		l.bytes += next.count * next.size
	}
	return l
}

// check refuses the first action in actions if it is not finite, or is no valid choice.
func (l *layout) check(actions []float64) error {
	for p := range l.leaves {
		leaf := &l.leaves[p]
		choice := leaf.Kind != envs.KindBox
		for i, x := range actions[:leaf.count] {
			if math.IsNaN(x) || math.IsInf(x, 0) || choice && (x != math.Trunc(x) || x < leaf.Low.At(i) || x > leaf.High.At(i)) {
				return fmt.Errorf("action%s has %v at index %d, outside %v", leaf.Path, x, i, leaf.Space)
			}
		}
		actions = actions[leaf.count:]
	}
	return nil
}

// decode fills dst with the n values of the space that src must hold.
func (l *layout) decode(dst *envs.Observation, src []byte, n int, what string) error {
	if l.varies {
		return l.decodeSequences(dst, src, what)
	} else if len(src) != n*l.bytes {
		return malformed("%s has %d bytes, but its space takes %d", what, len(src), n*l.bytes)
	}
	dst.Values, dst.Pixels = dst.Values[:0], dst.Pixels[:0]
	for i := range n * len(l.leaves) {
		leaf := &l.leaves[i%len(l.leaves)]
		if leaf.inPixels {
			dst.Pixels = append(dst.Pixels, src[:leaf.count]...)
		} else {
			values := slices.Grow(dst.Values, leaf.count)
			for j := range leaf.count {
				values = append(values, leaf.get(src[j*leaf.size:]))
			}
			dst.Values = values
		}
		src = src[leaf.count*leaf.size:]
	}
	return nil
}

// encode appends any number of values of the space to dst.
func (l *layout) encode(dst []byte, values []float64, pixels []uint8) []byte {
	for i, items := 0, 0; len(values)+len(pixels) > 0; i++ {
		leaf := &l.leaves[i%len(l.leaves)]
		if leaf.inPixels {
			dst, pixels = append(dst, pixels[:leaf.count]...), pixels[leaf.count:]
			continue
		}
		if leaf.isLength() {
			items = int(values[0])
		}
		for _, x := range values[:leaf.sent(items)] {
			dst = leaf.put(dst, x)
		}
		values = values[leaf.count:]
	}
	return dst
}
