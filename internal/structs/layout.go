package structs

import (
	"slices"
	"strings"
	"unicode"

	"github.com/gymbridge/gymbridge/envs"
)

// layout says where each number of a Go value lies in the flat form of a space.
type layout struct {
	isAction       bool
	noImages       bool // An action is all values, even one that looks like an image. So is an item of a Sequence.
	spans          []span
	sequences      []sequence
	values, pixels int // the lengths of the flat form
}

// span is a number or an array of them, and its place in the flat form.
type span struct {
	*field
	at      int
	isImage bool
	leaf    envs.Space
	first   int // the element of the leaf at which it starts
}

// bounds returns those that the space has for the span's element i.
func (s *span) bounds(i int) (low, high float64) {
	return s.leaf.Low.At(s.first + i), s.leaf.High.At(s.first + i)
}

// match appends the spans of f, in the order of the leaves of its space.
func (l *layout) match(f *field, space envs.Space) error {
	if f.item != nil || space.Kind == envs.KindSequence {
		return l.matchSequence(f, space)
	}
	parts := f.parts
	switch space.Kind {
	case envs.KindDict:
		var err error
		if parts, err = f.partsByKey(space); err != nil {
			return err
		}
	case envs.KindTuple:
		if f.number != nil && len(f.shape) > 0 && f.shape[0] == len(space.Parts) {
			parts = f.rows()
		}
		if len(parts) != len(space.Parts) || f.number != nil && parts == nil {
			return f.errorf("is of type %v, but its space is %v; use a struct or an array of %d parts", f.typ, space, len(space.Parts))
		}
	default:
		return l.matchLeaf(f, space)
	}
	for i, part := range parts {
		if err := l.match(part, space.Parts[i]); err != nil {
			return err
		}
	}
	return nil
}

// partsByKey returns the field for each key of a Dict. A name in a tag must be
// the key itself; a Go name may differ from it in case and punctuation.
func (f *field) partsByKey(dict envs.Space) ([]*field, error) {
	if !f.isStruct() {
		return nil, f.errorf("is of type %v, but its space is %v; use a struct with a field for each key", f.typ, dict)
	}
	parts := make([]*field, len(dict.Keys))
	for _, part := range f.parts {
		i := slices.Index(dict.Keys, part.key)
		if i < 0 && part.name == "" {
			i = onlyKeyLike(part.key, dict.Keys)
		}
		switch {
		case i < 0:
			return nil, part.errorf(`matches no single key among %q; name one in its tag, or leave it out with gym:"-"`, dict.Keys)
		case parts[i] != nil:
			return nil, part.errorf("matches the key %q, as %s does; give one another name in its tag", dict.Keys[i], parts[i].path)
		}
		parts[i] = part
	}
	if i := slices.Index(parts, nil); i >= 0 {
		return nil, f.errorf("has no field for the key %q; add one for %v", dict.Keys[i], dict.Parts[i])
	}
	return parts, nil
}

// onlyKeyLike returns the index of the key that has the letters and digits of
// name, or -1 if there are none or several.
func onlyKeyLike(name string, keys []string) int {
	fold := func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}
	like := func(key string) bool { return strings.Map(fold, key) == strings.Map(fold, name) }
	i := slices.IndexFunc(keys, like)
	if slices.ContainsFunc(keys[i+1:], like) {
		return -1
	}
	return i
}

// matchLeaf lays the numbers of f end to end, in Go's order, over one array.
func (l *layout) matchLeaf(f *field, leaf envs.Space) error {
	if f.number != nil && !sameAxes(f.shape, leaf.Shape) {
		return f.errorf("is of type %v, but its space is %v; give it that shape", f.typ, leaf)
	}
	length, isImage := &l.values, leaf.IsImage() && !l.noImages
	if isImage {
		length = &l.pixels
	}
	first := 0
	for _, array := range f.arrays() {
		if array.item != nil {
			return l.matchSequence(array, leaf)
		} else if first+array.count > leaf.Size() {
			return array.errorf("runs past the %d numbers of %v", leaf.Size(), leaf)
		}
		s := span{field: array, at: *length + first, isImage: isImage, leaf: leaf, first: first}
		if err := s.check(l.isAction); err != nil {
			return err
		}
		l.spans, first = append(l.spans, s), first+array.count
	}
	if first < leaf.Size() {
		return f.errorf("has only %d of the %d numbers of %v", first, leaf.Size(), leaf)
	}
	*length += first
	return nil
}

