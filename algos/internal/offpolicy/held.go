package offpolicy

import (
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/algos"
)

// heldNoise gives each stream the same noise for several steps, since independent
// draws cancel out where progress takes persistence. It repeats a draw by repeating its seed.
type heldNoise struct {
	longest int
	holds   []hold // Each stream has one.
	sources []rand.PCG
	rngs    []*rand.Rand
}

// hold is a draw that has steps left in its episode. Its fields are exported for checkpoints.
type hold struct {
	Seed uint64
	Left int
}

// RepeatNoise makes a draw of the exploration noise last at least n steps with probability 1/n, up to the longest.
func (a *Soft) RepeatNoise(longest int) {
	n := a.loop.Streams
	a.held = &heldNoise{longest: longest, holds: make([]hold, n), sources: make([]rand.PCG, n)}
	for i := range n {
		a.held.rngs = append(a.held.rngs, rand.New(&a.held.sources[i]))
	}
}

// generators returns the source of each row's noise in this step.
func (n *heldNoise) generators(t *algos.Transition, rng *rand.Rand) []*rand.Rand {
	for row, stream := range t.Streams {
		h := &n.holds[stream]
		if h.Left == 0 || t.Times[row] == 0 {
			*h = hold{rng.Uint64(), int(min(1/rng.Float64(), float64(n.longest)))}
		}
		h.Left--
		n.sources[row].Seed(h.Seed, 0)
	}
	return n.rngs[:len(t.Streams)]
}
