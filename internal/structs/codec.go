// Package structs converts between Go values and the flat observations and
// actions of package envs, as docs/structs.md describes. Reflection finds out
// once where each number lies, so that converting only copies.
package structs

import (
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/gymbridge/gymbridge/envs"
)

// Codec encodes observations of type O and decodes actions of type A. It never
// changes, so goroutines may share it.
type Codec[O, A any] struct {
	// Observation and Action are the spaces that O and A were matched with.
	Observation, Action envs.Space

	observation, mask, action layout
}

// New matches O and A with their spaces. In place of a zero Space it takes the
// one that the type declares.
func New[O, A any](observation, action envs.Space) (*Codec[O, A], error) {
	o, err := parse(reflect.TypeFor[O](), "observation")
	if err != nil {
		return nil, err
	}
	a, err := parse(reflect.TypeFor[A](), "action")
	if err != nil {
		return nil, err
	}
	mask, err := o.takeMask()
	if err != nil {
		return nil, err
	}
	if misplaced := a.findMask(); misplaced != nil {
		return nil, misplaced.errorf("is tagged as a mask; move it to the observation")
	}
	if reflect.ValueOf(observation).IsZero() {
		if observation, err = o.space(); err != nil {
			return nil, err
		}
	}
	if reflect.ValueOf(action).IsZero() {
		if action, err = a.actionSpace(); err != nil {
			return nil, err
		}
	}
	if err := (envs.Spec{Observation: observation, Action: action}).Validate(); err != nil {
		return nil, err
	}

	c := &Codec[O, A]{Observation: observation, Action: action, action: layout{isAction: true, noImages: true}}
	if err := c.observation.match(o, observation); err != nil {
		return nil, err
	}
	if err := c.action.match(a, action); err != nil {
		return nil, err
	}
	if mask != nil {
		if err := c.mask.matchMask(mask, action); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// HasMask reports whether O holds an action mask.
func (c *Codec[O, A]) HasMask() bool { return c.mask.values > 0 }

// NewObservation returns room for [Codec.Encode].
func (c *Codec[O, A]) NewObservation() (obs envs.Observation) {
	obs.Values, obs.Pixels = make([]float64, c.observation.values), make([]uint8, c.observation.pixels)
	if c.HasMask() {
		obs.Mask = make([]bool, c.mask.values)
	}
	return obs
}

// Encode fills dst, which is from [Codec.NewObservation]. It leaves checking
// the values to an [envs.Checker].
func (c *Codec[O, A]) Encode(dst envs.Observation, src *O) {
	for i := range c.observation.spans {
		s := &c.observation.spans[i]
		if first := unsafe.Add(unsafe.Pointer(src), s.offset); s.isImage {
			copy(dst.Pixels[s.at:], unsafe.Slice((*uint8)(first), s.count))
		} else {
			s.number.load(dst.Values[s.at:][:s.count], first)
		}
	}
	for i := range c.observation.sequences {
		c.observation.sequences[i].encode(dst.Values, unsafe.Pointer(src))
	}
	for i := range c.mask.spans {
		s := &c.mask.spans[i]
		copy(dst.Mask[s.at:], unsafe.Slice((*bool)(unsafe.Add(unsafe.Pointer(src), s.offset)), s.count))
	}
}

// Decode sets dst to an action. It refuses a number that is not finite, and an
// integer that is not in its space.
func (c *Codec[O, A]) Decode(dst *A, action []float64) error {
	if len(action) != c.action.values {
		return fmt.Errorf("action has %d values, but its space has %d", len(action), c.action.values)
	}
	for i := range c.action.spans {
		s := &c.action.spans[i]
		values := action[s.at:][:s.count]
		for j, x := range values {
			if !(math.Abs(x) <= math.MaxFloat32) {
				return s.errorf("cannot be %v; it must be a finite float32", x)
			}
			if low, high := s.bounds(j); !s.number.isFloat() && (x != math.Trunc(x) || x < low || x > high) {
				return s.errorf("cannot be %v; it takes the whole numbers from %v to %v", x, low, high)
			}
		}
		s.number.store(unsafe.Add(unsafe.Pointer(dst), s.offset), values)
	}
	return nil
}