// sameAxes is false where one shape could be the other transposed. Axes of
// length 1 do not count, and a flat array may stand for any shape.
func sameAxes(a, b []int) bool {
	squeeze := func(shape []int) []int {
		return slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 1 })
	}
	a, b = squeeze(a), squeeze(b)
	return len(a) <= 1 || len(b) <= 1 || slices.Equal(a, b)
}

// check reports why the span's type or tag does not suit its part of the leaf.
func (s *span) check(isAction bool) error {
	const exact = 1 << 53 // up to here a float64 holds every integer
	isChoice, isFloat := s.leaf.Kind != envs.KindBox, strings.HasPrefix(s.leaf.DType, "float")
	switch {
	case s.isImage && s.number.dtype != "uint8":
		return s.errorf("is of type %v, but its space is the image %v; use uint8", s.typ, s.leaf)
	case isChoice && s.number.isFloat():
		return s.errorf("is of type %v, but its space is %v; use an integer type", s.typ, s.leaf)
	case isAction && !isChoice && isFloat && !s.number.isFloat():
		return s.errorf("is of type %v, but its space is %v; use a float type", s.typ, s.leaf)
	case s.hasBounds() && s.isChoice != isChoice:
		return s.errorf("has the tag of another kind of space than %v; n is for choices, and low and high are for a Box", s.leaf)
	}
	for i := range s.count {
		low, high := s.bounds(i)
		if differs := func(tagged envs.Bounds, x float64) bool {
			return tagged != nil && tagged.At(i) != x && (!isFloat || float32(tagged.At(i)) != float32(x))
		}; differs(s.low, low) || differs(s.high, high) {
			return s.errorf("has other bounds in its tag than the %.7g to %.7g of its space; correct or remove them", low, high)
		}
		// An observed Box may stray past its bounds, so any type will do for one.
		if (isChoice || isAction) && !s.number.isFloat() && (low < max(s.number.low, -exact) || high > min(s.number.high, exact)) {
			return s.errorf("is of type %v, which cannot hold the %.7g to %.7g of its space exactly; use a wider type or narrower bounds", s.typ, low, high)
		}
	}
	return nil
}

// matchMask matches a mask with the choices of an action.
func (l *layout) matchMask(mask *field, action envs.Space) error {
	for _, array := range mask.arrays() {
		if array.item != nil || !array.number.isBool() {
			return array.errorf("is of type %v, but a mask is made of bools", array.typ)
		}
	}
	space := maskSpace(action)
	if space.Size() == 0 {
		return mask.errorf("is a mask, but %v has no choices to forbid", action)
	}
	if leaves := space.Leaves(); len(leaves) == 1 && mask.number != nil {
		space = leaves[0].Space
	}
	return l.match(mask, space)
}

// maskSpace has the form of an action without its Boxes, with a bit for each
// choice of each element.
func maskSpace(action envs.Space) envs.Space {
	switch action.Kind {
	case envs.KindBox:
		return envs.Tuple()
	case envs.KindTuple, envs.KindDict:
		mask := envs.Space{Kind: action.Kind}
		for i, part := range action.Parts {
			if part = maskSpace(part); part.Size() == 0 {
				continue
			}
			if mask.Parts = append(mask.Parts, part); action.Kind == envs.KindDict {
				mask.Keys = append(mask.Keys, action.Keys[i])
			}
		}
		return mask
	}
	choices := 0
	for _, n := range action.Options() {
		choices += n
	}
	return envs.MultiBinary(choices)
}
