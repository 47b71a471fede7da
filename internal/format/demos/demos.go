// Package demos reads and writes demonstrations, as the .npz that docs/demos.md describes.
package demos

import (
	"archive/zip"
	"cmp"
	"io"
	"strconv"

	"github.com/gymbridge/gymbridge/envs"
)

// Episode is one demonstration to write, in the env's own values.
type Episode struct {
	// Observations has the one before each action, and then the last.
	Observations []envs.Observation
	Actions      [][]float64
	Rewards      []float64
	Terminated   bool
}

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

// Write writes episodes, and the name of their env.
func Write(w io.Writer, spec envs.Spec, episodes []Episode) error {
	seen, last := newColumns("observations", spec.Observation), newColumns("final_observations", spec.Observation)
	actions, rewards := newColumns("actions", spec.Action), newArray("rewards", "float64", nil)
	terminations, truncations := newArray("terminations", "bool", nil), newArray("truncations", "bool", nil)
	size, masked := maskSize(spec), false
	masks := newArray("action_masks", "bool", []int{size})
	for _, e := range episodes {
		for t, action := range e.Actions {
			obs, ends := e.Observations[t], t == len(e.Actions)-1
			seen.add(obs)
			actions.add(envs.Observation{Values: action})
			rewards.addRow(e.Rewards[t])
			terminations.addRow(number(ends && e.Terminated))
			truncations.addRow(number(ends && !e.Terminated))
			row := make([]float64, size)
			for i := range row {
				row[i] = number(obs.Mask == nil || obs.Mask[i])
			}
			masks.addRow(row...)
			masked = masked || obs.Mask != nil
		}
		last.add(e.Observations[len(e.Actions)])
	}
	all := append(append(append(seen.arrays, last.arrays...), actions.arrays...), rewards, terminations, truncations, newText("env_id", envName(spec.ID)))
	if masked {
		all = append(all, masks)
	}
	archive := zip.NewWriter(w)
	for _, a := range all {
		file, err := archive.Create(a.name + ".npy")
		if err != nil {
			return err
		}
		if err := a.write(file); err != nil {
			return err
		}
	}
	return archive.Close()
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
