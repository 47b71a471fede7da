// Package onnx exports a policy as an ONNX model, which docs/export.md describes.
// It translates the policy's graph node by node.
package onnx

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/internal/export"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Options choose a policy, and ask for outputs beside the action.
type Options struct {
	// Agent names the agent of a game whose policy is exported. It is not needed if all share one.
	Agent string
	// Probabilities and Values are as from those methods of an [agent.Actor].
	Probabilities, Values bool
	// MaxEntities, if not 0, is the model's number of slots for each set, as from [agent.Policy.Resize].
	MaxEntities int
}

// Export writes a model that takes raw observations and gives the
// deterministic actions of the policy file at policyPath.
func Export(policyPath, onnxPath string) error { return ExportWith(policyPath, onnxPath, Options{}) }

// ExportWith is [Export] with options.
func ExportWith(policyPath, onnxPath string, opts Options) error {
	policy, err := export.Load(policyPath, onnxPath)
	if err != nil {
		return err
	}
	if _, err := os.Stat(onnxPath); err == nil && !strings.EqualFold(filepath.Ext(onnxPath), ".onnx") {
		return usage.Errorf("%s exists and is no .onnx file; name another, such as policy.onnx", onnxPath)
	}
	model, err := Marshal(policy, opts)
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(onnxPath, model)
}

// Marshal returns the bytes of a policy's model.
func Marshal(policy *agent.Policy, opts Options) ([]byte, error) {
	p, err := export.File(policy, opts.Agent, opts.MaxEntities)
	if err != nil {
		return nil, err
	}
	t := newTranslation(p)
	get, outputs := t.evaluate(p.Graph.Nodes), p.Graph.Outputs
	for i, leaf := range p.Env.Action.Leaves() {
		if leaf.Size() > 0 {
			t.output("action"+leaf.Path, get(outputs[policyfile.Action][i]), leaf.DType, leaf.Shape)
		}
	}
	for _, extra := range []struct {
		name   string
		wanted bool
		cols   int
	}{
		{policyfile.Probabilities, opts.Probabilities, choices(p)},
		{policyfile.Values, opts.Values, choices(p)},
		{policyfile.NextState, p.Memory.Size() > 0, p.Memory.Size()},
	} {
		if !extra.wanted {
			continue
		}
		if err := p.Offers(extra.name); err != nil {
			return nil, usage.Mark(err)
		}
		t.output(extra.name, get(outputs[extra.name][0]), "float32", []int{extra.cols})
	}
	return t.model(export.Metadata(p)), t.err
}

// choices returns the width of a mask.
func choices(p *policyfile.Policy) int { return export.Choices(p) }

// newTranslation declares the model's inputs.
func newTranslation(p *policyfile.Policy) *translation {
	t := &translation{graph: &graph{}, policy: p, tensors: export.Tensors(p)}
	masked := p.Mask == policyfile.MaskUsed && choices(p) > 0
	maskLeaf, _ := p.Env.MaskLeaf()
	for i, leaf := range p.Env.Observation.Leaves() {
		if t.leaves = append(t.leaves, ""); leaf.Size() == 0 {
			continue
		}
		dtype := leaf.DType
		if strings.HasPrefix(dtype, "float") {
			dtype = "float32"
		}
		t.leaves[i] = t.declare("obs"+leaf.Path, dtype, leaf.Shape)
		if masked && p.Env.MaskSource == envs.MaskFromObservation && leaf.Path == maskLeaf.Path { // of a stack, the last frame counts
			t.mask = t.cast(t.columns(t.flatten(t.cast(t.leaves[i], "float32")), leaf.Size()-choices(p), leaf.Size()), "bool")
		}
	}
	if masked && t.mask == "" {
		t.mask = t.declare("action_mask", "bool", []int{choices(p)})
	}
	if size := p.Memory.Size(); size > 0 {
		t.state = t.declare("state", "float32", []int{size})
	}
	return t
}
