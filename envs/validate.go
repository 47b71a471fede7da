package envs

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

const (
	maxNesting  = 32
	maxElements = 1 << 28
)

var dtypes = []string{
	"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
	"float16", "float32", "float64",
}

// Validate reports why the spaces of s are not well formed. The methods of
// [Space] assume that they are, so call it on a Spec from a file or a peer.
func (s Spec) Validate() error {
	if err := s.Observation.validate("observation space", 0); err != nil {
		return err
	}
	if err := s.Action.validate("action space", 0); err != nil {
		return err
	}
	if err := s.validateSets(); err != nil {
		return err
	}
	if s.FrameStack < 0 || s.FrameStack > 0 && slices.ContainsFunc(s.Observation.Leaves(), func(l Leaf) bool { return len(l.Shape) == 0 || l.Shape[0] != s.FrameStack }) {
		return fmt.Errorf("the observation space is no stack of %d frames", s.FrameStack)
	}
	if s.MaskSource == MaskFromObservation {
		if _, err := s.MaskLeaf(); err != nil {
			return err
		}
	}
	if s.MaxSteps < 0 {
		return fmt.Errorf("the step limit is %d; use 0 for no limit", s.MaxSteps)
	}
	return nil
}

func (s Space) validate(path string, depth int) error {
	var err error
	switch {
	case depth > maxNesting:
		err = fmt.Errorf("is nested more than %d deep", maxNesting)
	case s.Entities && !s.isTable():
		err = errors.New("is marked as entities, which only a 2-D Box that is no image can be")
	case s.Kind == KindSequence:
		return s.validateSequence(path, depth)
	case s.isLeaf():
		err = s.validateLeaf()
	case s.Kind == KindDict && (len(s.Keys) != len(s.Parts) || hasRepeats(s.Keys)):
		err = errors.New("needs one distinct key for each part")
	default:
		for i, part := range s.Parts {
			if err := part.validate(path+s.pathTo(i), depth+1); err != nil {
				return err
			}
		}
	}
	if err != nil {
		return fmt.Errorf("%s %w", path, err)
	}
	if size := s.Size(); depth == 0 && (size == 0 || size > maxElements) {
		return fmt.Errorf("%s has %d elements; it needs 1 to %d", path, size, maxElements)
	}
	return nil
}

func (s Space) validateSequence(path string, depth int) error {
	if len(s.Parts) != 1 || len(s.Shape) > 1 {
		return fmt.Errorf("%s is a Sequence, which needs one item and one limit", path)
	}
	item := s.Parts[0]
	if err := item.validate(path+"'s item", depth+1); err != nil {
		return err
	}
	switch size := item.Size(); {
	case size == 0 || len(item.Sets()) > 0:
		return fmt.Errorf("%s is a Sequence of %v; its items need a fixed size above 0", path, item)
	case s.limit() < 0 || s.limit() >= maxElements/size:
		return fmt.Errorf("%s cannot hold %d items of %d elements; lower max_entities", path, s.limit(), size)
	}
	return nil
}

func hasRepeats(keys []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(keys)))) < len(keys)
}

func (s Space) validateLeaf() error {
	switch {
	case !slices.Contains([]Kind{KindBox, KindDiscrete, KindMultiDiscrete, KindMultiBinary}, s.Kind):
		return fmt.Errorf("has the unknown kind %q", s.Kind)
	case !slices.Contains(dtypes, s.DType):
		return fmt.Errorf("has the dtype %q; use one of %v", s.DType, dtypes)
	case len(s.Parts) > 0 || s.Kind == KindDiscrete && len(s.Shape) > 0:
		return fmt.Errorf("has a shape or parts that a %s cannot have", s.Kind)
	}
	size := 1
	for _, n := range s.Shape {
		if n < 0 || n > maxElements || int64(size)*int64(n) > maxElements {
			return fmt.Errorf("has the shape %v; it may hold 0 to %d elements", s.Shape, maxElements)
		}
		size *= n
	}
	for _, bounds := range []Bounds{s.Low, s.High} {
		if len(bounds) != 1 && len(bounds) != size {
			return fmt.Errorf("has %d bounds for %d elements", len(bounds), size)
		}
	}
	for i := range min(size, max(len(s.Low), len(s.High))) {
		low, high := s.Low.At(i), s.High.At(i)
		if !(low <= high) {
			return fmt.Errorf("is empty: it runs from %v to %v", low, high)
		}
		if s.Kind != KindBox && (!isWhole(low) || !isWhole(high) || !(high-low < maxElements)) {
			return fmt.Errorf("runs from %v to %v; it needs at most %d whole values", low, high, maxElements)
		}
	}
	fit := s.Kind == KindDiscrete && len(s.Names) == s.Choices(0) || slices.Equal(s.Shape, []int{len(s.Names)})
	if s.Names != nil && (!fit || hasRepeats(s.Names)) {
		return errors.New("has names, so it needs one distinct name for each value of a Discrete, or for each element along its only axis")
	}
	return nil
}

