package ad

import (
	"errors"
	"maps"
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/parallel"
)

// Plan is a traced function, as a list of kernel calls on buffers that it owns.
// It belongs to one goroutine at a time.
type Plan struct {
	g      *Graph
	parent *Plan
	// What this plan and its parents compute and write.
	done   map[*node]bool
	writes []*node

	bindings []binding
	steps    []*step
	// invariants depend on the length of the batch alone, so they run when that changes.
	invariants *task
	phases     []*phase
	workers    []worker
	sizing     int          // of the graph, when the buffers were last sized
	offloaded  func() error // takes the place of the phases, on a GPU
}

type binding struct {
	op bound
	n  *node
}

// threads is a Pool, or a stand-in with which tests force every split.
type threads interface {
	Threads() int
	Run(t parallel.Task, maxParts int)
}

// Trace calls f once, and returns a plan that computes what f keeps and makes
// the updates that it asks for.
func Trace(pool *Pool, f func(g *Graph)) (*Plan, error) { return newGraph(pool).trace(nil, f) }

func newGraph(t threads) *Graph {
	return &Graph{threads: t, known: map[identity]*node{}, numbers: map[float32]Value{}, sizing: 1}
}

// Then traces a plan that goes on from p: f may use the values of p's function,
// and those that p computes or reads are not computed or read again. Run it after
// p, as often as needed. It keeps the length of p's batch. A run of p from before Then may not
// count, since p keeps only the values that it knows to be needed; Run then asks for another.
func (p *Plan) Then(f func(g *Graph)) (*Plan, error) { return p.g.trace(p, f) }

func (g *Graph) trace(parent *Plan, f func(*Graph)) (*Plan, error) {
	p := &Plan{g: g, parent: parent, done: map[*node]bool{}, workers: make([]worker, g.threads.Threads())}
	g.roots, g.kept, g.writes, g.moves = nil, nil, nil, map[move]Value{}
	for i := range p.workers {
		p.workers[i].thread = i
	}
	if parent != nil {
		p.done, g.writes = maps.Clone(parent.done), slices.Clone(parent.writes)
	}
	if err := record(func() { f(g) }); err != nil {
		return nil, err
	}
	nodes := ancestors(g.roots, p.done)
	for _, n := range nodes {
		if parent != nil && slices.ContainsFunc(n.in, func(x *node) bool { return x.overwrittenBy(parent.writes) }) {
			return nil, errors.New("a value needs parameters as they were before the first plan updated them; Keep it in that plan")
		}
	}
	reads := slices.Clone(g.roots)
	for _, n := range nodes {
		reads = append(reads, n.reads()...)
	}
	for earlier := parent; earlier != nil; earlier = earlier.parent {
		earlier.keepFor(reads)
	}
	p.writes = g.writes
	p.compile(nodes)
	return p, nil
}

func (p *Plan) compile(nodes []*node) {
	var invariants, varying []*step
	invariant := map[*node]bool{}
	for _, n := range nodes {
		p.done[n] = true
		binder, isBound := n.op.(bound)
		if isBound {
			p.bindings = append(p.bindings, binding{binder, n})
		}
		invariant[n] = !isBound && n.params == nil && n.set == nil && !slices.ContainsFunc(n.in, func(x *node) bool { return !invariant[x] })
		if op, ok := n.op.(computed); ok {
			s := &step{op: op, n: n, work: workOf(n)}
			if _, ok := op.(sampleCounter); !ok && n.set != nil {
				s.byEntities = true
			}
			if p.steps = append(p.steps, s); invariant[n] {
				invariants = append(invariants, s)
			} else {
				varying = append(varying, s)
			}
		}
	}
	if p.g.offload != nil {
		p.offloaded = p.g.offload(p, nodes, invariant)
		return
	}
	link(invariants)
	link(varying)
	// A plan that writes nothing is a forward pass, from which a backward pass may go on at any time.
	if p.invariants = newTask(p, invariants); len(p.writes) > 0 && slices.ContainsFunc(varying, (*step).joinsEntities) {
		p.phases = scheduleForCache(p, varying)
	} else {
		p.phases = schedule(p, varying)
		p.planBlocks()
	}
}

// Run computes the function on what its inputs hold now. On the CPU it allocates only
// for a batch longer than any before, and fails only if the inputs differ in length.
func (p *Plan) Run() error {
	g := p.g
	for earlier := p.parent; earlier != nil; earlier = earlier.parent {
		if earlier.sizing != g.sizing {
			return errors.New("a plan from Then was run before the plan that it goes on from; trace both, and then run that one first")
		}
	}
	if p.parent == nil && g.length != nil {
		if samples := g.length(g.samples); samples != g.samples {
			g.samples = samples
			g.sizing++
		}
	}
	for _, b := range p.bindings {
		if err := b.op.bind(b.n, g.samples); err != nil {
			return err
		}
	}
	if p.offloaded != nil {
		return p.offloaded()
	}
	if p.sizing != g.sizing {
		p.resize()
	}
	for _, phase := range p.phases {
		phase.run()
	}
	return nil
}

// Floats returns how many numbers the plan holds for each sample of a batch.
func (p *Plan) Floats() (total int) {
	for _, s := range p.steps {
		if s.n.batch && s.replaces == nil {
			total += s.n.unpacked().size()
		}
	}
	return total
}

// resize fits the buffers and the use of threads to the length of the batch.
func (p *Plan) resize() {
	p.sizing = p.g.sizing
	scratch := 0
	for _, s := range p.steps {
		scratch = max(scratch, s.scratch+p.g.samples*s.scratchPerSample)
	}
	p.invariants.allocate()
	for _, phase := range p.phases {
		phase.prelude.allocate()
		for _, t := range phase.tasks {
			t.allocate()
		}
	}
	for i := range p.workers {
		floats.Resize(&p.workers[i].scratch, scratch)
	}
	p.invariants.runAlone(&p.workers[0])
	for _, phase := range p.phases {
		phase.resize()
	}
}

// allocate sizes the results of a task. Those that must grow get one piece of
// memory with a margin: a core prefetches past the end of what it reads, and
// would otherwise take cache lines from the thread that writes them.
func (t *task) allocate() {
	const line, margin = 16, 256 // floats
	room := func(s *step) int {
		if size := s.samples() * s.n.size(); s.n.params == nil && s.replaces == nil && size > cap(s.n.data) {
			return (max(size, 2*cap(s.n.data)) + line - 1) &^ (line - 1)
		}
		return 0
	}
	total := 0
	for _, s := range t.steps {
		total += room(s)
	}
	var free []float32
	if total > 0 {
		free = make([]float32, total+2*margin)[margin:]
	}
	for _, s := range t.steps {
		if size := room(s); size > 0 {
			s.n.data, free = free[:size:size], free[size:]
		}
		if s.n.params == nil && s.replaces == nil {
			s.n.data = s.n.data[:s.samples()*s.n.size()]
		}
	}
	for _, st := range t.stages {
		for _, s := range st.steps {
			if s.replaces != nil {
				s.n.data = s.replaces.data
			}
		}
	}
}
