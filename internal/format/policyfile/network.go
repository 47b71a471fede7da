package policyfile

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
)

// The kinds of network. Format 1 has all but Graph.
const (
	MLP    = "mlp"
	CNN    = "cnn"
	Graph  = "graph"
	Custom = "custom"
)

// ErrCustom reads on from the name of a file whose network is [Custom].
var ErrCustom = errors.New("holds a custom network, such as a Gorgonia graph; only a Go program can open it, by passing its constructor to agent.LoadWith")

// Network describes the architecture.
type Network struct {
	Kind string `json:"kind"`
	// Widths runs from the input to the output. A graph or a custom network has only those two.
	Widths     []int        `json:"widths"`
	Activation string       `json:"activation,omitempty"`
	Towers     []nn.Tower   `json:"towers,omitempty"`
	Graph      *ad.Function `json:"graph,omitempty"`
}

// Describe returns the description of a network, in format 1 if that can hold it.
func Describe(network nn.Network) Network {
	inputs, outputs, _ := network.Shape()
	n := Network{Kind: Custom, Widths: []int{inputs, outputs}}
	layered, ok := network.(*nn.Layered)
	if !ok {
		return n
	}
	arch, builtIn := layered.Architecture()
	if !builtIn || arch.LayerNorm || arch.Memory.Size() > 0 {
		function, _ := layered.Function()
		n.Kind, n.Graph = Graph, &ad.Function{Nodes: function.Nodes, Outputs: function.Outputs[:1]}
		return n
	}
	n.Kind, n.Widths, n.Activation, n.Towers = MLP, slices.Insert(n.Widths, 1, arch.Hidden...), arch.Activation, arch.Towers
	if len(n.Towers) > 0 {
		n.Kind = CNN
	}
	return n
}

// Builder undoes [Describe], for all but a custom network.
func (n Network) Builder() nn.Builder {
	if n.Kind != Graph {
		return nn.Architecture{Towers: n.Towers, Hidden: n.Widths[1 : len(n.Widths)-1], Activation: n.Activation}.Build
	}
	return nn.Define(func(l *nn.Layers, x ad.Value, _ int) ad.Value {
		return n.Graph.Apply(x, func(t ad.Tensor) ad.Value { return l.Param(t.Name, t.Rows, t.Cols, nil) })[0]
	})
}

// tensors lists the network's part of a file, in the order of its parameters.
func (n Network) tensors(params *[]float32) (list []tensor) {
	switch n.Kind {
	case Custom:
		return []tensor{{"params", params, nil}}
	case Graph:
		signature, _ := n.Graph.Check(n.Widths[0]) // the description has been checked
		for _, t := range signature.Tensors {
			list = append(list, tensor{"network." + t.Name, params, []int{t.Rows, t.Cols}})
		}
		return list
	}
	add := func(layer string, weights ...int) {
		list = append(list, tensor{layer + ".weight", params, weights}, tensor{layer + ".bias", params, weights[len(weights)-1:]})
	}
	inputs := n.Widths[0]
	for i, t := range n.Towers {
		inputs -= t.Planes * t.Height * t.Width * t.Depth
		for j, c := range t.Convs {
			add(fmt.Sprintf("towers.%d.convs.%d", i, j), t.Planes, c.Height, c.Width, t.Depth, c.Filters)
			t.Planes, t.Height, t.Width, t.Depth = 1, (t.Height-c.Height)/c.Stride+1, (t.Width-c.Width)/c.Stride+1, c.Filters
		}
		inputs += t.Height * t.Width * t.Depth
	}
	for i, outputs := range n.Widths[1:] {
		add(fmt.Sprint("layers.", i), inputs, outputs)
		inputs = outputs
	}
	return list
}

// Check checks enough to list the tensors. Building the network checks the rest.
func (n Network) Check() error {
	switch {
	case !slices.Contains([]string{MLP, CNN, Graph, Custom}, n.Kind):
		return fmt.Errorf("its network has the unknown kind %q", n.Kind)
	case len(n.Widths) < 2 || slices.Min(n.Widths) < 1 || slices.Max(n.Widths) > 1<<28:
		return errors.New("its layer widths are impossible")
	case (n.Kind == CNN) != (len(n.Towers) > 0):
		return errors.New("a cnn must have towers, and no other network may")
	case (n.Kind == Graph) != (n.Graph != nil):
		return errors.New("a graph must have its nodes, and no other network may")
	case n.Kind == Graph && (len(n.Widths) != 2 || len(n.Graph.Outputs) != 1):
		return errors.New("a graph must have one output, and two widths")
	case n.Kind == Graph:
		signature, err := n.Graph.CheckStorable(n.Widths[0])
		if err == nil && !slices.Equal(signature.Outputs, n.Widths[1:]) {
			err = fmt.Errorf("its graph gives outputs of %v, not %v", signature.Outputs, n.Widths[1:])
		}
		return err
	}
	for _, t := range n.Towers {
		if slices.ContainsFunc(t.Convs, func(c nn.Conv) bool { return c.Stride < 1 }) {
			return errors.New("a convolution has no stride")
		}
	}
	return nil
}
