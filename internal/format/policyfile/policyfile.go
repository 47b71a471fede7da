// Package policyfile defines the policy file, which docs/formats.md describes. A file
// describes the policy, and holds the [Graph] that [Policy.Compile] makes of that
// description. Readers act by the graph alone. Older formats are converted as they are read.
package policyfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
	"github.com/gymbridge/gymbridge/internal/format/tensorfile"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
)

var format = tensorfile.Format{Name: "gymbridge policy", Version: 3}

// The ways in which a policy treats action masks.
const (
	MaskUsed    = "used"    // the env gave masks in training
	MaskUnseen  = "unseen"  // it gave none; one given now is honoured
	MaskIgnored = "ignored" // masks were turned off
)

// Policy is the content of a policy file. Its JSON form is the manifest.
type Policy struct {
	// Version repeats the format's under the checksum, from format 3 on.
	Version   int       `json:"version,omitempty"`
	Algo      string    `json:"algo"`
	Env       envs.Spec `json:"env"`
	Head      string    `json:"head"`
	Support   *Support  `json:"support,omitempty"`
	Network   Network   `json:"network"`
	Normalize bool      `json:"normalize"`
	Mask      string    `json:"mask"`
	// Robust compresses each standardised feature instead of clipping it, and adds its zoom term.
	Robust bool `json:"robust,omitempty"`
	// ActionLimit narrows the [features.Range] of the action, if it is not 0.
	ActionLimit float64 `json:"action_limit,omitempty"`
	// Memory's state lies at the end of the network's inputs and of its outputs.
	Memory netfile.Memory `json:"memory,omitzero"`
	// CriticOnly are keys that the env's observation has beside those in Env.
	CriticOnly []string `json:"critic_only,omitempty"`
	// RewardUnit turns the values of a q or atoms head into the env's units; 0 means 1.
	RewardUnit float64 `json:"reward_unit,omitempty"`
	// ValueOffset is then added to those values.
	ValueOffset float64 `json:"value_offset,omitempty"`
	// Evaluation is how the policy's run evaluated it, where that is not the default.
	Evaluation *Evaluation `json:"evaluation,omitempty"`
	Graph      *Graph      `json:"graph"`
	Roster
	Critic

	// Params are laid out as the network has them.
	Params []float32 `json:"-"`
	// LogStd is there for the gaussian and mixed heads.
	LogStd []float32 `json:"-"`
	// The normalizer has two vectors if Normalize, and four if Robust too.
	features.Normalizer `json:"-"`
	// Unlimited marks a converted mlp or cnn, to which the limits on a graph's cost did not apply.
	Unlimited bool `json:"-"`
}

// Evaluation holds what repeats a run's evaluation. It does not change how the policy acts.
type Evaluation struct {
	// EnvArgs override the arguments of the policy's env.
	EnvArgs envs.Args `json:"env_args,omitempty"`
	// Settings are written as after --set, such as "eval_stochastic": "true".
	Settings map[string]string `json:"settings,omitempty"`
}

// Support is the grid of returns of the atoms head.
type Support struct {
	Atoms int     `json:"atoms"`
	Min   float64 `json:"min"`
	Max   float64 `json:"max"`
}

// Returns lists the atoms.
func (s Support) Returns() []float32 {
	atoms := make([]float32, s.Atoms)
	for i := range atoms {
		atoms[i] = float32(s.Min + (s.Max-s.Min)*float64(i)/float64(s.Atoms-1))
	}
	return atoms
}

// tensor is a part of a policy's vectors, as the file stores it.
type tensor struct {
	name   string
	vector *[]float32
	shape  []int // nil if only a user's constructor knows
}

func size(shape ...int) int { return envs.Space{Shape: shape}.Size() }

// statistics names the vectors of the normalizer.
func (p *Policy) statistics() []string {
	names := []string{"obs_mean", "obs_scale", "obs_zoom_center", "obs_zoom_scale"}
	switch {
	case !p.Normalize:
		return nil
	case !p.Robust:
		return names[:2]
	}
	return names
}

// vectors lists the tensors that are no part of the network.
func (p *Policy) vectors() (list []tensor) {
	if n := LogStds(p.Head, p.Env.Action); n > 0 {
		list = append(list, tensor{"log_std", &p.LogStd, []int{n}})
	}
	for i, name := range p.statistics() {
		vector := [...]*[]float32{&p.ObsMean, &p.ObsScale, &p.ZoomCenter, &p.ZoomScale}[i]
		list = append(list, tensor{name, vector, []int{p.Network.Widths[0] - p.Memory.Size() - p.ActionInputs}})
	}
	return list
}

// Vector returns what a tensor node of the policy's graph names, or nil.
func (p *Policy) Vector(name string) []float32 {
	for _, t := range p.vectors() {
		if t.name == name {
			return *t.vector
		}
	}
	return nil
}

// Write writes the file.
func (p *Policy) Write(w io.Writer) error {
	var tensors []tensorfile.Tensor
	for i, member := range p.Members() {
		own, err := member.tensors(prefix(i))
		if err != nil {
			return err
		}
		tensors = append(tensors, own...)
	}
	return tensorfile.Write(w, format, p.stored(), tensors)
}

