package ad

import "github.com/gymbridge/gymbridge/internal/compute/parallel"

// Costs are in the time of a multiply-add. These are variables for tests.
var (
	// minShare is the least work that repays splitting a stage for one more thread.
	minShare = 1 << 18
	// minSharedTask is the least work that repays moving a network's weights and
	// results between the caches of the cores.
	minSharedTask = 1 << 22
	// forkCost is that of running tasks side by side.
	forkCost = 1 << 15
)

// stage is steps that threads can share.
type stage struct {
	plan      *Plan
	steps     []*step
	bySamples bool
	block     int
	// sums are later steps that it takes along, and transients what it does not keep, if it runs inCache.
	sums       []*step
	transients []transient
	inCache    bool

	cost, parts int // for the current batch
}

func (st *stage) resize() {
	samples, splittable := st.plan.g.samples, 0
	st.cost = 0
	for _, s := range st.steps {
		cost := s.fixed + samples*s.perSample
		if st.cost += cost; s.bySamples() || s.units > 1 {
			splittable += cost
		}
	}
	st.parts = min(splittable/minShare, len(st.plan.workers))
	if st.bySamples {
		st.parts = min(st.parts, samples/max(1, st.block/32)) // with fewer, the kernels' tiles are half empty
	}
	st.parts = max(st.parts, 1)
}

// Run implements parallel.Task.
func (st *stage) Run(part, parts int) { st.run(part, parts, &st.plan.workers[part]) }

func (st *stage) run(part, parts int, w *worker) {
	if !st.bySamples {
		for _, s := range st.steps {
			if s.summedIn != nil && s.summedIn.inCache {
				continue
			}
			if lo, hi := parallel.Share(max(s.units, 1), max(s.grain, 1), part, parts); lo < hi {
				s.op.forward(s.n, span{lo, hi, w})
			}
		}
		return
	}
	samples, block := st.plan.g.samples, st.blockSize()
	inCache := parts == 1 && samples > block
	if part == 0 && st.inCache != inCache { // A needless write would cost the other threads a cache miss.
		st.inCache = inCache
	}
	if inCache {
		st.runInCache(w)
		return
	}
	for lo, end := parallel.Share(samples, 2, part, parts); lo < end; lo += block {
		st.runBlock(span{lo, min(end, lo+block), w})
	}
}

func (st *stage) runBlock(rows span) {
	for _, s := range st.steps {
		if n := s.n; s.byEntities {
			s.op.forward(n, span{n.place(rows.lo * n.set.rows), n.place(rows.hi * n.set.rows), rows.worker})
		} else {
			s.op.forward(n, rows)
		}
	}
}

// task is the stages of one network in one phase.
type task struct {
	steps  []*step
	stages []*stage
	// Its time on one thread, and with each stage shared.
	alone, shared int
	thread        int // that runs it, if it runs beside others
}

// add appends a stage. One that runs whole joins the one before, if that does too.
func (t *task) add(st *stage) {
	whole := func(st *stage) bool { return !st.bySamples && st.steps[0].units == 0 }
	if last := len(t.stages) - 1; last >= 0 && whole(t.stages[last]) && whole(st) {
		t.stages[last].steps = append(t.stages[last].steps, st.steps...)
		return
	}
	t.stages = append(t.stages, st)
}

func (t *task) resize() {
	t.alone, t.shared = 0, 0
	for _, st := range t.stages {
		st.resize()
		t.alone += st.cost
	}
	for _, st := range t.stages {
		if t.alone < minSharedTask {
			st.parts = 1
		}
		if t.shared += st.cost / st.parts; st.parts > 1 {
			t.shared += st.cost / st.parts / 4 // every thread reads the weights, and waits for the others
		}
	}
}

func (t *task) runAlone(w *worker) {
	for _, st := range t.stages {
		st.run(0, 1, w)
	}
}

func (t *task) runShared(p *Plan) {
	for _, st := range t.stages {
		if st.parts > 1 {
			p.g.threads.Run(st, st.parts)
		} else {
			st.run(0, 1, &p.workers[0])
		}
	}
}

// phase is tasks that do not need each other.
type phase struct {
	plan    *Plan
	prelude *task
	tasks   []*task
	// The first abreast tasks run side by side, and the rest in turn on all threads.
	abreast int
	loads   []int // of each thread
}

func (ph *phase) resize() {
	if ph.loads == nil {
		ph.loads = make([]int, len(ph.plan.workers))
	}
	clear(ph.loads)
	ph.prelude.resize()
	inTurn := 0
	for _, t := range ph.tasks {
		t.resize()
		inTurn += t.shared
	}
	best, longest := inTurn, 0
	ph.abreast = 0
	for i, t := range ph.tasks {
		t.thread = 0
		for thread, load := range ph.loads {
			if load < ph.loads[t.thread] {
				t.thread = thread
			}
		}
		ph.loads[t.thread] += t.alone
		longest, inTurn = max(longest, ph.loads[t.thread]), inTurn-t.shared
		if time := forkCost + longest + inTurn; time < best && i > 0 {
			best, ph.abreast = time, i+1
		}
	}
}

func (ph *phase) run() {
	ph.prelude.runShared(ph.plan)
	if ph.abreast > 0 {
		ph.plan.g.threads.Run(ph, ph.abreast)
	}
	for _, t := range ph.tasks[ph.abreast:] {
		t.runShared(ph.plan)
	}
}

// Run implements parallel.Task.
func (ph *phase) Run(part, parts int) {
	for _, t := range ph.tasks[:ph.abreast] {
		if t.thread%parts == part {
			t.runAlone(&ph.plan.workers[part])
		}
	}
}
