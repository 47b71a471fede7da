package conformance

import (
	"slices"

	"github.com/gymbridge/gymbridge/envs"
)

// Shrink says how to make large images smaller.
const Shrink = "shrink the images with --wrapper gymbridge.wrappers:ShrinkImages"

// HasLargeImage reports whether shrinking is the first thing to try when an env needs too much.
func HasLargeImage(env envs.Spec) bool {
	const large = 256 * 256
	leaves := env.Observation.Leaves()
	for _, agent := range env.Agents {
		leaves = append(leaves, agent.Observation.Leaves()...)
	}
	return slices.ContainsFunc(leaves, func(l envs.Leaf) bool {
		sides := slices.Sorted(slices.Values(l.Shape))
		return len(sides) >= 2 && sides[len(sides)-1]*sides[len(sides)-2] > large
	})
}

// Remedy puts [Shrink] before another remedy, for an env with a large image.
func Remedy(env envs.Spec, other string) string {
	if HasLargeImage(env) {
		return Shrink + ", or " + other
	}
	return other
}
