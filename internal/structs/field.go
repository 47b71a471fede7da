package structs

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
)

// maxElements is the most that a valid space holds.
const maxElements = 1 << 28

// field is a Go type, or a part of one. It is a number or an array of numbers,
// or else it has parts: the fields of a struct, or the structs of an array.
type field struct {
	tag
	typ    reflect.Type
	path   string  // as in "observation field Arm.Joints[2]"
	key    string  // its name in a Dict
	offset uintptr // from the start of the whole value

	number *number
	shape  []int
	count  int // of its elements
	parts  []*field

	item    *field // of a slice
	inSlice bool
}

func (f *field) errorf(format string, args ...any) error {
	return fmt.Errorf("%s %s", f.path, fmt.Sprintf(format, args...))
}

func (f *field) isStruct() bool { return f.typ.Kind() == reflect.Struct }

// parse describes the type of an observation or an action, as role says.
func parse(typ reflect.Type, role string) (*field, error) {
	f := &field{typ: typ, path: role}
	if f.isStruct() {
		return f, f.parseStruct(role + " field ")
	}
	return f, f.parse()
}

func (f *field) parse() error {
	if f.typ.Kind() == reflect.Slice {
		return f.parseSlice()
	} else if f.limit > 0 {
		return f.errorf("is of type %v, but max is the limit of a slice; bound a number with high", f.typ)
	}
	element := f.typ
	for f.count = 1; element.Kind() == reflect.Array; element = element.Elem() {
		if n := element.Len(); n == 0 || n > maxElements/f.count {
			return f.errorf("is of type %v; an array needs 1 to %d elements", f.typ, maxElements)
		}
		f.shape, f.count = append(f.shape, element.Len()), f.count*element.Len()
	}
	switch f.number = numbers[element.Kind()]; {
	case f.number != nil:
		return f.checkBounds()
	case element.Kind() != reflect.Struct && element.Kind() != reflect.Slice:
		return f.errorf(`is of type %v; use numbers, bools, arrays, slices and structs, or leave a field out with gym:"-"`, f.typ)
	case f.hasBounds():
		return f.errorf("is of type %v, which takes no bounds; tag the numbers inside it", f.typ)
	case f.isStruct():
		return f.parseStruct(f.path + ".")
	}
	for i := range f.typ.Len() {
		f.parts = append(f.parts, f.index(i))
		if err := f.parts[i].parse(); err != nil {
			return err
		}
	}
	return nil
}

// index locates element i of an array.
func (f *field) index(i int) *field {
	typ := f.typ.Elem()
	return &field{typ: typ, path: fmt.Sprintf("%s[%d]", f.path, i), offset: f.offset + uintptr(i)*typ.Size(), inSlice: f.inSlice}
}

// rows splits an array of numbers along its first axis.
func (f *field) rows() (rows []*field) {
	for i := range f.shape[0] {
		row := f.index(i)
		row.tag, row.number, row.shape, row.count = f.tag, f.number, f.shape[1:], f.count/f.shape[0]
		for _, bounds := range []*envs.Bounds{&row.low, &row.high} {
			if len(*bounds) > 1 {
				*bounds = (*bounds)[i*row.count:][:row.count]
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func (f *field) parseStruct(prefix string) error {
	for member := range f.typ.Fields() {
		part := &field{typ: member.Type, path: prefix + member.Name, offset: f.offset + member.Offset, inSlice: f.inSlice}
		var err error
		if part.tag, err = parseTag(member.Tag); err != nil {
			return part.errorf("has the tag `%s`: %v", member.Tag, err)
		}
		embedded := member.Anonymous && part.isStruct()
		switch {
		case part.skip:
			continue
		case !member.IsExported() && !embedded:
			return part.errorf(`is unexported; export it, or leave it out with gym:"-"`)
		}
		if err := part.parse(); err != nil {
			return err
		}
		if part.key = cmp.Or(part.name, snakeCase(member.Name)); embedded && part.name == "" && !part.mask {
			f.parts = append(f.parts, part.parts...)
		} else {
			f.parts = append(f.parts, part)
		}
	}
	if len(f.parts) == 0 {
		return f.errorf("is of type %v, which has no field to use", f.typ)
	}
	taken := map[string]*field{}
	for _, part := range f.parts {
		if other := taken[part.key]; other != nil {
			return part.errorf("has the key %q, as %s does; give one another name in its tag", part.key, other.path)
		}
		taken[part.key] = part
	}
	return nil
}

// checkBounds holds the tag of a number or an array of them to its type.
func (f *field) checkBounds() error {
	switch {
	case !f.hasBounds():
		return nil
	case f.number.isBool():
		return f.errorf("is of type %v, which takes no bounds", f.typ)
	case f.isChoice && f.number.isFloat():
		return f.errorf("is of type %v, but n is for integers; give low and high", f.typ)
	}
	for _, bounds := range []envs.Bounds{f.low, f.high} {
		if len(bounds) > 1 && len(bounds) != f.count {
			return f.errorf("has %d elements, but its tag lists %d numbers; give one, or one for each", f.count, len(bounds))
		}
		for _, x := range bounds {
			if !f.number.isFloat() && (x != math.Trunc(x) || x < f.number.low || x > f.number.high) {
				return f.errorf("is of type %v, which cannot hold the %v that its tag reaches", f.typ, x)
			}
		}
	}
	if f.low == nil || f.high == nil {
		return nil
	}
	for i := range max(len(f.low), len(f.high)) {
		if f.low.At(i) > f.high.At(i) {
			return f.errorf("has low=%v above high=%v", f.low.At(i), f.high.At(i))
		}
	}
	return nil
}

// arrays lists the numbers, the arrays of numbers and the slices in f, in Go's order.
func (f *field) arrays() (arrays []*field) {
	if f.number != nil || f.item != nil {
		return []*field{f}
	}
	for _, part := range f.parts {
		arrays = append(arrays, part.arrays()...)
	}
	return arrays
}

// findMask returns the first field inside f that is tagged as a mask, or nil.
func (f *field) findMask() *field {
	for _, part := range f.parts {
		if part.mask {
			return part
		}
		if mask := part.findMask(); mask != nil {
			return mask
		}
	}
	return nil
}

// takeMask removes an observation's mask from its parts, and returns it or nil.
func (f *field) takeMask() (mask *field, err error) {
	misplaced := f.findMask()
	if i := slices.Index(f.parts, misplaced); i >= 0 {
		mask, f.parts = misplaced, slices.Delete(f.parts, i, i+1)
		misplaced = cmp.Or(f.findMask(), mask.findMask())
	}
	switch {
	case misplaced != nil:
		return nil, misplaced.errorf("is tagged as a mask; an observation has only one, in its outermost struct")
	case mask != nil && len(f.parts) == 0:
		return nil, f.errorf("holds nothing but its mask; add a field to observe")
	}
	return mask, nil
}
