package ad

import (
	"reflect"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/internal/compute/parallel"
)

// backwards stands in for threads. It makes every split that it is offered,
// which a real pool may decline, and runs the parts last to first.
type backwards int

func (b backwards) Threads() int { return int(b) }

func (b backwards) Run(t parallel.Task, maxParts int) {
	parts := min(maxParts, int(b))
	for part := parts - 1; part >= 0; part-- {
		t.Run(part, parts)
	}
}

// TraceSplit is Trace for that many make-believe threads.
func TraceSplit(threads int, f func(*Graph)) (*Plan, error) {
	return newGraph(backwards(threads)).trace(nil, f)
}

// ShareEverything makes plans share even the smallest work, until the test ends.
func ShareEverything(t *testing.T) {
	share, task, fork := minShare, minSharedTask, forkCost
	minShare, minSharedTask, forkCost = 1, 0, 0
	t.Cleanup(func() { minShare, minSharedTask, forkCost = share, task, fork })
}

// MultiplyAdds counts those of the plan's matrix products, for one sample.
func (p *Plan) MultiplyAdds() (total int) {
	for _, s := range p.steps {
		switch s.op.(type) {
		case dense, denseInputGradient, denseWeightGradient:
			total += s.perSample
		}
	}
	return total
}

// Steps counts the kernel calls of a run.
func (p *Plan) Steps() (n int) {
	for _, st := range p.stages() {
		n += len(st.steps)
	}
	return n
}

// InCache counts the sums that the last run took a block at a time, and the dense layers' results that it kept whole.
func (p *Plan) InCache() (sums, kept int) {
	for _, st := range p.stages() {
		if st.inCache {
			sums += len(st.sums)
		}
		for _, s := range st.steps {
			if _, ok := s.op.(dense); ok && (!st.inCache || !slices.ContainsFunc(st.transients, func(t transient) bool { return t.n == s.n })) {
				kept++
			}
		}
	}
	return sums, kept
}

// Abreast returns how many tasks ran side by side in each phase of the last run.
func (p *Plan) Abreast() (counts []int) {
	for _, ph := range p.phases {
		counts = append(counts, ph.abreast)
	}
	return counts
}

// Primitives returns the type of each node that the plan computes.
func (p *Plan) Primitives() (names []string) {
	for n := range p.done {
		names = append(names, reflect.Indirect(reflect.ValueOf(n.op)).Type().Name())
	}
	return names
}
