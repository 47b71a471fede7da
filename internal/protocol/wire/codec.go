package wire

import (
	"fmt"
	"math"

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
	if env, err := c.action.check(actions); err != nil {
		return fmt.Errorf("env %d: %w", env, err)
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

// check finds an action that is not finite or is no valid choice, and returns its position.
func (l *layout) check(actions []float64) (int, error) {
	offset := 0
	for p := range l.leaves {
		leaf := &l.leaves[p]
		for i := range leaf.count {
			low, high, choice := -math.MaxFloat64, math.MaxFloat64, leaf.Kind != envs.KindBox
			if choice {
				low, high = leaf.Low.At(i), leaf.High.At(i)
			}
			for at := offset + i; at < len(actions); at += l.elements {
				if x := actions[at]; !(low <= x && x <= high) || choice && x != math.Trunc(x) {
					return at / l.elements, fmt.Errorf("action%s has %v at index %d, outside %v", leaf.Path, x, i, leaf.Space)
				}
			}
		}
		offset += leaf.count
	}
	return 0, nil
}

// isArray reports whether any number of values are one array of numbers.
func (l *layout) isArray() bool { return len(l.leaves) == 1 && !l.leaves[0].inPixels }

// decode fills dst with the n values of the space that src must hold.
func (l *layout) decode(dst *envs.Observation, src []byte, n int, what string) (err error) {
	if err := l.checkSize(src, n, what); err != nil {
		return err
	}
	dst.Values, dst.Pixels = dst.Values[:0], dst.Pixels[:0]
	if l.isArray() {
		dst.Values = l.leaves[0].appendValues(dst.Values, src, n*l.leaves[0].count)
		return nil
	}
	for range n {
		if src, err = l.take(dst, src, what); err != nil {
			return err
		}
	}
	return checkEmpty(src, what)
}

// checkSize refuses bytes that cannot be n values. The size of a Sequence shows only as it is read.
func (l *layout) checkSize(src []byte, n int, what string) error {
	if !l.varies && len(src) != n*l.bytes {
		return malformed("%s has %d bytes, but its space takes %d", what, len(src), n*l.bytes)
	}
	return nil
}

func checkEmpty(rest []byte, what string) error {
	if len(rest) > 0 {
		return malformed("%s is too long for its space", what)
	}
	return nil
}

// take appends to dst the value with which src begins, and returns the rest of src. It pads a
// Sequence with zeros, and keeps the length of one that is over its limit, for a Checker to refuse.
func (l *layout) take(dst *envs.Observation, src []byte, what string) (rest []byte, err error) {
	items := 0
	for i := range l.leaves {
		leaf := &l.leaves[i]
		size := int64(leaf.count) * int64(leaf.size)
		if leaf.Padded {
			size = size / int64(leaf.Shape[0]) * int64(items)
		}
		if size > int64(len(src)) {
			return nil, malformed("%s is too short for its space", what)
		}
		if leaf.inPixels {
			dst.Pixels = append(dst.Pixels, src[:size]...)
		} else {
			sent := leaf.sent(items)
			dst.Values = leaf.appendValues(dst.Values, src, sent)
			dst.Values = append(dst.Values, make([]float64, leaf.count-sent)...)
		}
		if leaf.isLength() {
			items = int(min(max(dst.Values[len(dst.Values)-leaf.count], 0), MaxMessage))
		}
		src = src[size:]
	}
	return src, nil
}

// encode appends any number of values of the space to dst.
func (l *layout) encode(dst []byte, values []float64, pixels []uint8) []byte {
	if l.isArray() {
		return l.leaves[0].appendBytes(dst, values)
	}
	for items := 0; len(values)+len(pixels) > 0; {
		for i := range l.leaves {
			leaf := &l.leaves[i]
			if leaf.inPixels {
				dst, pixels = append(dst, pixels[:leaf.count]...), pixels[leaf.count:]
				continue
			}
			if leaf.isLength() {
				items = int(values[0])
			}
			dst, values = leaf.appendBytes(dst, values[:leaf.sent(items)]), values[leaf.count:]
		}
	}
	return dst
}
