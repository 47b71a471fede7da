package ad

import "slices"

// A network over entities makes so many numbers for each sample that moving them takes as long
// as computing them. So its stages take few samples at a time, and a step writes over a
// result that nothing will read again, while that is still in the cache.

// entityBlock is about how many floats the results of a block of such samples may take.
const entityBlock = 1 << 19

// reuseMemory does that for an update's stages over entities. The caller reads the kept nodes.
func (p *Plan) reuseMemory(kept []*node) {
	if len(p.writes) == 0 {
		return // A backward pass may go on from this forward pass at any time.
	}
	var stages []*stage
	for _, ph := range p.phases {
		for _, t := range append([]*task{ph.prelude}, ph.tasks...) {
			stages = append(stages, t.stages...)
		}
	}
	readers := map[*node]int{}
	for _, n := range kept {
		readers[n.maker]++
	}
	for _, s := range p.steps {
		for _, x := range s.n.reads() {
			readers[x.maker]++
		}
	}
	for _, st := range stages {
		if st.bySamples && slices.ContainsFunc(st.steps, (*step).joinsEntities) {
			st.reuseMemory(readers)
		}
	}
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
func (st *stage) reuseMemory(readers map[*node]int) {
	// Only results of one size and packing give a sample, and so a thread, the same part of their memory.
	layout := func(n *node) shape { return n.withRows(1).withCols(n.size()) }
	free, read, floats := map[shape][]*node{}, map[*node]int{}, 1
	for _, s := range st.steps {
		if spare := free[layout(s.n)]; len(spare) > 0 {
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
	const fewest = 8 // samples that repay transposing a layer's weights
	if st.block == 0 || st.block == rowBlock {
		st.block = min(max(entityBlock/floats, fewest), rowBlock)
	}
}

// keepFor gives every result memory of its own again, if a plan that goes on from p reads one that p writes over.
func (p *Plan) keepFor(reads []*node) {
	if !slices.ContainsFunc(p.steps, func(s *step) bool {
		return s.replaces != nil && slices.ContainsFunc(reads, func(x *node) bool { return x.maker == s.replaces })
	}) {
		return
	}
	for _, s := range p.steps {
		if s.replaces != nil {
			s.replaces, s.n.data = nil, nil
		}
	}
	p.sizing = 0
}
