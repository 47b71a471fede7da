// Package runner runs the graph of a policy in Go. Actors run the whole graph,
// and an agent in training runs the part from the network to the choice.
package runner

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// Runner holds the buffers of one graph. It belongs to one goroutine.
type Runner struct {
	// The caller sets what the graph reads. Empty Masks allow all, and empty States start an episode.
	Observations   []envs.Observation
	Inputs, States []float32
	Masks          []bool
	// Streams has a source of randomness for each row, or one for all.
	Streams []*rand.Rand
	// Forward applies the network.
	Forward func(inputs []float32) (outputs []float32)

	// Results has the rows that the last run gave in the env's units. Finite reports
	// whether they, and the network's outputs, came from finite numbers.
	Results []float64
	Finite  bool
	// NoEntity reports that the padding of a set, with any mask, left some row no action.
	NoEntity bool

	policy  *policyfile.Policy
	encoder features.Encoder
	options []int // of each discrete element of the action
	nodes   []*node
	outputs map[string][]int
	rows    int
}

// node is a step of the graph, and its result: a row of cols numbers for each sample.
type node struct {
	policyfile.Args
	op   string
	in   []*node
	cols int
	kind kind
	run  func()
	// data is the result. It lies in buffer, unless the node passes on another's memory.
	data, buffer []float32
	// A random node has a number in noise for each of its own, which draw gives.
	draw  func(*rand.Rand) float32
	noise []float32
}

type kind int

const (
	batch  kind = iota
	fixed       // one row for all samples
	result      // is written to Runner.Results
)

// New returns the runner of a graph that the policy has compiled, or that has passed
// [Check]. The encoder says where the observation's leaves lie.
func New(p *policyfile.Policy, g *policyfile.Graph, encoder features.Encoder) *Runner {
	r, err := compile(p, g, encoder)
	if err != nil {
		panic("agent: " + err.Error())
	}
	return r
}

func compile(p *policyfile.Policy, g *policyfile.Graph, encoder features.Encoder) (*Runner, error) {
	const maxFloats = 1 << 28
	r, total := &Runner{policy: p, encoder: encoder, options: p.Env.Action.Options(), outputs: g.Outputs}, 0
	for i, stored := range g.Nodes {
		n := &node{op: stored.Op}
		err := stored.DecodeArgs(&n.Args)
		if err == nil {
			n.in, err = r.earlier(stored.In)
		}
		if err == nil {
			err = r.prepare(n)
		}
		if total += n.cols; err == nil && (n.cols < 0 || total > maxFloats) {
			err = errors.New("its width is impossible")
		}
		if err != nil {
			return nil, fmt.Errorf("node %d (%.20s) of the policy: %w", i, n.op, err)
		}
		r.nodes = append(r.nodes, n)
	}
	return r, nil
}

func (r *Runner) earlier(indices []int) (nodes []*node, _ error) {
	for _, i := range indices {
		if i < 0 || i >= len(r.nodes) {
			return nil, fmt.Errorf("there is no earlier node %d", i)
		}
		nodes = append(nodes, r.nodes[i])
	}
	return nodes, nil
}

func (r *Runner) prepare(n *node) error {
	p, known := primitives[n.op]
	if !known {
		return errors.New("the operation is unknown; upgrade gymbridge")
	}
	if len(n.in) < p.batches || len(n.in) > p.batches+p.more {
		return fmt.Errorf("it cannot take %d inputs", len(n.in))
	}
	if slices.ContainsFunc(n.in[:p.batches], func(x *node) bool { return x.kind != batch }) || !p.prepare(r, n) {
		return errors.New("its inputs or its arguments do not fit")
	}
	return nil
}

// Check refuses a policy whose graph is unsound, or has other outputs than its description promises.
func Check(p *policyfile.Policy, encoder features.Encoder) error {
	r, err := compile(p, p.Graph, encoder)
	if err != nil {
		return err
	} else if slices.ContainsFunc(r.nodes, func(n *node) bool { return n.op == "input" }) {
		return errors.New("only a network has an input node")
	}
	for _, name := range []string{policyfile.Action, policyfile.Sample, policyfile.Probabilities, policyfile.Values, policyfile.NextState} {
		nodes, err := r.earlier(r.outputs[name])
		fits := nodes == nil || len(nodes) == 1 && nodes[0].op == name
		switch state := p.Memory.Size(); name {
		case policyfile.Action, policyfile.Sample:
			fits = len(nodes) == len(p.Env.Action.Leaves())
			for i, n := range nodes {
				fits = fits && n.op == "decode" && n.Leaf == i
			}
		case policyfile.NextState:
			fits = nodes == nil && state == 0 || len(nodes) == 1 && nodes[0].kind == batch && nodes[0].cols == state
		}
		if err != nil || !fits {
			return fmt.Errorf("the graph's output %s does not suit the policy", name)
		}
	}
	return nil
}

// Program is the steps that give one output of a graph, and any next state.
type Program struct {
	runner        *Runner
	steps, random []*node
	last, state   *node
}

// Program returns that of the named output, or nil if the graph has none.
func (r *Runner) Program(output string) *Program {
	results, _ := r.earlier(r.outputs[output])
	state, _ := r.earlier(r.outputs[policyfile.NextState])
	if len(results) == 0 {
		return nil
	}
	p, needed := &Program{runner: r, last: results[0], state: &node{}}, map[*node]bool{}
	if state != nil {
		p.state = state[0]
	}
	for _, n := range slices.Concat(results, state) {
		needed[n] = true
	}
	for _, n := range slices.Backward(r.nodes) {
		for _, x := range n.in {
			needed[x] = needed[x] || needed[n]
		}
	}
	for _, n := range r.nodes {
		if needed[n] && n.run != nil {
			p.steps = append(p.steps, n)
		}
		if needed[n] && n.draw != nil {
			p.random = append(p.random, n)
		}
	}
	return p
}

// Run computes that many rows. It returns the output, unless that is in [Runner.Results],
// and any next states. All are valid until the runner's next run.
func (p *Program) Run(rows int) (output, next []float32) {
	r := p.runner
	r.rows, r.Finite, r.NoEntity = rows, true, false
	// One row takes all its random numbers before the next, so that a batch draws as its rows would alone.
	for row := 0; row < rows && p.random != nil; row++ {
		rng := r.Streams[min(row, len(r.Streams)-1)]
		for _, n := range p.random {
			noise := floats.Resize(&n.noise, rows*n.cols)[row*n.cols:][:n.cols]
			for i := range noise {
				noise[i] = n.draw(rng)
			}
		}
	}
	for _, n := range p.steps {
		n.run()
	}
	return p.last.data, p.state.data
}

// room makes the node's own buffer its result, and returns that.
func (r *Runner) room(n *node) []float32 {
	n.data = floats.Resize(&n.buffer, r.rows*n.cols)
	return n.data
}
