package agent

import (
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// Head says how a network's outputs become an action.
type Head string

// The heads.
const (
	// Categorical has logits for each choice of a Discrete, MultiDiscrete or
	// MultiBinary action (two for each bit).
	Categorical Head = "categorical"
	// Gaussian has the means of a Box action, and a free log σ.
	Gaussian Head = "gaussian"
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
func (h Head) Fits(space envs.Space) error {
	kind := space.Kind
	if kind == envs.KindTuple || kind == envs.KindDict {
		return fmt.Errorf("no learner takes a %s action; wrap the env so that it takes one Box or MultiDiscrete", kind)
	}
	switch h {
	case Categorical:
		if kind == envs.KindBox {
			return fmt.Errorf("needs discrete actions, not %v", space)
		}
	case QValues, QAtoms:
		if kind != envs.KindDiscrete {
			return fmt.Errorf("needs Discrete actions, not %v", space)
		}
	case Gaussian, Squashed, Deterministic:
		if kind != envs.KindBox {
			return fmt.Errorf("needs Box actions, not %v", space)
		}
		for i := 0; h != Gaussian && i < max(len(space.Low), len(space.High)); i++ {
			if !policyfile.Bounded(space.Low.At(i), space.High.At(i)) {
				return fmt.Errorf("needs bounded actions, but element %d of %v is unbounded", i, space)
			}
		}
	default:
		return fmt.Errorf("unknown head %q", h)
	}
	return nil
}

// outputs returns the width of the network's output.
func (d *Design) outputs() (int, error) {
	space := d.Env.Action
	if err := d.Head.Fits(space); err != nil {
		return 0, err
	}
	n := space.Size()
	switch d.Head {
	case Squashed:
		n *= 2
	case Categorical, QValues:
		n = countChoices(space)
	case QAtoms:
		if d.Atoms < 2 || d.Atoms > maxWidth || !policyfile.Bounded(d.VMin, d.VMax) || d.VMin >= d.VMax {
			return 0, errors.New("the support needs at least 2 atoms, and a finite v_min below v_max")
		}
		n = countChoices(space) * d.Atoms
	}
	if n > maxWidth {
		return 0, fmt.Errorf("the action needs more than %d network outputs; wrap the env to take a smaller one", maxWidth)
	}
	return n, nil
}
