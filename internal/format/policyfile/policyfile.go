// Package policyfile defines the policy file, which docs/formats.md describes.
package policyfile

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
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

// ObsClip bounds a normalised observation, unless the policy is robust.
const ObsClip = 10

// A robust policy compresses a normalised observation beyond FirstKnee, and once more beyond SecondKnee.
const (
	FirstKnee  = 3
	SecondKnee = 5
)

// ZoomClip keeps the square of a robust policy's zoom term finite.
const ZoomClip = 1e6

// Bounded reports whether both limits count: envs often write the largest
// float32 to mean none.
func Bounded(low, high float64) bool { return low > -1e30 && high < 1e30 }

// Wide reports whether an element of an action has bounds that may well stand for "no limit".
func Wide(leaf envs.Space, element int) bool {
	low, high := leaf.Low.At(element), leaf.High.At(element)
	return leaf.Kind == envs.KindBox && strings.HasPrefix(leaf.DType, "float") && Bounded(low, high) && low <= 0 && high >= 0 && max(-low, high) > 10
}

// Range returns what a policy's -1 and 1 stand for in an element of a Box action. That is its
// bounds if it has both, and no more than ±limit if they are [Wide] and the limit is not 0.
func Range(leaf envs.Space, element int, limit float64) (low, high float64) {
	low, high = leaf.Low.At(element), leaf.High.At(element)
	switch {
	case !Bounded(low, high):
		return -1, 1
	case limit > 0 && Wide(leaf, element):
		return max(low, -limit), min(high, limit)
	}
	return low, high
}

// LogStds returns how many free log σ a head has.
func LogStds(head string, action envs.Space) (n int) {
	for _, leaf := range action.Leaves() {
		if leaf.Kind == envs.KindBox && (head == "gaussian" || head == "mixed") {
			n += leaf.Size()
		}
	}
	return n
}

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
	// ActionLimit narrows the [Range] of the action, if it is not 0.
	ActionLimit float64 `json:"action_limit,omitempty"`
	// Memory's state lies at the end of the network's inputs and of its outputs.
	Memory nn.Memory `json:"memory,omitzero"`
	// CriticOnly are keys that the env's observation has beside those in Env.
	CriticOnly []string `json:"critic_only,omitempty"`
	// RewardUnit turns the values of a q or atoms head into the env's units; 0 means 1.
	RewardUnit float64 `json:"reward_unit,omitempty"`
	// ValueOffset is then added to those values.
	ValueOffset float64 `json:"value_offset,omitempty"`
	// Evaluation is how the policy's run evaluated it, where that is not the default.
	Evaluation *Evaluation `json:"evaluation,omitempty"`

	// Params are laid out as the network has them.
	Params []float32 `json:"-"`
	// LogStd is there for the gaussian and mixed heads, and ObsMean and ObsScale if Normalize.
	LogStd   []float32 `json:"-"`
	ObsMean  []float32 `json:"-"`
	ObsScale []float32 `json:"-"`
	// ZoomCenter and ZoomScale are there if Robust.
	ZoomCenter, ZoomScale []float32 `json:"-"`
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

// tensor is a part of a policy's vectors, as the file stores it.
type tensor struct {
	name   string
	vector *[]float32
	shape  []int // nil if only a user's constructor knows
}

func (t tensor) size() int { return envs.Space{Shape: t.shape}.Size() }

func (p *Policy) tensors() []tensor {
	features := []int{p.Network.Widths[0] - p.Memory.Size()}
	list := p.Network.tensors(&p.Params)
	if n := LogStds(p.Head, p.Env.Action); n > 0 {
		list = append(list, tensor{"log_std", &p.LogStd, []int{n}})
	}
	if p.Normalize {
		list = append(list, tensor{"obs_mean", &p.ObsMean, features}, tensor{"obs_scale", &p.ObsScale, features})
	}
	if p.Normalize && p.Robust {
		list = append(list, tensor{"obs_zoom_center", &p.ZoomCenter, features}, tensor{"obs_zoom_scale", &p.ZoomScale, features})
	}
	return list
}

// Write writes the file.
func (p *Policy) Write(w io.Writer) error {
	var tensors []tensorfile.Tensor
	written := map[*[]float32]int{}
	for _, t := range p.tensors() {
		values := (*t.vector)[written[t.vector]:]
		if t.shape != nil {
			if len(values) < t.size() {
				return fmt.Errorf("the policy has too few values for its %s", t.name)
			}
			values = values[:t.size()]
		}
		if !floats.AllFinite(values) {
			return fmt.Errorf("the policy's %s is not finite", t.name)
		}
		written[t.vector] += len(values)
		tensors = append(tensors, tensorfile.Floats(t.name, values, t.shape...))
	}
	for _, vector := range []*[]float32{&p.Params, &p.LogStd, &p.ObsMean, &p.ObsScale, &p.ZoomCenter, &p.ZoomScale} {
		if left := len(*vector) - written[vector]; left > 0 {
			return fmt.Errorf("the policy has %d values for which its file has no place", left)
		}
	}
	return tensorfile.Write(w, format, p.stored(), tensors)
}

// stored returns a copy of this format's version, without the env arguments and paths that may be private.
func (p Policy) stored() *Policy {
	p.Version = format.Version
	if p.Env = redact.Spec(p.Env); p.Evaluation != nil {
		p.Evaluation = &Evaluation{EnvArgs: redact.Args(p.Evaluation.EnvArgs), Settings: p.Evaluation.Settings}
	}
	return &p
}

// Read reads a file of size bytes. Its errors read on from the name of the
// file. It is for package agent to check that the network suits the spaces.
func Read(r io.ReaderAt, size int64) (*Policy, error) {
	p := &Policy{}
	file, err := tensorfile.Open(r, size, format, p)
	if err != nil {
		return nil, err
	}
	if p.Version != 0 && p.Version != file.Version {
		return nil, tensorfile.Damaged(fmt.Errorf("its manifest is of format %d, not %d", p.Version, file.Version))
	}
	if err := p.validate(); err != nil {
		return nil, tensorfile.Damaged(err)
	}
	for _, t := range p.tensors() {
		start := len(*t.vector)
		if *t.vector, err = file.AppendFloats(*t.vector, t.name); err != nil {
			return nil, err
		}
		if t.shape != nil && !slices.Equal(file.Shape(t.name), t.shape) || !floats.AllFinite((*t.vector)[start:]) {
			return nil, tensorfile.Damaged(fmt.Errorf("%s is not a finite array of shape %v", t.name, t.shape))
		}
	}
	return p, nil
}

func (p *Policy) validate() error {
	if err := p.Network.Check(); err != nil {
		return err
	}
	if !slices.Contains([]string{MaskUsed, MaskUnseen, MaskIgnored}, p.Mask) {
		return fmt.Errorf("its mask is %q", p.Mask)
	}
	if size := p.Memory.Size(); p.Memory != (nn.Memory{}) && (size < 1 || p.Memory.Hidden > size || size >= p.Network.Widths[0] || p.Network.Kind != Graph) {
		return fmt.Errorf("its memory, %+v, does not suit its network", p.Memory)
	}
	if p.ActionLimit < 0 {
		return fmt.Errorf("its action limit is %v", p.ActionLimit)
	}
	if p.RewardUnit < 0 {
		return fmt.Errorf("its reward unit is %v", p.RewardUnit)
	}
	return p.Env.Validate()
}
