package ad

import "slices"

// entityBlock is about how many floats the results of a block of samples may take, in an update over entities.
const entityBlock = 1 << 19

// scheduleForCache schedules an update over entities. That makes so many numbers for each sample that
// moving them takes as long as computing them. So all its networks form one task, a few samples go
// through both passes while they are in the cache, and a step writes over a result that nothing reads again.
func scheduleForCache(p *Plan, steps []*step) []*phase {
	readers := p.countReaders()
	t := newTask(p, steps)
	for _, st := range t.stages {
		const fewest = 8 // samples that repay transposing a layer's weights
		if floats := st.reuseMemory(readers); st.bySamples && st.blockSize() == rowBlock {
			st.block = min(max(entityBlock/floats, fewest), rowBlock)
		}
	}
	return []*phase{{plan: p, prelude: t}}
}

// reads returns the nodes whose memory n's step reads.
func (n *node) reads() []*node {
	if op, ok := n.op.(denseInputGradient); ok && op.live != nil {
		return append(slices.Clip(n.in), op.live)
	}
	return n.in
}

func (s *step) joinsEntities() bool {
	switch s.op.(type) {
	case reduce, repeat, attentionWeights:
		return true
	}
	return false
}

// reuseMemory counts down the readers of each result, which is free once all have run in this stage.
// It returns about how many floats a sample then takes. A plan from Then reuses nothing, since another may share its nodes.
func (st *stage) reuseMemory(readers map[*node]int) int {
	if !st.bySamples {
		return 1
	}
	// Only results of one size and packing give a sample, and so a thread, the same part of their memory.
	layout := func(n *node) shape { return n.withRows(1).withCols(n.size()) }
	free, read, floats := map[shape][]*node{}, map[*node]int{}, 1
	for _, s := range st.steps {
		if spare := free[layout(s.n)]; len(spare) > 0 && st.plan.parent == nil {
			s.replaces, free[layout(s.n)] = spare[len(spare)-1], spare[:len(spare)-1]
		} else {
			floats += min(s.n.unpacked().size(), entityBlock)
		}
		read[s.n] = 0
		for _, x := range s.n.reads() {
			if _, madeHere := read[x.maker]; madeHere {
				if read[x.maker]++; read[x.maker] == readers[x.maker] {
					free[layout(x.maker)] = append(free[layout(x.maker)], x.maker)
				}
			}
		}
	}
	return floats
}
