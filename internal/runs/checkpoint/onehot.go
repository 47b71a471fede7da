package checkpoint

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/tensorfile"
)

// indexOneHotCodes is for version 2, whose replay held a one-hot code for each Discrete or MultiDiscrete
// element of an observation. A record has two observations without their images, an action, a reward and an ending.
func indexOneHotCodes(f *File) error {
	const name = "learner.replay.records"
	if !f.Has(name) {
		return nil
	}
	var spaces struct{ Observation, Action envs.Space }
	if err := json.Unmarshal(f.Manifest.Spaces, &spaces); err != nil {
		return tensorfile.Damaged(err)
	}
	var choices []int // for each element of a record; 0 for a plain number
	for _, leaf := range spaces.Observation.Leaves() {
		if leaf.Kind == envs.KindDiscrete || leaf.Kind == envs.KindMultiDiscrete {
			choices = append(choices, leaf.Options()...)
		} else if !leaf.IsImage() {
			choices = append(choices, make([]int, leaf.Size())...)
		}
	}
	if choices = slices.Concat(choices, choices, make([]int, spaces.Action.Size()+2)); slices.Max(choices) == 0 {
		return nil
	}
	var old, records []float32
	if err := f.Get(name, &old); err != nil {
		return err
	}
	for len(old) > 0 {
		for _, n := range choices {
			switch {
			case len(old) < max(n, 1):
				return tensorfile.Damaged(fmt.Errorf("%s ends within a record", name))
			case n == 0:
				records, old = append(records, old[0]), old[1:]
			default: // an unwritten record has no 1, and is never read
				records, old = append(records, float32(max(0, slices.Index(old[:n], 1)))), old[n:]
			}
		}
	}
	return f.Put(name, &records)
}
