package ad

import (
	"cmp"
	"slices"
)

// A plan is a list of phases. A phase has a task for each network that it works
// on, and those can run side by side. A task is a list of stages, each of which
// threads can share: by samples, or by parts of each result. No sum is split
// by the number of threads, so the results do not depend on it.

// planned is a primitive that has more to say of its work than its size does.
type planned interface{ plan(n *node) work }

// work describes a step to the scheduler.
type work struct {
	// Its cost, in the time of a multiply-add.
	perSample, fixed int
	// block is how many samples to take at a time, or 0 for any number. An accumulator has one too.
	block int
	// If units is set, threads split that range, at multiples of grain, instead of the samples.
	units, grain int
	// It needs scratch floats, and scratchPerSample more for each sample.
	scratch, scratchPerSample int
	// owner is the network whose weights it works on, if any.
	owner *Params
}

const (
	// elementCost is that of reading or writing an element.
	elementCost = 4
	// minOwner is the fewest parameters that are worth a task of their own.
	minOwner = 64
)

// costing sets the cost, which is for each sample if like is a batch.
func (w work) costing(like *node, cost int) work {
	if like.set != nil {
		cost *= like.set.rows
	}
	if like.batch {
		w.perSample = cost
	} else {
		w.fixed = cost
	}
	return w
}

func workOf(n *node) (w work) {
	op, ok := n.op.(planned)
	if !ok {
		largest := n
		for _, x := range n.in {
			if x.batch && !largest.batch || x.batch == largest.batch && x.unpacked().size() > largest.unpacked().size() {
				largest = x
			}
		}
		return w.costing(largest, 2*elementCost*largest.size())
	}
	if w = op.plan(n); w.owner != nil && len(w.owner.Values) < minOwner {
		w.owner = nil
	}
	return w
}

// step computes one node.
type step struct {
	op computed
	n  *node
	// byEntities means that its spans count those of a packed batch.
	byEntities bool
	// replaces, if set, is the earlier result whose memory it writes over.
	replaces *node
	// summedIn, if set, is the earlier stage that can do this step a block at a time.
	summedIn *stage
	work
	after, before []*step // what must run earlier, and later
}

func (s *step) bySamples() bool { return s.n.batch && s.units == 0 }

// samples returns how many the result needs room for.
func (s *step) samples() int {
	if s.n.set != nil {
		return s.n.g.samples * s.n.set.rows
	}
	if s.n.batch {
		return s.n.g.samples
	}
	return 1
}

// link orders steps that share memory: a result before its readers, and the
// reads and writes of parameters as they were traced.
func link(steps []*step) {
	byNode := map[*node]*step{}
	var borrowers []*step // of parameters or gradients
	order := func(first, then *step) {
		if first != nil && !slices.Contains(then.after, first) {
			then.after, first.before = append(then.after, first), append(first.before, then)
		}
	}
	// touches reports whether s reads or writes what w writes.
	touches := func(s, w *step) bool {
		return s.n.overlaps(w.n.buffer) || slices.ContainsFunc(s.n.in, func(x *node) bool { return x.overlaps(w.n.buffer) })
	}
	for _, s := range steps {
		byNode[s.n] = s
		order(byNode[s.n.set], s)
		borrows := s.n.params != nil
		for _, x := range s.n.in {
			order(byNode[x.maker], s)
			borrows = borrows || x.params != nil
		}
		if borrows {
			for _, earlier := range borrowers {
				if touches(s, earlier) || touches(earlier, s) {
					order(earlier, s)
				}
			}
			borrowers = append(borrowers, s)
		}
	}
}

func schedule(p *Plan, steps []*step) (phases []*phase) {
	for done := map[*step]bool{}; len(steps) > 0; {
		owners := nextPhase(steps, done)
		ph := &phase{plan: p}
		var seen []*Params
		of := func(owner *Params) []*step {
			return slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { o, ok := owners[s]; return !ok || o != owner })
		}
		ph.prelude = newTask(p, of(nil))
		for _, s := range steps {
			if owner := owners[s]; owner != nil && !slices.Contains(seen, owner) {
				seen, ph.tasks = append(seen, owner), append(ph.tasks, newTask(p, of(owner)))
			}
		}
		for s := range owners {
			done[s] = true
		}
		phases, steps = append(phases, ph), slices.DeleteFunc(steps, func(s *step) bool { return done[s] })
	}
	return phases
}