// tensors returns what the file holds of one policy's vectors.
func (p *Policy) tensors(prefix string) (tensors []tensorfile.Tensor, _ error) {
	written := map[*[]float32]int{}
	for _, t := range append(p.Network.tensors(&p.Params), p.vectors()...) {
		values := (*t.vector)[written[t.vector]:]
		if t.shape != nil {
			if len(values) < size(t.shape...) {
				return nil, fmt.Errorf("the policy has too few values for its %s", t.name)
			}
			values = values[:size(t.shape...)]
		}
		if !floats.AllFinite(values) {
			return nil, fmt.Errorf("the policy's %s is not finite", t.name)
		}
		written[t.vector] += len(values)
		tensors = append(tensors, tensorfile.Floats(prefix+t.name, values, t.shape...))
	}
	for _, vector := range []*[]float32{&p.Params, &p.LogStd, &p.ObsMean, &p.ObsScale, &p.ZoomCenter, &p.ZoomScale} {
		if left := len(*vector) - written[vector]; left > 0 {
			return nil, fmt.Errorf("the policy has %d values for which its file has no place", left)
		}
	}
	return tensors, nil
}

// stored returns a copy of this format's version, without the env arguments and paths that may be private.
func (p Policy) stored() *Policy {
	p.Version = format.Version
	if p.Env = redact.Spec(p.Env); p.Evaluation != nil {
		p.Evaluation = &Evaluation{EnvArgs: redact.Args(p.Evaluation.EnvArgs), Settings: p.Evaluation.Settings}
	}
	p.Others = slices.Clone(p.Others)
	for i, other := range p.Others {
		p.Others[i] = other.stored()
	}
	return &p
}

// ReadFile reads the file at path. Its errors name the file.
func ReadFile(path string) (*Policy, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	p, err := Read(file, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return p, nil
}

// Parse is [Read] for the bytes of a file.
func Parse(data []byte) (*Policy, error) { return Read(bytes.NewReader(data), int64(len(data))) }

// Read reads a file of size bytes, in any format. Its errors read on from the
// name of the file. It is for package agent to check the nodes of the graphs.
func Read(r io.ReaderAt, size int64) (*Policy, error) {
	p, err := read(r, size)
	if err == nil && p.CriticOf != "" {
		return nil, errors.New("holds a critic, which cannot act; give the policy's file, which lies beside it")
	}
	return p, err
}

func read(r io.ReaderAt, size int64) (*Policy, error) {
	var manifest struct {
		Policy
		Network layers `json:"network"`
	}
	file, err := tensorfile.Open(r, size, format, &manifest)
	if err != nil {
		return nil, err
	}
	p := &manifest.Policy
	p.Network = manifest.Network.Network
	weights := p.Network.tensors(&p.Params)
	if p.Unlimited = manifest.Network.listed(); p.Unlimited {
		p.Network, weights, err = manifest.Network.asGraph(&p.Params)
	}
	if err = cmp.Or(err, p.CheckRoster()); err != nil {
		return nil, tensorfile.Damaged(err)
	}
	if err := p.load(file, prefix(0), weights); err != nil {
		return nil, err
	}
	for i, other := range p.Others {
		if err := other.load(file, prefix(i+1), other.Network.tensors(&other.Params)); err != nil {
			return nil, err
		}
	}
	if p.Graph == nil { // formats 1 and 2 have only the description
		p.Compile()
	}
	return p, nil
}

// load checks the description of one policy, and then reads its weights and its other vectors.
func (p *Policy) load(file *tensorfile.File, prefix string, weights []tensor) (err error) {
	if err := p.validate(file.Version); err != nil {
		return tensorfile.Damaged(err)
	}
	for _, t := range append(weights, p.vectors()...) {
		start, name := len(*t.vector), prefix+t.name
		if *t.vector, err = file.AppendFloats(*t.vector, name); err != nil {
			return err
		}
		if t.shape != nil && !slices.Equal(file.Shape(name), t.shape) || !floats.AllFinite((*t.vector)[start:]) {
			return tensorfile.Damaged(fmt.Errorf("%s is not a finite array of shape %v", name, t.shape))
		}
	}
	return nil
}

func (p *Policy) validate(version int) error {
	switch size := p.Memory.Size(); {
	case p.Version != 0 && p.Version != version:
		return fmt.Errorf("its manifest is of format %d, not %d", p.Version, version)
	case !slices.Contains([]string{MaskUsed, MaskUnseen, MaskIgnored}, p.Mask):
		return fmt.Errorf("its mask is %q", p.Mask)
	case p.Memory != (netfile.Memory{}) && (size < 1 || p.Memory.Hidden > size || size > features.MaxWidth || p.Network.Kind != Stored):
		return fmt.Errorf("its memory, %+v, does not suit its network", p.Memory)
	case p.ActionLimit < 0:
		return fmt.Errorf("its action limit is %v", p.ActionLimit)
	case p.ActionInputs < 0 || p.ActionInputs > features.MaxWidth:
		return fmt.Errorf("it has %d action inputs", p.ActionInputs)
	case p.RewardUnit < 0:
		return fmt.Errorf("its reward unit is %v", p.RewardUnit)
	}
	inputs, outputs, err := p.Widths()
	if err != nil {
		return err
	}
	return p.Network.check(inputs, outputs)
}
