// Package onnx exports a policy as an ONNX model, which docs/export.md describes.
// The graph repeats what an agent.Actor does, for a batch.
package onnx

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Options ask for outputs beside the action.
type Options struct {
	// Probabilities and Values are as from those methods of an [agent.Actor].
	Probabilities, Values bool
}

// Export writes a model that takes raw observations and gives the
// deterministic actions of the policy file at policyPath.
func Export(policyPath, onnxPath string) error { return ExportWith(policyPath, onnxPath, Options{}) }

// ExportWith is [Export] with options.
func ExportWith(policyPath, onnxPath string, opts Options) error {
	policy, err := agent.Load(policyPath)
	if errors.Is(err, policyfile.ErrCustom) {
		err = fmt.Errorf("%s %w", policyPath, errCustom)
	}
	if err = cmp.Or(err, atomicfile.Check(onnxPath)); err != nil {
		return usage.Mark(err)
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

var errCustom = errors.New("holds a custom network, such as a Gorgonia graph, which cannot be exported; use it from Go with agent.LoadWith")

// Marshal returns the bytes of a policy's model.
func Marshal(policy *agent.Policy, opts Options) ([]byte, error) {
	p, err := describe(policy, opts)
	if err != nil {
		return nil, usage.Mark(err)
	}
	g := &graph{}
	features, mask := g.features(p)
	state := p.Memory.Size()
	if state > 0 {
		features = g.joinColumns([]value{features, g.input("state", "float32", []int{state})})
	}
	outputs, err := g.network(p, features)
	if err != nil {
		return nil, err
	}
	if state == 0 {
		g.act(p, outputs, mask, opts)
	} else {
		head := p.Network.Widths[1] - state
		g.act(p, g.columns(outputs, 0, head), mask, opts)
		g.output("next_state", g.columns(outputs, head, head+state), "float32", []int{state})
	}
	return g.model(metadata(p)), nil
}

// describe returns the policy's file, if the policy has what the options ask for.
func describe(policy *agent.Policy, opts Options) (*policyfile.Policy, error) {
	var err error
	if opts.Probabilities {
		_, err = policy.Actor(0).Probabilities()
	}
	if opts.Values && err == nil {
		_, err = policy.Actor(0).Values()
	}
	data, marshalErr := policy.MarshalBinary()
	if err = cmp.Or(err, marshalErr); err != nil {
		return nil, err
	}
	p, err := policyfile.Read(bytes.NewReader(data), int64(len(data)))
	if err == nil && p.Network.Kind == policyfile.Custom {
		err = fmt.Errorf("the policy %w", errCustom)
	}
	return p, err
}

// metadata says what the model must be fed.
func metadata(p *policyfile.Policy) [][2]string {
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

// features declares an input for each leaf. It returns the network's input, and any mask.
func (g *graph) features(p *policyfile.Policy) (x, mask value) {
	var parts []value
	masked, choices := p.Mask == policyfile.MaskUsed, sum(p.Env.Action.Options())
	maskLeaf, _ := p.Env.MaskLeaf()
	for _, leaf := range p.Env.Observation.Leaves() {
		if leaf.Size() == 0 {
			continue
		}
		dtype := leaf.DType
		if strings.HasPrefix(dtype, "float") {
			dtype = "float32"
		}
		raw := g.input("obs"+leaf.Path, dtype, leaf.Shape)
		if parts = append(parts, g.encode(raw, leaf)); masked && p.Env.MaskSource == envs.MaskFromObservation && leaf.Path == maskLeaf.Path {
			frames := g.reshape(g.cast(raw, "float32"), leaf.Size())
			mask = g.cast(g.columns(frames, leaf.Size()-choices, leaf.Size()), "bool")
		}
	}
	if masked && mask == "" && choices > 0 {
		mask = g.input("action_mask", "bool", []int{choices})
	}
	if x = g.joinColumns(parts); !p.Normalize {
		return x, mask
	}
	standardize := func(mean, scale []float32) value {
		return g.op("Mul", g.op("Sub", x, constant(g, mean)), constant(g, scale))
	}
	z := standardize(p.ObsMean, p.ObsScale)
	if !p.Robust {
		return g.clip(z, g.float(-policyfile.ObsClip), g.float(policyfile.ObsClip)), mask
	}
	zoom := g.clip(standardize(p.ZoomCenter, p.ZoomScale), g.float(-policyfile.ZoomClip), g.float(policyfile.ZoomClip))
	root := g.op("Sqrt", g.op("Add", g.op("Mul", g.op("Mul", zoom, zoom), g.float(0.25)), g.float(1)))
	return g.op("Add", g.compress(z), g.op("Div", zoom, root)), mask
}

// compress replaces what lies beyond each knee with the logarithm of 1 plus that.
func (g *graph) compress(x value) value {
	size := g.op("Min", g.op("Abs", x), g.float(math.MaxFloat32))
	for _, knee := range [...]float32{policyfile.FirstKnee, policyfile.SecondKnee} {
		beyond := g.op("Max", g.op("Sub", size, g.float(knee-1)), g.float(1))
		size = g.op("Add", g.op("Min", size, g.float(knee)), g.op("Log", beyond))
	}
	return g.op("Mul", g.op("Sign", x), size)
}

func (g *graph) encode(x value, leaf envs.Leaf) value {
	switch {
	case leaf.Kind == envs.KindDiscrete || leaf.Kind == envs.KindMultiDiscrete:
		return g.oneHot(g.reshape(g.cast(x, "int64"), leaf.Size()), leaf.Space)
	case leaf.IsImage():
		return g.op("Div", g.reshape(g.cast(x, "float32"), leaf.Size()), g.float(255))
	}
	return g.reshape(g.cast(x, "float32"), leaf.Size())
}

// oneHot repeats each element once for each of its choices, and compares.
// ONNX's OneHot would need them all to have equally many.
func (g *graph) oneHot(x value, space envs.Space) value {
	var elements, choices []int64
	for i := range space.Size() {
		for choice := range space.Choices(i) {
			elements = append(elements, int64(i))
			choices = append(choices, int64(space.Low.At(i))+int64(choice))
		}
	}
	repeated := g.opWith("Gather", attributes{{"axis", 1}}, x, constant(g, elements))
	return g.cast(g.op("Equal", repeated, constant(g, choices)), "float32")
}
