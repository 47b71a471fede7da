package ad

import (
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/gpu"
)

// TraceOn is [Trace] for a plan that runs on a GPU, unless that is nil. It is for
// package algos, whose Options choose the device.
func TraceOn(device *gpu.Device, pool *Pool, f func(g *Graph)) (*Plan, error) {
	g := newGraph(pool)
	if device != nil {
		buffers := map[*buffer]gpu.Buffer{}
		g.offload = func(p *Plan, nodes []*node, invariant map[*node]bool) func() error {
			on := &gpuPlan{plan: p, device: device, arena: device.NewArena(), buffers: buffers, kept: g.kept}
			on.divide(nodes, invariant)
			return on.run
		}
	}
	return g.trace(nil, f)
}

// Launch adds kernels to a plan from [TraceOn]. They overwrite the values of
// params or, if that is nil, give a row for each of the first input's. It too is for package algos.
func Launch(step gpu.Step, params *Params, inputs ...Value) Value {
	g := inputs[0].g
	require(g.offload != nil, "the plan does not run on a GPU")
	n := g.add(&launched{step, params}, g.operands(inputs))
	if params != nil {
		g.write(n, params, params.Values)
	}
	return Value{n}
}

type launched struct {
	step   gpu.Step
	params *Params
}

func (*launched) isOpaque()             {}
func (*launched) bind(*node, int) error { return nil } // its kernels may read anything

func (op *launched) shape(in []*node) shape {
	if op.params != nil {
		return shape{rows: 1, cols: len(op.params.Values)}
	}
	return in[0].withCols(op.step.Cols)
}

// gpuPlan runs a plan on a GPU. That is one submission, unless Go code interrupts it.
type gpuPlan struct {
	plan    *Plan
	device  *gpu.Device
	arena   *gpu.Arena
	buffers map[*buffer]gpu.Buffer // of the whole graph
	longest int                    // of the batches so far

	invariants *segment
	segments   []*segment
	senders    []func() // of what each run reads from the caller
	kept       []*node
}

// segment is kernel calls, and then any step that only the CPU can take: Map, Modify or Call.
type segment struct {
	nodes   []*node
	program *gpu.Program
	onCPU   *task
}

func (on *gpuPlan) divide(nodes []*node, invariant map[*node]bool) {
	newSegment := func() *segment { return &segment{program: on.device.NewProgram(on.arena)} }
	on.invariants, on.segments = newSegment(), []*segment{newSegment()}
	for _, n := range nodes {
		s := on.segments[len(on.segments)-1]
		if invariant[n] {
			s = on.invariants
		}
		if _, ok := n.op.(launchable); ok {
			s.nodes = append(s.nodes, n)
		} else if op, ok := n.op.(computed); ok {
			s.onCPU = newTask(on.plan, []*step{{op: op, n: n, work: workOf(n)}})
			on.segments = append(on.segments, newSegment())
		}
	}
}

// resize records the programs again, since each call holds its sizes and addresses.
func (on *gpuPlan) resize() {
	if samples := on.plan.g.samples; samples > on.longest {
		on.longest = samples
		on.arena.Free()
	}
	on.arena.Reset()
	on.plan.sizing, on.senders = on.plan.g.sizing, nil
	for _, s := range append([]*segment{on.invariants}, on.segments...) {
		s.program.Reset()
		for _, n := range s.nodes {
			on.allocate(n)
			n.op.(launchable).launch(n, launcher{s.program, on})
		}
		if s.program.End(); s.onCPU != nil {
			on.allocate(s.onCPU.steps[0].n)
			s.onCPU.allocate()
			s.onCPU.resize()
		}
	}
	on.device.Start(on.invariants.program)
}

func (on *gpuPlan) allocate(n *node) {
	if n.params == nil {
		on.buffers[n.buffer] = on.arena.New(n.elements())
	}
}

// elements counts those of all the rows.
func (n *node) elements() int {
	if n.batch {
		return n.g.samples * n.size()
	}
	return n.size()
}

// bufferOf returns where n lies on the GPU.
func (on *gpuPlan) bufferOf(n *node) gpu.Buffer {
	if n.params == nil {
		return on.buffers[n.buffer]
	}
	for _, whole := range [][]float32{n.params.Values, n.params.Grads} {
		if at, ok := gpu.Within(n.data, whole); ok {
			return on.device.Mirror(whole).Slice(at, at+len(n.data))
		}
	}
	return on.device.Mirror(n.data)
}

// run leaves results of the right length even if the GPU fails, since a caller may read them before its error.
func (on *gpuPlan) run() error {
	if on.plan.sizing != on.plan.g.sizing {
		on.resize()
	}
	for _, send := range on.senders {
		send()
	}
	for _, s := range on.segments {
		if on.device.Start(s.program); s.onCPU == nil {
			break
		}
		n := s.onCPU.steps[0].n
		if n.params != nil {
			on.device.Release(n.data)
		}
		if on.fetch(n.in) != nil {
			break
		}
		if s.onCPU.runShared(on.plan); n.params == nil {
			on.device.Write(on.bufferOf(n), n.data)
		}
	}
	return on.fetch(on.kept)
}

// fetch waits until the CPU has the values of some nodes.
func (on *gpuPlan) fetch(nodes []*node) error {
	for _, n := range nodes {
		switch n.maker.op.(type) {
		case input, setting: // they are the caller's
		default:
			if n.params == nil {
				on.device.Read(floats.Resize(&n.data, n.elements()), on.bufferOf(n))
			} else {
				on.device.Fetch(n.data)
			}
		}
	}
	return on.device.Wait()
}
