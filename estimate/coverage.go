package estimate

import (
	"math"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

const (
	// probes is how many of the states that the policy reaches are looked up in the log.
	probes = 400
	// neighbours is how many of the nearest logged states count as similar, unless there are many actions to choose from.
	neighbours = 100
	// A state that the log has at least this often is compared only with itself.
	repeats = 5
	// alike is the likeness of two actions that are 1.2 bandwidths apart.
	alike = 0.5
)

// coverage returns the share of the policy's steps that the log covers, given the weight of each logged step.
// The policy reaches the first states, and those that the weighted steps lead to.
func (l *log) coverage(weights []float64, avoided []bool) float64 {
	visits, norms, total := make([]float64, len(l.rows)), make([]float32, len(l.rows)), 0.0
	for i, r := range l.rows {
		if r.first {
			visits[i] = 1
		} else if i > 0 {
			visits[i] = l.rows[i-1].discount * max(weights[i-1], 0)
		}
		norms[i] = kernel.Dot(l.state(i), l.state(i))
		total += visits[i]
	}
	// The probes lie at even steps along the cumulative visits.
	distances := make([]float32, len(l.rows))
	passed, probed, lost := 0.0, 0, 0.0
	for _, e := range l.episodes {
		for i := e.lo; i < e.hi; i++ {
			passed += visits[i]
			for ; probed < probes && (float64(probed)+0.5)/probes*total < passed; probed++ {
				for j := range distances {
					distances[j] = norms[i] + norms[j] - 2*kernel.Dot(l.state(i), l.state(j))
				}
				switch nearer, same := l.rank(e, l.at(l.taken(probed%folds), i), distances); {
				case same >= repeats:
					// The log has this very state, and never this action. What follows is unknown, so the whole episode is.
					lost += max(1, total/float64(max(1, l.starts)))
				case avoided[i] || float64(nearer) >= min(max(neighbours, 10*l.choices), float64(l.steps-(e.hi-e.lo))/4):
					lost++
				}
			}
		}
	}
	return max(0, float64(probed)-lost) / probes
}

// rank counts the steps of other episodes than e that are nearer to a state than
// any with an action like the given one, and those among them in that very state.
func (l *log) rank(e episode, action, distances []float32) (nearer, same int) {
	counts := func(j int) bool { return l.rows[j].acted && (j < e.lo || j >= e.hi) }
	nearest := float32(math.Inf(1))
	for j, distance := range distances {
		if distance < nearest && counts(j) && l.likeness(j, action) >= alike {
			nearest = distance
		}
	}
	for j, distance := range distances {
		if distance < nearest && counts(j) {
			if nearer++; distance == 0 {
				same++
			}
		}
	}
	return nearer, same
}
