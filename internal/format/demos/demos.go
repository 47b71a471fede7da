// Package demos holds logged steps, and reads and writes them as the .npz that docs/offline.md describes.
package demos

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/gymbridge/gymbridge/envs"
)

// suffixes returns what follows "observations" or "actions" in the name of each leaf's array.
func suffixes(space envs.Space) (all []string) {
	if space.Kind == envs.KindSequence {
		return append([]string{".length"}, suffixes(space.Parts[0])...)
	} else if space.Kind != envs.KindDict && space.Kind != envs.KindTuple {
		return []string{""}
	}
	for i, part := range space.Parts {
		key := strconv.Itoa(i)
		if space.Kind == envs.KindDict {
			key = space.Keys[i]
		}
		for _, rest := range suffixes(part) {
			all = append(all, "/"+key+rest)
		}
	}
	return all
}

func isFinite(x float64) bool { return !math.IsInf(x, 0) }

func number(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func maskSize(spec envs.Spec) (size int) {
	for _, options := range spec.Action.Options() {
		size += options
	}
	return size
}

// leaf keeps the answers of an [envs.Leaf] that every row needs.
type leaf struct {
	envs.Leaf
	size               int
	isImage, isBounded bool
}

// columns are the arrays that hold a space, one for each leaf.
type columns struct {
	leaves []leaf
	arrays []*array
}

// layout returns the leaves as an observation holds them. An action has no pixels, whatever its shape.
func layout(name string, space envs.Space) (leaves []leaf) {
	offset := 0
	for _, l := range space.Leaves() {
		if name == "actions" {
			if l.IsImage() {
				l.DType = "int64"
			}
			l.Offset, offset = offset, offset+l.Size()
		}
		leaves = append(leaves, leaf{l, l.Size(), l.IsImage(), slices.ContainsFunc(slices.Concat(l.Low, l.High), isFinite)})
	}
	return leaves
}

func newColumns(name string, space envs.Space) columns {
	c := columns{leaves: layout(name, space)}
	for i, suffix := range suffixes(space) {
		c.arrays = append(c.arrays, newArray(name+suffix, cmp.Or(c.leaves[i].DType, "int64"), c.leaves[i].Shape))
	}
	return c
}

func (c columns) add(obs envs.Observation) {
	for i := range c.leaves {
		if a, l := c.arrays[i], &c.leaves[i]; l.isImage {
			a.shape[0], a.data = a.shape[0]+1, append(a.data, obs.Pixels[l.Offset:][:l.size]...)
		} else {
			a.addRow(obs.Values[l.Offset:][:l.size]...)
		}
	}
}
