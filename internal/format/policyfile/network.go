package policyfile

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// The kinds of network.
const (
	Stored = "graph"
	Custom = "custom"
)

// ErrCustom reads on from the name of a file whose network is [Custom].
var ErrCustom = errors.New("holds a custom network, such as a Gorgonia graph; only a Go program can open it, by passing its constructor to agent.LoadWith")

// Network is a policy's network, as it acts.
type Network struct {
	Kind string `json:"kind"`
	// Widths are those of the input and of the output.
	Widths []int `json:"widths"`
	// Graph is nil for a custom network.
	Graph *netfile.Function `json:"graph,omitempty"`
}

// Describe returns what a policy file holds of a network.
func Describe(d netfile.Description) Network {
	n := Network{Kind: Custom, Widths: []int{d.Inputs, d.Outputs}}
	if d.Acting != nil {
		n.Kind, n.Graph = Stored, &netfile.Function{Nodes: d.Acting.Nodes, Outputs: d.Acting.Outputs[:1]}
	}
	return n
}

// Description undoes [Describe] for a stored network, which has no initialisers and no training mode.
func (n Network) Description() netfile.Description {
	d := netfile.Description{Inputs: n.Widths[0], Outputs: n.Widths[1], Acting: n.Graph}
	for _, t := range n.Graph.Tensors() {
		d.Parameters = append(d.Parameters, netfile.Parameter{Tensor: t})
	}
	return d
}

// tensors lists the network's part of a file, in the order of its parameters.
func (n Network) tensors(params *[]float32) (list []tensor) {
	if n.Graph == nil {
		return []tensor{{"params", params, nil}}
	}
	for _, t := range n.Graph.Tensors() {
		list = append(list, tensor{"network." + t.Name, params, []int{t.Rows, t.Cols}})
	}
	return list
}

// check leaves the nodes to package nn, which traces them.
func (n Network) check(inputs, outputs int) error {
	switch {
	case n.Kind != Stored && n.Kind != Custom:
		return fmt.Errorf("its network has the unknown kind %q", n.Kind)
	case !slices.Equal(n.Widths, []int{inputs, outputs}):
		return fmt.Errorf("its network has the widths %v, where %d inputs and %d outputs are needed", n.Widths, inputs, outputs)
	case (n.Kind == Stored) != (n.Graph != nil):
		return errors.New("a graph must have its nodes, and no other network may")
	case n.Graph != nil && len(n.Graph.Outputs) != 1:
		return errors.New("a graph must have one output")
	}
	return nil
}
