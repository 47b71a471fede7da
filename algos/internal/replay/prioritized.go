package replay

import (
	"math"
	"math/rand/v2"
	"slices"
)

// Priorities are held within these, so that every step can be drawn and no sum overflows.
const leastPriority, mostPriority = 1e-20, 1e20

// Prioritized draws each step with a chance in proportion to its priority, with replacement.
type Prioritized struct {
	// sums is a binary tree: node i is the sum of nodes 2i and 2i+1, and its second
	// half holds the records' priorities, 0 for one that is unwritten.
	sums    []float32
	highest float32
}

// NewPrioritized returns a sampler that gives the priority 1 to any steps that the store has.
func NewPrioritized(s *Store) *Prioritized {
	p := &Prioritized{sums: make([]float32, 2*s.capacity), highest: 1}
	for record := range s.Extent() {
		if s.Has(record) {
			p.Added(record)
		}
	}
	return p
}

// State points to the priorities, in the form of algos.State.
func (p *Prioritized) State() map[string]any {
	return map[string]any{"sums": p.sums, "highest": &p.highest}
}

func (p *Prioritized) priorities() []float32 { return p.sums[len(p.sums)/2:] }

// Priority returns that of a record.
func (p *Prioritized) Priority(record int) float32 { return p.priorities()[record] }

// Added gives a new record the highest priority so far.
func (p *Prioritized) Added(record int) { p.Set(record, p.highest) }

// ResetHighest forgets priorities that no record has any more.
func (p *Prioritized) ResetHighest() {
	if highest := slices.Max(p.priorities()); highest > 0 {
		p.highest = highest
	}
}

// Set gives a record a priority, unless that is NaN.
func (p *Prioritized) Set(record int, priority float32) {
	if math.IsNaN(float64(priority)) {
		return
	}
	node := len(p.sums)/2 + record
	p.sums[node] = min(max(priority, leastPriority), mostPriority)
	p.highest = max(p.highest, p.sums[node])
	// Each sum is made anew: adding the difference would let rounding errors pile up.
	for node /= 2; node > 0; node /= 2 {
		p.sums[node] = p.sums[2*node] + p.sums[2*node+1]
	}
}

// Draw fills records from a store that is not empty.
func (p *Prioritized) Draw(records []int, s *Store, rng *rand.Rand) {
	for i := range records {
		records[i] = p.find(rng.Float64() * float64(p.sums[1]))
	}
	s.prefetch(records)
}

// find returns the record at which the running sum of priorities passes mass.
func (p *Prioritized) find(mass float64) int {
	node, leaves := 1, len(p.sums)/2
	for node < leaves {
		node *= 2
		// A sum that was rounded up leaves some mass over, which must not lead into an empty branch.
		if left := float64(p.sums[node]); mass >= left && p.sums[node+1] > 0 {
			node, mass = node+1, mass-left
		}
	}
	return node - leaves
}