func isWhole(x float64) bool { return x == math.Trunc(x) }

// Checker refuses what would poison a learner: a wrong size, a number that is
// not finite in float32, or a choice outside its range. It lets a Box stray
// past its bounds, as many real envs do. It is safe for concurrent use.
type Checker struct {
	leaves         []Leaf // all but images
	sizes          []int  // of those
	values, pixels int
	onlyBoxes      bool  // No leaf is an image, a choice or part of a Sequence.
	actions        int   // the length of a mask, or 0 where masks do not apply
	options        []int // of each discrete element of an action
	maskLeaf       *Leaf // if the observation holds the mask
}

// NewChecker returns a Checker for a valid spec.
func NewChecker(spec Spec) *Checker {
	c := &Checker{onlyBoxes: true}
	for _, leaf := range spec.Observation.Leaves() {
		c.onlyBoxes = c.onlyBoxes && leaf.Kind == KindBox && !leaf.IsImage() && !leaf.Padded
		if leaf.IsImage() {
			c.pixels += leaf.Size()
		} else {
			c.values += leaf.Size()
			c.leaves, c.sizes = append(c.leaves, leaf), append(c.sizes, leaf.Size())
		}
	}
	c.options = spec.Action.Options()
	for _, n := range c.options {
		c.actions += n
	}
	if leaf, err := spec.MaskLeaf(); err == nil && spec.MaskSource == MaskFromObservation {
		c.maskLeaf = &leaf
	}
	return c
}

// Observation reports what is wrong with obs, naming the field.
func (c *Checker) Observation(obs Observation) error {
	if len(obs.Values) != c.values {
		return fmt.Errorf("observation has %d values, but its space has %d", len(obs.Values), c.values)
	}
	if len(obs.Pixels) != c.pixels {
		return fmt.Errorf("observation has %d pixels, but its space has %d", len(obs.Pixels), c.pixels)
	}
	if obs.Mask != nil && len(obs.Mask) != c.actions {
		return fmt.Errorf("action_mask has %d entries, but the action has %d choices", len(obs.Mask), c.actions)
	}
	items := 0 // of the latest Sequence
	for l := range c.leaves {
		leaf := &c.leaves[l]
		choice, values := leaf.Kind != KindBox, obs.Values[leaf.Offset:][:c.sizes[l]]
		if leaf.Padded {
			values = values[:len(values)/max(leaf.Shape[0], 1)*items]
		} else if set := leaf.Set; set != nil && choice {
			if items = int(values[0]); values[0] > float64(set.Max) {
				return fmt.Errorf("%s has %v items, but its limit is %d; raise max_entities, or the max tag of a Go slice", set.Key, values[0], set.Max)
			}
		}
		for i, x := range values {
			if !isFinite32(x) {
				return fmt.Errorf("observation%s has %v at index %d; it must be a finite float32", leaf.Path, x, i)
			}
			if choice && (!isWhole(x) || x < leaf.Low.At(i) || x > leaf.High.At(i)) {
				return fmt.Errorf("observation%s has %v at index %d, outside %v", leaf.Path, x, i, leaf.Space)
			}
		}
	}
	return nil
}

// Step reports what is wrong with step, naming the field.
func (c *Checker) Step(step Step) error {
	if !isFinite32(step.Reward) {
		return fmt.Errorf("reward is %v; it must be a finite float32", step.Reward)
	}
	return c.Observation(step.Observation)
}

// isPlain is a quick test that most steps pass. One that fails it may still pass [Checker.Step].
func (c *Checker) isPlain(step *Step) bool {
	obs, squares := &step.Observation, float64(step.Reward*step.Reward)
	for _, x := range obs.Values {
		squares += float64(x * x)
	}
	return squares < 1e76 && c.onlyBoxes && len(obs.Values) == c.values && len(obs.Pixels) == 0 && obs.Mask == nil
}

func isFinite32(x float64) bool { return math.Abs(x) <= math.MaxFloat32 }
