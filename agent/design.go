package agent

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// Design is what a policy is made of, apart from its network.
type Design struct {
	// Algo names the learner, for the record.
	Algo string
	Env  envs.Spec
	Head Head
	// Atoms values from VMin to VMax are the support of the [QAtoms] head.
	Atoms      int
	VMin, VMax float64
	// Normalize standardises Box observations by their running statistics.
	Normalize bool
	// ScaleFree takes those statistics without the usual floor under the variance,
	// so that tiny units do as well as any.
	ScaleFree bool
	// Robust keeps outliers and rare values from flattening the other values of a
	// feature, and compresses those that lie far out instead of clipping them.
	Robust bool
	// ScaledImages are standardised by the running statistics of each channel.
	// They are among the [Grids]. A loaded policy has the result as Normalize.
	ScaledImages []nn.Tower
	// IgnoreMask makes the policy act as if the env gave no action masks.
	IgnoreMask bool
	// Memory, if set, makes the policy recurrent. Its network then takes a state after
	// its inputs, and gives the next after its outputs.
	Memory nn.Memory
	// CriticOnly are keys of a Dict observation that the policy does not see. The
	// Env of a [Policy] lacks them.
	CriticOnly []string
	// State, if not nil, is the global state of a game, which only critics see. Its features
	// follow those of the observation. [Agent.Encode] leaves them for the caller to write.
	State *envs.Space
}

// Head says how a network's outputs become an action.
type Head string

// The heads.
const (
	// Categorical has logits for each choice of a Discrete, MultiDiscrete or
	// MultiBinary action (two for each bit).
	Categorical Head = "categorical"
	// Gaussian has the means of a Box action, and a free log σ.
	Gaussian Head = "gaussian"
	// Normal has the means of a Box action, and then their log σ.
	Normal Head = "normal"
	// Squashed has the means and then the log σ of a Gaussian that goes through tanh.
	Squashed Head = "squashed"
	// Deterministic has a Box action before tanh.
	Deterministic Head = "deterministic"
	// QValues has the value of each Discrete action.
	QValues Head = "q"
	// QAtoms has logits of the distribution of returns of each Discrete action.
	QAtoms Head = "atoms"
	// Mixed is for a Tuple or Dict action with both discrete parts and Boxes. It has
	// the outputs of [Categorical] for the first, and then those of [Gaussian].
	Mixed Head = "mixed"
)

// Fits reports why h cannot act in an action space.
func (h Head) Fits(space envs.Space) error { return policyfile.CheckHead(string(h), space) }

// file returns the design's part of a policy file.
func (d *Design) file() *policyfile.Policy {
	f := &policyfile.Policy{Algo: d.Algo, Env: d.Env, Head: string(d.Head), Mask: policyfile.MaskUnseen, Memory: d.Memory, CriticOnly: d.CriticOnly}
	if d.Head == QAtoms {
		f.Support = &policyfile.Support{Atoms: d.Atoms, Min: d.VMin, Max: d.VMax}
	}
	if d.IgnoreMask {
		f.Mask = policyfile.MaskIgnored
	}
	return f
}

// designOf undoes [Design.file].
func designOf(f *policyfile.Policy) Design {
	d := Design{
		Algo: f.Algo, Env: f.Env, Head: Head(f.Head), Normalize: f.Normalize, Robust: f.Robust,
		IgnoreMask: f.Mask == policyfile.MaskIgnored, Memory: f.Memory, CriticOnly: f.CriticOnly,
	}
	if s := f.Support; s != nil {
		d.Atoms, d.VMin, d.VMax = s.Atoms, s.Min, s.Max
	}
	return d
}

func (d *Design) scaling() (features.Scaling, error) {
	s := features.Scaling{Scalars: d.Normalize, ScaleFree: d.ScaleFree, Robust: d.Robust}
	for _, t := range d.ScaledImages {
		if !slices.ContainsFunc(Grids(d.Env), func(g Grid) bool { return reflect.DeepEqual(g.Tower, t) }) {
			return s, errors.New("a scaled image is not among the observation's Grids")
		}
		s.Images = append(s.Images, features.Image{Offset: t.Offset, Planes: t.Planes, Height: t.Height, Width: t.Width, Depth: t.Depth})
	}
	return s, nil
}

// Visible returns the env as the policy sees it: without the keys that are CriticOnly.
func (d Design) Visible() (envs.Spec, error) {
	env, all := d.Env, d.Env.Observation
	if len(d.CriticOnly) == 0 {
		return env, nil
	}
	if all.Kind != envs.KindDict {
		return env, fmt.Errorf("critic_only names keys of a Dict observation, but this one is %v", all)
	}
	for _, key := range d.CriticOnly {
		if !slices.Contains(all.Keys, key) {
			return env, fmt.Errorf("critic_only has %q, but the observation's keys are: %s", key, strings.Join(all.Keys, ", "))
		}
	}
	env.Observation = without(all, d.CriticOnly)
	if env.Observation.Size() == 0 {
		return env, fmt.Errorf("critic_only leaves the policy nothing to see; leave out one of %s", strings.Join(d.CriticOnly, ", "))
	}
	if err := env.Validate(); err != nil {
		return env, fmt.Errorf("without the keys of critic_only, %w", err)
	}
	return env, nil
}

// ForCritics returns the env as critics see it, with any State after the observation.
func (d Design) ForCritics() envs.Spec {
	if d.State != nil {
		d.Env.Observation = envs.Tuple(d.Env.Observation, *d.State)
	}
	return d.Env
}

func without(dict envs.Space, keys []string) envs.Space {
	kept := envs.Space{Kind: dict.Kind}
	for i, key := range dict.Keys {
		if !slices.Contains(keys, key) {
			kept.Keys, kept.Parts = append(kept.Keys, key), append(kept.Parts, dict.Parts[i])
		}
	}
	return kept
}
