package ad

import (
	"cmp"
	"slices"
)

// A batch that is too long for the cache goes through a stage in blocks. A thread that has the stage to
// itself then does two things to keep its work in the cache. It adds each block to the sums over samples,
// such as the gradients of weights. And it gives each block the same memory for the results that no
// other stage reads. Neither changes a bit of any result.

// accumulator is a sum over the samples of its inputs, which it adds in their order.
type accumulator interface {
	// accumulate adds those of a span, to zeros if that starts with the first.
	accumulate(n *node, s span)
}

// planBlocks finds the sums and the transient results of each stage, and lets an update write over those that it has done with.
func (p *Plan) planBlocks() {
	for _, ph := range p.phases {
		ph.prelude.findSums()
		for _, t := range ph.tasks {
			t.findSums()
		}
	}
	readers := p.countReaders()
	for _, st := range p.stages() {
		// A backward pass may go on from a plan that writes nothing.
		if st.findTransients(readers); len(p.writes) > 0 {
			st.reuseMemory(readers)
		}
	}
}

func (p *Plan) stages() (all []*stage) {
	for _, ph := range p.phases {
		all = append(all, ph.prelude.stages...)
		for _, t := range ph.tasks {
			all = append(all, t.stages...)
		}
	}
	return all
}

// countReaders counts the steps that read each result, and the caller if that does.
func (p *Plan) countReaders() map[*node]int {
	readers := map[*node]int{}
	for _, kept := range p.g.roots {
		readers[kept.maker]++
	}
	for _, s := range p.steps {
		for _, x := range s.n.reads() {
			readers[x.maker]++
		}
	}
	return readers
}

// findSums gives each accumulator to the last stage that it waits for, if that takes blocks which suit it.
func (t *task) findSums() {
	for _, s := range t.steps {
		if _, ok := s.op.(accumulator); !ok || !s.n.in[0].batch || s.n.in[0].set != nil {
			continue
		}
		for _, st := range slices.Backward(t.stages) {
			if !slices.ContainsFunc(st.steps, func(earlier *step) bool { return slices.Contains(s.after, earlier) }) {
				continue
			}
			readsOldSum := func(earlier *step) bool {
				return slices.ContainsFunc(earlier.n.in, func(x *node) bool { return x.overlaps(s.n.buffer) })
			}
			if st.bySamples && (s.block == 0 || s.block == st.blockSize()) && !slices.ContainsFunc(st.steps, readsOldSum) {
				st.sums, s.summedIn = append(st.sums, s), st
			}
			break
		}
	}
}

func (st *stage) findTransients(readers map[*node]int) {
	read := map[*node]int{}
	for _, s := range slices.Concat(st.steps, st.sums) {
		for _, x := range s.n.reads() {
			read[x.maker]++
		}
	}
	for _, s := range st.steps {
		if st.bySamples && s.n.params == nil && s.n.set == nil && read[s.n] == readers[s.n] {
			st.transients = append(st.transients, transient{n: s.n})
		}
	}
}

// transient is a result that only its own stage reads.
type transient struct {
	n   *node
	all []float32 // has room for the whole batch
}

func (st *stage) blockSize() int { return cmp.Or(st.block, rowBlock) }

// runInCache runs the whole stage, and its sums.
func (st *stage) runInCache(w *worker) {
	samples, block := st.plan.g.samples, st.blockSize()
	for i := range st.transients {
		st.transients[i].all = st.transients[i].n.data
	}
	for lo := 0; lo < samples; lo += block {
		rows := span{lo, min(samples, lo+block), w}
		for _, t := range st.transients { // Whichever the samples are, they lie at the end of the memory.
			t.n.data = t.all[(samples-rows.hi)*t.n.size():]
		}
		st.runBlock(rows)
		for _, s := range st.sums {
			s.op.(accumulator).accumulate(s.n, rows)
		}
	}
}

// keepFor lets a plan that goes on from p read these values. If p has not been keeping them, it must run again.
func (p *Plan) keepFor(reads []*node) {
	isRead := func(n *node) bool { return slices.ContainsFunc(reads, func(x *node) bool { return x.maker == n }) }
	for _, st := range p.stages() {
		before := len(st.transients)
		st.transients = slices.DeleteFunc(st.transients, func(t transient) bool { return isRead(t.n) })
		if len(st.transients) < before && st.inCache {
			p.sizing = 0
		}
	}
	if !slices.ContainsFunc(p.steps, func(s *step) bool { return s.replaces != nil && isRead(s.replaces) }) {
		return
	}
	for _, s := range p.steps {
		if s.replaces != nil {
			s.replaces, s.n.data = nil, slices.Clone(s.n.data)
		}
	}
	p.sizing = 0
}
