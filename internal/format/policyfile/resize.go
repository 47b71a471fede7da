package policyfile

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// Resize returns a policy with the same weights, for an env whose sets have other limits.
// It is for package agent to check that the network still fits together.
func (p *Policy) Resize(env envs.Spec) (*Policy, error) {
	if p.Network.Kind != Stored {
		return nil, errors.New("its network is Go code")
	}
	resized := *p
	resized.Env = env
	inputs, outputs, err := resized.Widths()
	if err != nil {
		return nil, err
	}
	from, _ := features.NewEncoder(p.Env.Observation)
	to, _ := features.NewEncoder(resized.Env.Observation)
	resized.Network = Network{Stored, []int{inputs, outputs}, moveInputs(p.Network.Graph, from, to)}
	resized.Normalizer = from.Resize(p.Normalizer, to)
	resized.Compile()
	return &resized, nil
}

// moveInputs returns a network that reads the features where another encoder puts them. The
// operations on entities store no sizes, so only the input and its slices change.
func moveInputs(f *netfile.Function, from, to features.Encoder) *netfile.Function {
	moved := &netfile.Function{Nodes: slices.Clone(f.Nodes), Outputs: f.Outputs}
	starts := map[int]int{} // It has, for each node that is a slice of the input, where that begins.
	for i, node := range f.Nodes {
		var args Args
		_ = node.DecodeArgs(&args) // Opening the policy has checked them.
		switch node.Op {
		case "input":
			starts[i], args.Cols = 0, from.Move(args.Cols, to)
		case "columns":
			start, ok := starts[node.In[0]]
			if !ok {
				continue
			}
			starts[i] = start + args.From
			args.From, args.To = from.Move(start+args.From, to)-from.Move(start, to), from.Move(start+args.To, to)-from.Move(start, to)
		default:
			continue
		}
		moved.Nodes[i].Args, _ = json.Marshal(args)
	}
	return moved
}
