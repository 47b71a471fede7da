package policyfile

import (
	"cmp"
	"encoding/json"

	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// Graph is all that a policy computes, from a raw observation to an action. Its node
// "network" applies the policy's network. docs/formats.md lists its primitives.
type Graph struct {
	Nodes []netfile.Node `json:"nodes"`
	// Outputs has the indices of the nodes that give each result.
	Outputs map[string][]int `json:"outputs"`
}

// The outputs of a graph. Only the first two are always there, with a node for each leaf of the action.
const (
	Action        = "action" // the best one
	Sample        = "sample"
	Probabilities = "probabilities"
	Values        = "values"
	NextState     = "next_state"
)

// Args holds the arguments that any primitive may have.
type Args struct {
	Name       string    `json:"name,omitempty"`
	Leaf       int       `json:"leaf,omitempty"`
	Rows       int       `json:"rows,omitempty"`
	Cols       int       `json:"cols,omitempty"`
	From       int       `json:"from,omitempty"`
	To         int       `json:"to,omitempty"`
	Low        float32   `json:"low,omitempty"`
	High       float32   `json:"high,omitempty"`
	Values     []float32 `json:"values,omitempty"`
	Center     []float64 `json:"center,omitempty"`
	Radius     []float64 `json:"radius,omitempty"`
	Unit       float64   `json:"unit,omitempty"`
	Offset     float64   `json:"offset,omitempty"`
	Image      Image     `json:"image,omitzero"`
	Height     int       `json:"height,omitempty"`
	Width      int       `json:"width,omitempty"`
	Stride     int       `json:"stride,omitempty"`
	Activation string    `json:"activation,omitempty"`
	Border     int       `json:"border,omitempty"`
	Batch      bool      `json:"batch,omitempty"`
	Eps        float32   `json:"eps,omitempty"`
}

// Image is the layout of a row that holds an image.
type Image struct {
	Planes int `json:"planes"`
	Height int `json:"height"`
	Width  int `json:"width"`
	Depth  int `json:"depth"`
}

// builder is a graph in the making.
type builder struct {
	Graph
	// chosen has the features of the set that the env's ActionOver names, if any.
	chosen value
}

// value is a node of a builder, and the width of its result.
type value struct{ node, cols int }

func (b *builder) add(op string, cols int, args Args, in ...value) value {
	node := netfile.Node{Op: op}
	for _, x := range in {
		node.In = append(node.In, x.node)
	}
	if text, _ := json.Marshal(args); string(text) != "{}" { // a description whose numbers are not finite cannot be written either
		node.Args = text
	}
	b.Nodes = append(b.Nodes, node)
	return value{len(b.Nodes) - 1, cols}
}

func (b *builder) tensor(name string, rows, cols int) value {
	return b.add("tensor", cols, Args{Name: name, Rows: rows, Cols: cols})
}

func (b *builder) columns(x value, from, to int) value {
	if from == 0 && to == x.cols {
		return x
	}
	return b.add("columns", to-from, Args{From: from, To: to}, x)
}

func (b *builder) concat(parts ...value) value {
	if len(parts) == 1 {
		return parts[0]
	}
	cols := 0
	for _, part := range parts {
		cols += part.cols
	}
	return b.add("concat", cols, Args{}, parts...)
}

// Compile sets the policy's Graph from its other fields, whose [Policy.Widths] must fit its network.
func (p *Policy) Compile() {
	b := &builder{Graph: Graph{Outputs: map[string][]int{}}}
	encoder, _ := features.NewEncoder(p.Env.Observation)
	var leaves []value
	for i, leaf := range encoder.Leaves {
		if leaf.Hi > leaf.Lo {
			leaves = append(leaves, b.add(leaf.Encoding, leaf.Hi-leaf.Lo, Args{Leaf: i}))
		}
		if leaf.Set != nil && leaf.Set.Key == p.Env.ActionOver {
			b.chosen = leaves[len(leaves)-1]
		}
	}
	x := b.concat(leaves...)
	if p.Normalize {
		raw, width := x, x.cols-p.ActionInputs
		operands := []value{b.columns(raw, 0, width)}
		for _, name := range p.statistics() {
			operands = append(operands, b.tensor(name, 1, width))
		}
		if x = b.add("normalize", width, Args{}, operands...); width < raw.cols {
			x = b.concat(x, b.columns(raw, width, raw.cols))
		}
	}
	best, drawn := p.choose(b, x)
	b.Outputs[Action] = p.decode(b, best)
	if b.Outputs[Sample] = b.Outputs[Action]; drawn != best {
		b.Outputs[Sample] = p.decode(b, drawn)
	}
	p.Graph = &b.Graph
}

// ChoiceGraph returns the part of the policy's graph that an agent in training runs. It takes rows of
// that many normalised features, of which the network sees some spans. Its actions are not decoded.
func (p *Policy) ChoiceGraph(width int, visible []netfile.Span) *Graph {
	b := &builder{Graph: Graph{Outputs: map[string][]int{}}}
	x := b.add("input", width, Args{Cols: width})
	var parts []value
	for _, span := range visible {
		parts = append(parts, b.columns(x, span.Lo, span.Hi))
	}
	x = b.concat(parts...)
	encoder, _ := features.NewEncoder(p.Env.Observation)
	if set, ok := encoder.SetOf(p.Env.ActionOver); ok {
		b.chosen = b.columns(x, set.Offset, set.End())
	}
	best, drawn := p.choose(b, x)
	b.Outputs[Action], b.Outputs[Sample] = []int{best.node}, []int{drawn.node}
	return &b.Graph
}

// choose adds the network and the head. It returns the best choice and a drawn one.
func (p *Policy) choose(b *builder, x value) (best, drawn value) {
	state := p.Memory.Size()
	if state > 0 {
		x = b.concat(x, b.add("state", state, Args{}))
	}
	y := b.add("network", p.Network.Widths[1], Args{}, x)
	if state > 0 {
		b.Outputs[NextState] = []int{b.columns(y, y.cols-state, y.cols).node}
	}
	options, numbers := countOutputs(p.Env.Action)
	switch {
	case numbers == 0:
		return p.chooseIndices(b, b.columns(y, 0, y.cols-state), options)
	case options == 0:
		return p.chooseNumbers(b, y, 0, numbers)
	}
	bestIndices, drawnIndices := p.chooseIndices(b, b.columns(y, 0, options), options)
	best, drawn = p.chooseNumbers(b, y, options, numbers)
	return b.concat(bestIndices, best), b.concat(drawnIndices, drawn)
}

func (p *Policy) chooseIndices(b *builder, scores value, options int) (best, drawn value) {
	kind, elements := heads[p.Head].scores, len(p.Env.Action.Options())
	if kind == atomLogits {
		scores = b.add("expectation", options, Args{Values: p.Support.Returns()}, scores)
	}
	allowed := scores
	if p.Mask != MaskIgnored {
		allowed = b.add("mask", options, Args{}, scores)
	}
	if b.chosen.cols > 0 {
		allowed = b.add("mask_padding", options, Args{}, allowed, b.chosen)
	}
	best = b.add("best", elements, Args{}, allowed)
	if kind != logits {
		b.Outputs[Values] = []int{b.add("values", options, Args{Unit: cmp.Or(p.RewardUnit, 1), Offset: p.ValueOffset}, scores).node}
		return best, best
	}
	b.Outputs[Probabilities] = []int{b.add("probabilities", options, Args{}, allowed).node}
	return best, b.add("draw", elements, Args{}, allowed)
}

// chooseNumbers reads n means from the network's outputs y, starting at a column.
func (p *Policy) chooseNumbers(b *builder, y value, column, n int) (best, drawn value) {
	h, mean := heads[p.Head], b.columns(y, column, column+n)
	squash := func(x value) value {
		if h.tanh {
			return b.add("activation", n, Args{Activation: "tanh"}, x)
		}
		return x
	}
	var logStd value
	switch best = squash(mean); h.logStd {
	case freeLogStd:
		logStd = b.tensor("log_std", 1, n)
	case outputLogStd:
		logStd = b.columns(y, column+n, column+2*n)
	default:
		return best, best
	}
	if h.tanh {
		logStd = b.add("clip", n, Args{Low: MinLogStd, High: MaxLogStd}, logStd)
	}
	return best, squash(b.add("gaussian", n, Args{}, mean, logStd))
}

// decode adds the nodes that turn a choice into each leaf of the env's action.
func (p *Policy) decode(b *builder, choice value) []int {
	leaves := features.NewDecoder(p.Env.Action).Leaves
	nodes, column := make([]int, len(leaves)), 0
	for _, leaf := range leaves {
		args := Args{Leaf: leaf.Index}
		for j := range min(leaf.Elements, max(len(leaf.Low), len(leaf.High))) {
			center, radius := leaf.Scale(j, p.ActionLimit)
			args.Center, args.Radius = append(args.Center, center), append(args.Radius, radius)
		}
		nodes[leaf.Index] = b.add("decode", leaf.Elements, args, b.columns(choice, column, column+leaf.Elements)).node
		column += leaf.Elements
	}
	return nodes
}
