// Package demos holds logged steps, and reads and writes them as the .npz that docs/offline.md describes.
package demos

import (
	"cmp"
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

// columns are the arrays that hold a space, one for each leaf.
type columns struct {
	leaves []envs.Leaf
	arrays []*array
}

// layout returns the leaves as an observation holds them. An action has no pixels, whatever its shape.
func layout(name string, space envs.Space) []envs.Leaf {
	leaves, offset := space.Leaves(), 0
	for i := 0; i < len(leaves) && name == "actions"; i++ {
		if leaves[i].IsImage() {
			leaves[i].DType = "int64"
		}
		leaves[i].Offset, offset = offset, offset+leaves[i].Size()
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
	for i, l := range c.leaves {
		if a := c.arrays[i]; l.IsImage() {
			a.shape[0], a.data = a.shape[0]+1, append(a.data, obs.Pixels[l.Offset:][:l.Size()]...)
		} else {
			a.addRow(obs.Values[l.Offset:][:l.Size()]...)
		}
	}
}
