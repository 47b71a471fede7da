// Package policyfile defines the policy file, which docs/formats.md describes.
package policyfile

import (
	"fmt"
	"io"
	"slices"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/format/tensorfile"
)

var format = tensorfile.Format{Name: "gymbridge policy", Version: 2}

// The ways in which a policy treats action masks.
const (
	MaskUsed    = "used"    // the env gave masks in training
	MaskUnseen  = "unseen"  // it gave none; one given now is honoured
	MaskIgnored = "ignored" // masks were turned off
)

// ObsClip bounds a normalised observation.
const ObsClip = 10

// Bounded reports whether both limits count: envs often write the largest
// float32 to mean none.
func Bounded(low, high float64) bool { return low > -1e30 && high < 1e30 }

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
	Algo      string    `json:"algo"`
	Env       envs.Spec `json:"env"`
	Head      string    `json:"head"`
	Support   *Support  `json:"support,omitempty"`
	Network   Network   `json:"network"`
	Normalize bool      `json:"normalize"`
	Mask      string    `json:"mask"`
	// Memory's state lies at the end of the network's inputs and of its outputs.
	Memory nn.Memory `json:"memory,omitzero"`
	// CriticOnly are keys that the env's observation has beside those in Env.
	CriticOnly []string `json:"critic_only,omitempty"`
	// RewardUnit turns the values of a q or atoms head into the env's units; 0 means 1.
	RewardUnit float64 `json:"reward_unit,omitempty"`
	// Evaluation is how the policy's run evaluated it, where that is not the default.
	Evaluation *Evaluation `json:"evaluation,omitempty"`

	// Params are laid out as the network has them.
	Params []float32 `json:"-"`
	// LogStd is there for the gaussian and mixed heads, and ObsMean and ObsScale if Normalize.
	LogStd   []float32 `json:"-"`
	ObsMean  []float32 `json:"-"`
	ObsScale []float32 `json:"-"`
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
	return list
}

// Write writes the file, in format 1 if it can, so that older readers open it.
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
	for _, vector := range []*[]float32{&p.Params, &p.LogStd, &p.ObsMean, &p.ObsScale} {
		if left := len(*vector) - written[vector]; left > 0 {
			return fmt.Errorf("the policy has %d values for which its file has no place", left)
		}
	}
	oldest := format
	if p.fitsFormat1() {
		oldest.Version = 1
	}
	return tensorfile.Write(w, oldest, p, tensors)
}

// fitsFormat1 reports whether a reader of that format would act as the policy does.
func (p *Policy) fitsFormat1() bool {
	action := p.Env.Action
	newMasks := p.Mask == MaskUsed && (action.Kind != envs.KindDiscrete || p.Env.MaskSource == envs.MaskFromObservation)
	return p.Network.Kind != Graph && len(action.Parts) == 0 && !newMasks
}

// Read reads a file of size bytes. Its errors read on from the name of the
// file. It is for package agent to check that the network suits the spaces.
func Read(r io.ReaderAt, size int64) (*Policy, error) {
	p := &Policy{}
	file, err := tensorfile.Open(r, size, format, p)
	if err != nil {
		return nil, err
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
	if p.RewardUnit < 0 {
		return fmt.Errorf("its reward unit is %v", p.RewardUnit)
	}
	return p.Env.Validate()
}
