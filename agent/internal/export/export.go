// Package export holds what the exports to ONNX and to C share.
package export

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

var errCustom = errors.New("holds a custom network, such as a Gorgonia graph, which cannot be exported; use it from Go with agent.LoadWith")

// Load opens a policy file, and checks that the target can be written.
func Load(policyPath, target string) (*agent.Policy, error) {
	policy, err := agent.Load(policyPath)
	if errors.Is(err, policyfile.ErrCustom) {
		err = fmt.Errorf("%s %w", policyPath, errCustom)
	}
	if err = cmp.Or(err, atomicfile.Check(target)); err != nil {
		return nil, usage.Mark(err)
	}
	return policy, nil
}

// File returns the policy of an agent as it is stored, and so without private values.
// If maxEntities is not 0, each set has that many slots.
func File(policy *agent.Policy, agentName string, maxEntities int) (*policyfile.Policy, error) {
	if agentName != "" && policy.Agents() == nil {
		return nil, usage.Errorf("the policy is not a game's, so it has no agent %q; leave out --agent, or Options.Agent in Go", agentName)
	}
	policy, err := policy.For(agentName)
	if err != nil {
		err = fmt.Errorf("%w; give the name with --agent, or as Options.Agent in Go", err)
	} else if maxEntities != 0 {
		policy, err = policy.Resize(maxEntities)
	}
	if err != nil {
		return nil, usage.Mark(err)
	}
	data, err := policy.MarshalBinary()
	if err != nil {
		return nil, usage.Mark(err)
	}
	p, err := policyfile.Parse(data)
	if err != nil {
		return nil, usage.Errorf("the policy %w", err)
	} else if p.Network.Kind == policyfile.Custom {
		return nil, usage.Errorf("the policy %w", errCustom)
	}
	return p, nil
}

// Args holds the arguments of any primitive, in a policy's graph or in its network.
type Args struct {
	policyfile.Args
	Size, Inner, Queries, Keys, Heads int
	Shape, Strides                    []int
	Kind                              string
	Scale                             float32
	TransposeA                        bool `json:"transpose_a"`
	TransposeB                        bool `json:"transpose_b"`
}

// Tensors returns the network's weights by name.
func Tensors(p *policyfile.Policy) map[string][]float32 {
	tensors, params := map[string][]float32{}, p.Params
	for _, tensor := range p.Network.Graph.Tensors() {
		tensors[tensor.Name], params = params[:tensor.Rows*tensor.Cols], params[tensor.Rows*tensor.Cols:]
	}
	return tensors
}

// Choices returns the width of a mask.
func Choices(p *policyfile.Policy) (total int) {
	for _, n := range p.Env.Action.Options() {
		total += n
	}
	return total
}

// Metadata says what the policy must be fed.
func Metadata(p *policyfile.Policy) [][2]string {
	entries := [][2]string{{"algo", p.Algo}, {"env", p.Env.ID}}
	add := func(key string, value any, present bool) {
		if text, err := json.Marshal(value); present && err == nil {
			entries = append(entries, [2]string{key, string(text)})
		}
	}
	add("atari", p.Env.Atari, p.Env.Atari != nil)
	add("wrappers", p.Env.Wrappers, len(p.Env.Wrappers) > 0)
	add("frame_stack", p.Env.FrameStack, p.Env.FrameStack > 0)
	add("frame_padding", p.Env.FramePadding, len(p.Env.FramePadding) > 0)
	add("memory", p.Memory, p.Memory.Size() > 0)
	return entries
}
