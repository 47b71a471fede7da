package replay

import (
	"cmp"
	"slices"
)

// MaxChoices is the widest one-hot code whose index a float32 holds exactly.
const MaxChoices = 1 << 24

// Span is the range of features from Lo to Hi-1.
type Span struct{ Lo, Hi int }

// compressed is a span of features that a record does not hold as they are.
// An image is kept in its own store, and a one-hot code as its index.
type compressed struct {
	Span
	image *imageStore // nil for a one-hot code
}

// compressedSpans lists the images and the one-hot codes, in the order of the features.
func (s *Store) compressedSpans() (spans []compressed) {
	for _, image := range s.images {
		spans = append(spans, compressed{Span{image.lo, image.hi}, image})
	}
	for _, code := range s.OneHots {
		spans = append(spans, compressed{Span: code})
	}
	slices.SortFunc(spans, func(a, b compressed) int { return cmp.Compare(a.Lo, b.Lo) })
	return spans
}

// appendObservation appends what a record holds of the features.
func (s *Store) appendObservation(dst, features []float32) []float32 {
	at := 0
	for _, span := range s.spans {
		if dst, at = append(dst, features[at:span.Lo]...), span.Hi; span.image == nil {
			dst = append(dst, float32(slices.Index(features[span.Lo:span.Hi], 1)))
		}
	}
	return append(dst, features[at:]...)
}

// observation returns what a record holds of its features: 0 for those observed, and 1 for the next.
func (s *Store) observation(record, which int) []float32 {
	return s.record(record)[which*s.width:][:s.width]
}

// Observed writes the features on which a record's action was taken.
func (s *Store) Observed(features []float32, record int) {
	s.restore(features, record, 0, 0, s.Features)
}

// Followed writes the features that a record's action led to.
func (s *Store) Followed(features []float32, record int) {
	s.restore(features, record, 1, 0, s.Features)
}

// FollowedPart is Followed, but may leave out what lies outside features[lo:hi].
func (s *Store) FollowedPart(features []float32, record, lo, hi int) {
	s.restore(features, record, 1, lo, hi)
}

func (s *Store) restore(features []float32, record, which, lo, hi int) {
	stored, at := s.observation(record, which), 0
	for _, span := range s.spans {
		stored, at = stored[copy(features[at:span.Lo], stored):], span.Hi
		wanted := lo < span.Hi && span.Lo < hi
		if span.image == nil {
			if wanted {
				setOneHot(features[span.Lo:span.Hi], stored[0])
			}
			stored = stored[1:]
		} else if wanted {
			span.image.get(features, s.stream(record), record, which)
		}
	}
	copy(features[at:], stored)
}

func setOneHot(code []float32, index float32) {
	clear(code)
	code[int(index)] = 1
}

// Pixels counts those among the features.
func (s *Store) Pixels() (pixels int) {
	for _, image := range s.images {
		pixels += image.hi - image.lo
	}
	return pixels
}