// nextPhase picks the steps that can run before two networks must meet, and
// the task of each. The nil task is a prelude to the others.
//
// Take min(Q₁(s, π(s)), Q₂(s, π(s))). The first phase has π's task, and ends at
// Q₁, which needs another network's result. In the second, the prelude joins s
// and π(s), and Q₁ and Q₂ have a task each. The min needs both, so it is a third.
func nextPhase(steps []*step, done map[*step]bool) map[*step]*Params {
	owners, closed := map[*step]*Params{}, false
	for _, s := range steps {
		// Once one network must wait, later ones do too: the order of the
		// traced function says which belong side by side.
		owner, ready := s.owner, !closed || s.owner == nil
		for _, earlier := range s.after {
			other, picked := owners[earlier]
			if owner == nil {
				owner = other
			}
			ready = ready && (done[earlier] || picked && (other == nil || other == owner))
		}
		if ready {
			owners[s] = owner
		}
		closed = closed || !ready && s.owner != nil
	}
	last := len(owners) == len(steps)
	if !last {
		postpone(steps, owners, done)
	}
	// What only one task needs moves from the prelude to it, and what none needs yet waits.
	var first *Params
	for _, s := range steps {
		first = cmp.Or(first, owners[s])
	}
	for _, s := range slices.Backward(steps) {
		if owner, picked := owners[s]; !picked || owner != nil {
			continue
		}
		var needers []*Params
		for _, later := range s.before {
			if owner, picked := owners[later]; picked && !slices.Contains(needers, owner) {
				needers = append(needers, owner)
			}
		}
		switch {
		case len(needers) == 1:
			owners[s] = needers[0]
		case len(needers) == 0 && last: // nothing follows, so the first task takes it
			owners[s] = first
		case len(needers) == 0:
			delete(owners, s)
		}
	}
	return owners
}

// postpone takes out of a phase what would only hold up a network's thread:
// metrics, and costly work on its outputs that all threads can share later.
func postpone(steps []*step, owners map[*step]*Params, done map[*step]bool) {
	const wide = 64 * elementCost
	neededNow, needed := map[*step]bool{}, map[*step]bool{} // by a network
	for _, s := range slices.Backward(steps) {
		_, picked := owners[s]
		neededNow[s], needed[s] = picked && s.owner != nil, s.owner != nil
		for _, later := range s.before {
			neededNow[s], needed[s] = neededNow[s] || neededNow[later], needed[s] || needed[later]
		}
	}
	for _, s := range steps {
		blocked := slices.ContainsFunc(s.after, func(earlier *step) bool { _, picked := owners[earlier]; return !picked && !done[earlier] })
		if !neededNow[s] && (blocked || !needed[s] || s.bySamples() && s.perSample > wide) {
			delete(owners, s)
		}
	}
}

// newTask groups steps into as few stages as it readily can. It works back from the last, so each step comes
// as late as it may. A forward pass then shares a stage with its backward pass, even if the loss waits for a mean.
func newTask(p *Plan, steps []*step) *task {
	t, waiting := &task{steps: steps}, map[*step]bool{}
	for _, s := range steps {
		waiting[s] = true
	}
	ready := func(s *step) bool {
		return waiting[s] && !slices.ContainsFunc(s.before, func(later *step) bool { return waiting[later] })
	}
	// Steps that are not split by samples share a stage only if none needs another.
	independent := func(split bool) *stage {
		st := &stage{plan: p}
		for _, s := range steps {
			if ready(s) && !s.bySamples() && s.units > 0 == split {
				st.steps = append(st.steps, s)
			}
		}
		for _, s := range st.steps {
			delete(waiting, s)
		}
		return st
	}
	// A block of samples goes through a whole chain of steps while it is in the cache.
	chain := func() *stage {
		st := &stage{plan: p, bySamples: true}
		for _, s := range slices.Backward(steps) {
			if ready(s) && s.bySamples() && (s.block == 0 || st.block == 0 || s.block == st.block) {
				st.steps, st.block = append(st.steps, s), max(st.block, s.block)
				delete(waiting, s)
			}
		}
		slices.Reverse(st.steps)
		return st
	}
	var stages []*stage
	for len(waiting) > 0 {
		st := independent(false)
		if len(st.steps) == 0 {
			st = independent(true)
		}
		if len(st.steps) == 0 {
			st = chain()
		}
		stages = append(stages, st)
	}
	for _, st := range slices.Backward(stages) {
		t.add(st)
	}
	return t
}
