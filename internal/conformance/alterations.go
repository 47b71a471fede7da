package conformance

import (
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/envs"
)

// An alteration changes an action in place, within what its mask allows.
type alteration func(action []float64, leaves []envs.Leaf, mask []bool)

// redraw replaces each action by another random one.
func redraw() alteration {
	random := rand.New(rand.NewPCG(1, 1))
	return func(action []float64, leaves []envs.Leaf, mask []bool) {
		AppendRandom(action[:0], leaves, mask, random)
	}
}

// redrawElement is redraw for element i alone.
func redrawElement(i int) alteration {
	all := redraw()
	return func(action []float64, leaves []envs.Leaf, mask []bool) {
		other := make([]float64, len(action))
		all(other, leaves, mask)
		action[i] = other[i]
	}
}

// holdAt keeps each bounded element at its low bound if end is 0, and at its high bound if end is 1.
func holdAt(end float64) alteration {
	return func(action []float64, leaves []envs.Leaf, mask []bool) {
		for _, leaf := range leaves {
			for i := range leaf.Size() {
				if low, high := leaf.Low.At(i), leaf.High.At(i); !unbounded(low, high) && (mask == nil || leaf.Kind == envs.KindBox) {
					action[i] = (1-end)*low + end*high
				}
			}
			action = action[leaf.Size():]
		}
	}
}

// swap exchanges two choices of a Discrete action, wherever both are allowed.
func swap(a, b int) alteration {
	return func(action []float64, leaves []envs.Leaf, mask []bool) {
		first, choice := int(leaves[0].Low.At(0)), int(action[0])
		if (choice == a || choice == b) && (mask == nil || mask[a-first] && mask[b-first]) {
			action[0] = float64(a + b - choice)
		}
	}
}
