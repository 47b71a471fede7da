package features

import (
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
)

// Set locates a set of entities among the features: Rows rows of Cols features, from Offset on.
// The last feature of a row is 1 for an entity. A row of padding is all zero, also after scaling.
type Set struct{ Offset, Rows, Cols int }

// End returns where the features after the set begin.
func (s Set) End() int { return s.Offset + s.Rows*s.Cols }

// Row returns the features of slot j.
func (s Set) Row(features []float32, j int) []float32 { return features[s.Offset+j*s.Cols:][:s.Cols] }

// Has reports whether slot j holds an entity.
func (s Set) Has(features []float32, j int) bool { return features[s.Offset+(j+1)*s.Cols-1] != 0 }

// Sets locates those of the observation.
func (e Encoder) Sets() (sets []Set) {
	for i := range e.Leaves {
		if l := &e.Leaves[i]; l.Encoding == Entities {
			sets = append(sets, l.set())
		}
	}
	return sets
}

// SetOf locates the set of that key, if there is one.
func (e Encoder) SetOf(key string) (Set, bool) {
	for i := range e.Leaves {
		if l := &e.Leaves[i]; l.Encoding == Entities && l.Set.Key == key {
			return l.set(), true
		}
	}
	return Set{}, false
}

func (l *Leaf) set() Set { return Set{l.Lo, l.Set.Max, l.Item.Width + 1} }

// encodeAsSet makes l the leaf that has the features of its whole set.
func (l *Leaf) encodeAsSet() error {
	leaves := l.Set.Item.Leaves()
	for i, leaf := range leaves {
		if leaf.IsImage() { // An item's bytes are plain numbers.
			leaves[i].DType = "float32"
		}
	}
	item, err := newEncoder(leaves)
	if err != nil {
		return err
	} else if l.Set.Max == 0 {
		return fmt.Errorf("%s is a Sequence with no limit; set max_entities", l.Set.Key)
	}
	l.Encoding, l.Item = Entities, &item
	l.Hi = l.Lo + int(min(int64(l.Set.Max)*int64(item.Width+1), MaxWidth+1))
	return nil
}

func (l *Leaf) encodeSet(dst []float32, values []float64) {
	clear(dst)
	rows, cols, arrays := l.Set.Max, l.Item.Width+1, values[l.Offset:]
	if !l.Entities { // A Sequence begins with its length.
		rows, arrays = int(arrays[0]), arrays[1:]
	}
	for i := range l.Item.Leaves {
		part := &l.Item.Leaves[i]
		for j := range rows {
			part.encodeValues(dst[j*cols+part.Lo:j*cols+part.Hi], arrays[j*part.size:][:part.size])
		}
		arrays = arrays[l.Set.Max*part.size:]
	}
	for j := range rows {
		if row := dst[j*cols:][:cols]; !l.Entities || slices.ContainsFunc(row, func(x float32) bool { return x != 0 }) {
			row[cols-1] = 1
		}
	}
}

// MaskPadding returns a mask of that many actions, which choose from the set. It forbids those that the given
// mask, if any, forbids, and those of the padding. An empty set forbids none, since an env must get some action. It reuses dst.
func (s Set) MaskPadding(dst, given []bool, features []float32, actions int) []bool {
	dst, options, empty := dst[:0], actions/s.Rows, true
	for j := 0; j < s.Rows && empty; j++ {
		empty = !s.Has(features, j)
	}
	for j := range s.Rows {
		for present := empty || s.Has(features, j); len(dst) < (j+1)*options; {
			dst = append(dst, present && (len(given) == 0 || given[len(dst)]))
		}
	}
	return dst
}

// MaskOf returns a function that gives the mask of a checked observation, with any
// padding forbidden as [Set.MaskPadding] does. Each mask that it makes is new.
func MaskOf(spec envs.Spec) func(obs envs.Observation) []bool {
	if spec.ActionOver == "" {
		return func(obs envs.Observation) []bool { return slices.Clone(obs.Mask) }
	}
	e, _ := NewEncoder(spec.Observation)
	set, ok := e.SetOf(spec.ActionOver)
	return func(obs envs.Observation) []bool {
		if !ok { // The observation is too wide for any learner.
			return slices.Clone(obs.Mask)
		}
		features := make([]float32, e.Width)
		e.Encode(features, &obs)
		return set.MaskPadding(nil, obs.Mask, features, spec.Action.Choices(0))
	}
}

// setScaler has the statistics that all the slots of a set share. They are of real entities only.
type setScaler struct {
	Set
	*Scaler // of one item
}

func (s setScaler) add(features []float32) {
	for j := range s.Rows {
		if s.Has(features, j) {
			s.ObserveLater(s.Row(features, j)[:s.width])
		}
	}
}

// write gives each slot the item's statistics.
func (s setScaler) write(n Normalizer) {
	if s.moments.Count == 0 {
		return
	}
	s.Observe(nil)
	vectors := n.Vectors()
	for k, shared := range s.Vectors() {
		for j := range s.Rows {
			copy(s.Row(vectors[k], j), shared)
		}
	}
}

func (s setScaler) imitate(theirs Normalizer) {
	s.Imitate(theirs.columns(s.Offset, s.Offset+s.width))
}

// normalizeSets is [Normalizer.Normalize] for features with sets, whose padding it passes over.
func (n *Normalizer) normalizeSets(dst, features []float32) {
	width := len(n.ObsMean)
	for row := 0; row < len(features); row += width {
		y, x, done := dst[row:][:width], features[row:][:width], 0
		apply := func(lo, hi int) {
			if part := n.columns(lo, hi); lo < hi {
				part.Normalize(y[lo:hi], x[lo:hi])
			}
		}
		for _, set := range n.Sets {
			apply(done, set.Offset)
			for j, from := 0, 0; j <= set.Rows; j++ { // This takes each run of entities at once.
				if j < set.Rows && set.Has(x, j) {
					continue
				}
				if apply(set.Offset+from*set.Cols, set.Offset+j*set.Cols); j < set.Rows {
					clear(set.Row(y, j))
				}
				from = j + 1
			}
			done = set.End()
		}
		apply(done, width)
	}
}

// columns returns the normalizer of the features from lo to hi-1, with no sets.
func (n *Normalizer) columns(lo, hi int) Normalizer {
	part := Normalizer{ObsMean: n.ObsMean[lo:hi], ObsScale: n.ObsScale[lo:hi]}
	if n.robust() {
		part.ZoomCenter, part.ZoomScale = n.ZoomCenter[lo:hi], n.ZoomScale[lo:hi]
	}
	return part
}

// Resize lays statistics out for an encoder that differs from e only by [envs.Spec.Resize].
// They may leave out the last leaves, as those of a critic leave out its action.
func (e Encoder) Resize(n Normalizer, to Encoder) Normalizer {
	vectors := n.Vectors()
	for k, vector := range vectors {
		resized := make([]float32, 0, to.Width)
		for i, l := range e.Leaves {
			for end := to.Leaves[i].Hi; len(resized) < end && l.Hi <= len(vector); { // Every slot has the same statistics.
				resized = append(resized, vector[l.Lo:min(l.Hi, l.Lo+end-len(resized))]...)
			}
		}
		vectors[k] = resized
	}
	return NewNormalizer(vectors...)
}

// Move returns where the boundary before a feature lies for such an encoder. Inputs may follow the features.
func (e Encoder) Move(column int, to Encoder) int {
	for i, l := range e.Leaves {
		if column < l.Hi {
			return to.Leaves[i].Lo + column - l.Lo
		}
	}
	return to.Width + column - e.Width
}
