package structs

import (
	"unsafe"

	"github.com/gymbridge/gymbridge/envs"
)

// sequence is a slice, and its place in the flat form of a Sequence.
type sequence struct {
	*field
	at, limit, size int // The length lies at at, and begins size values.
	// spans are those of the first item. Each is followed by that of the next item after so many values.
	spans   []span
	strides []int
}

// parseSlice describes a slice. Its item has the bounds of its tag, and offsets from its own start.
func (f *field) parseSlice() error {
	if f.inSlice {
		return f.errorf("is a slice within a slice, whose items need a fixed size; use an array")
	}
	f.item = &field{tag: f.tag, typ: f.typ.Elem(), path: f.path + "[…]", inSlice: true}
	f.item.limit = 0
	if err := f.item.parse(); err != nil {
		return err
	}
	if mask := f.item.findMask(); mask != nil || f.mask {
		return f.errorf("is a slice, which cannot hold the mask; put an array of bools in the outermost struct")
	}
	return nil
}

func (f *field) sequenceSpace() (envs.Space, error) {
	if f.limit == 0 {
		return envs.Space{}, f.errorf(`is a slice with no limit; tag it as gym:"max=20", or give the space in the Spec`)
	}
	item, err := f.item.space()
	return envs.Sequence(item, f.limit), err
}

func (l *layout) matchSequence(f *field, space envs.Space) error {
	if f.item == nil || space.Kind != envs.KindSequence {
		return f.errorf("is of type %v, but its space is %v; a slice goes with a Sequence, and an array with any other space", f.typ, space)
	}
	leaves := space.Leaves()
	s := sequence{field: f, at: l.values, limit: leaves[0].Set.Max, size: space.Size()}
	if f.limit != 0 && f.limit != s.limit {
		return f.errorf("has max=%d, but its space is %v; remove the tag, or change the limit of a policy with its Resize", f.limit, space)
	}
	item := layout{noImages: true}
	if err := item.match(f.item, space.Parts[0]); err != nil {
		return err
	}
	for _, span := range item.spans { // Each array of the item has a row for every slot.
		leafAt := span.at - span.first
		span.at = s.at + 1 + leafAt*s.limit + span.first
		s.spans, s.strides = append(s.spans, span), append(s.strides, span.leaf.Size())
	}
	l.sequences, l.values = append(l.sequences, s), l.values+s.size
	return nil
}

// encode writes the slice of the value at p. It keeps a length that is over the limit, for a Checker to refuse.
func (s *sequence) encode(values []float64, p unsafe.Pointer) {
	items := *(*[]byte)(unsafe.Add(p, s.offset)) // All slices have one header, whose length counts their items.
	clear(values[s.at:][:s.size])
	values[s.at] = float64(len(items))
	for j := range min(len(items), s.limit) {
		item := unsafe.Add(unsafe.Pointer(unsafe.SliceData(items)), uintptr(j)*s.item.typ.Size())
		for i := range s.spans {
			span := &s.spans[i]
			span.number.load(values[span.at+j*s.strides[i]:][:span.count], unsafe.Add(item, span.offset))
		}
	}
}
